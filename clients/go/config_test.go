package charmline_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"charmline.invalid/charmline"
	"charmline.invalid/charmline/charmlinev1"
)

// selfSigned writes a certificate that can be its own root, a server's and a client's.
func selfSigned(t *testing.T) (certificate, key string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{"charmline.test"}, NotAfter: time.Now().Add(time.Hour)}
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
		return path
	}
	return write("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, public, private))),
		write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private)))
}

func listOperations(t *testing.T, config charmline.Config) (*charmlinev1.ListOperationsResponse, error) {
	return connect(t, config).Operations.ListOperations(testContext(t), &charmlinev1.ListOperationsRequest{})
}

func TestTransports(t *testing.T) {
	server := serve(t)
	certificate, key := selfSigned(t)
	identity, roots := must(tls.LoadX509KeyPair(certificate, key)), x509.NewCertPool()
	roots.AddCert(identity.Leaf)
	terminate := func(clients tls.ClientAuthType) string {
		return forward(t, tls.NewListener(listen(), &tls.Config{
			Certificates: []tls.Certificate{identity}, NextProtos: []string{"h2"}, ClientAuth: clients, ClientCAs: roots,
		}), server).address
	}
	secure, mutual := terminate(tls.NoClientCert), terminate(tls.RequireAndVerifyClientCert)
	socket := forward(t, must(net.Listen("unix", filepath.Join(t.TempDir(), "100%#.sock"))), server).address
	const name = "charmline.test"

	for title, c := range map[string]struct {
		config charmline.Config
		want   codes.Code
	}{
		"Unix socket":    {charmline.Config{Address: "unix:" + socket}, codes.OK},
		"TLS":            {charmline.Config{Address: secure, CACertificate: certificate, ServerName: name}, codes.OK},
		"mutual TLS":     {charmline.Config{Address: mutual, CACertificate: certificate, ServerName: name, Certificate: certificate, Key: key}, codes.OK},
		"no identity":    {charmline.Config{Address: mutual, CACertificate: certificate, ServerName: name}, codes.Unavailable},
		"untrusted root": {charmline.Config{Address: secure, ServerName: name}, codes.Unavailable},
		"wrong name":     {charmline.Config{Address: secure, CACertificate: certificate}, codes.Unavailable},
		"plain server":   {charmline.Config{Address: server, TLS: true}, codes.Unavailable},
	} {
		if _, err := listOperations(t, c.config); status.Code(err) != c.want {
			t.Errorf("%s: got %v, want %v", title, err, c.want)
		}
	}

	t.Setenv("CHARMLINE_SERVER", mutual)
	t.Setenv("CHARMLINE_CA_CERTIFICATE", certificate)
	t.Setenv("CHARMLINE_CERTIFICATE", certificate)
	t.Setenv("CHARMLINE_KEY", key)
	if _, err := listOperations(t, charmline.Config{ServerName: name}); err != nil {
		t.Errorf("from the environment: %v", err)
	}
}

// tokenEcho answers with the token that it got, in a reply beyond gRPC's default size limit.
type tokenEcho struct {
	charmlinev1.UnimplementedOperationServiceServer
}

func (tokenEcho) ListOperations(ctx context.Context, _ *charmlinev1.ListOperationsRequest) (*charmlinev1.ListOperationsResponse, error) {
	return &charmlinev1.ListOperationsResponse{
		NextPageToken: strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ","),
		Operations:    []*charmlinev1.Operation{{Target: strings.Repeat("x", 5<<20)}},
	}, nil
}

func TestTokenAndLargeReply(t *testing.T) {
	server, listener := grpc.NewServer(), listen()
	charmlinev1.RegisterOperationServiceServer(server, tokenEcho{})
	go server.Serve(listener)
	defer server.Stop()

	t.Setenv("CHARMLINE_TOKEN", "ambient")
	for token, want := range map[string]string{"given": "Bearer given", "": "Bearer ambient"} {
		reply := must(listOperations(t, charmline.Config{Address: listener.Addr().String(), Token: token}))
		if reply.NextPageToken != want {
			t.Errorf("got %q, want %q", reply.NextPageToken, want)
		}
	}

	old := connect(t, charmline.Config{Address: listener.Addr().String()})
	_, refusal := old.ListOperations(testContext(t), charmline.Controller("lab"))
	wantReason(t, refusal, "SERVER_TOO_OLD")
	failOn := charmline.Edit(func(w *charmlinev1.WaitOptions) { w.FailOn = []charmlinev1.WorkloadState{1} })
	wantMessage(t, old.Rollback(testContext(t), "shop", 0, failOn).Err(), "too old to know WaitOptions.fail_on")

	file := filepath.Join(t.TempDir(), "token")
	t.Setenv("CHARMLINE_TOKEN", "")
	t.Setenv("CHARMLINE_TOKEN_FILE", file)
	_, err := charmline.Connect(charmline.Config{})
	wantMessage(t, err, "CHARMLINE_TOKEN_FILE")
	var client *charmline.Client
	for _, token := range []string{"first", "second"} {
		if err := os.WriteFile(file, []byte("\ufeff"+token+"\r\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if client == nil {
			client = connect(t, charmline.Config{Address: listener.Addr().String()})
		}
		reply := must(client.Operations.ListOperations(testContext(t), &charmlinev1.ListOperationsRequest{}))
		if reply.NextPageToken != "Bearer "+token {
			t.Errorf("got %q, want %q", reply.NextPageToken, token)
		}
	}
}

func TestBadConfig(t *testing.T) {
	for config, want := range map[charmline.Config]string{
		{Address: "localhost"}:        "write HOST:PORT",
		{Address: "http://localhost"}: "write HOST:PORT",
		{Address: "unix:"}:            "write HOST:PORT",
		{Token: "secret\n"}:           "line break",
		{Key: "key.pem"}:              "both or neither",
		{CACertificate: "go.mod"}:     "give a PEM file",
	} {
		_, err := charmline.Connect(config)
		wantMessage(t, err, want)
	}
}
