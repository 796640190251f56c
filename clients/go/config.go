package charmline

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// Config says how to reach a server. Empty fields come from the environment, and any of the TLS
// fields turns TLS on.
type Config struct {
	// Address is HOST:PORT or unix:PATH. The default is $CHARMLINE_SERVER, or else 127.0.0.1:50051.
	Address string
	// Token is sent as a bearer token, with or without TLS. The default is $CHARMLINE_TOKEN,
	// or else what the file $CHARMLINE_TOKEN_FILE holds at each call.
	Token string

	// TLS turns TLS on, with the system's roots unless there is a CACertificate.
	TLS bool
	// CACertificate is the path of the PEM roots to trust. The default is $CHARMLINE_CA_CERTIFICATE.
	CACertificate string
	// Certificate and Key are the paths of the PEM files for mutual TLS. The defaults are
	// $CHARMLINE_CERTIFICATE and $CHARMLINE_KEY.
	Certificate, Key string
	// ServerName is the name in the server's certificate, if that is not the address's host.
	ServerName string
}

func (c Config) withEnvironment() Config {
	c.Address = cmp.Or(c.Address, os.Getenv("CHARMLINE_SERVER"), "127.0.0.1:50051")
	c.Token = cmp.Or(c.Token, os.Getenv("CHARMLINE_TOKEN"))
	c.CACertificate = cmp.Or(c.CACertificate, os.Getenv("CHARMLINE_CA_CERTIFICATE"))
	c.Certificate = cmp.Or(c.Certificate, os.Getenv("CHARMLINE_CERTIFICATE"))
	c.Key = cmp.Or(c.Key, os.Getenv("CHARMLINE_KEY"))
	return c
}

func (c Config) transport() (target string, options []grpc.DialOption, err error) {
	security, err := c.security()
	if err != nil {
		return "", nil, err
	}
	options = append(options, grpc.WithTransportCredentials(security))
	if c.ServerName != "" {
		options = append(options, grpc.WithAuthority(c.ServerName))
	}
	if token := (bearer{c.Token, os.Getenv("CHARMLINE_TOKEN_FILE")}); token != (bearer{}) {
		if _, err := token.read(); err != nil {
			return "", nil, err
		}
		options = append(options, grpc.WithPerRPCCredentials(token))
	}

	if path, ok := strings.CutPrefix(c.Address, "unix:"); ok && path != "" {
		// gRPC would read the path as a URL, in which '%', '?' and '#' are special.
		dial := func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		}
		return "passthrough:///localhost", append(options, grpc.WithContextDialer(dial)), nil
	}
	if !isHostAndPort(c.Address) {
		return "", nil, fmt.Errorf("%q is not a server's address; write HOST:PORT or unix:PATH", c.Address)
	}
	// gRPC follows net/http in never sending loopback through a proxy.
	return "dns:///" + c.Address, options, nil
}

func (c Config) security() (credentials.TransportCredentials, error) {
	if !c.TLS && cmp.Or(c.CACertificate, c.Certificate, c.Key, c.ServerName) == "" {
		return insecure.NewCredentials(), nil
	}
	config := &tls.Config{}
	if c.CACertificate != "" {
		roots, err := os.ReadFile(c.CACertificate)
		if err != nil {
			return nil, fmt.Errorf("cannot read the CA certificate: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("%s holds no certificate; give a PEM file", c.CACertificate)
		}
	}
	if (c.Certificate == "") != (c.Key == "") {
		return nil, errors.New("mutual TLS needs a certificate and its key; give both or neither")
	}
	if c.Certificate != "" {
		identity, err := tls.LoadX509KeyPair(c.Certificate, c.Key)
		if err != nil {
			return nil, fmt.Errorf("cannot load %s with the key %s: %w", c.Certificate, c.Key, err)
		}
		config.Certificates = []tls.Certificate{identity}
	}
	return credentials.NewTLS(config), nil
}

func isHostAndPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err != nil || host == "" {
		return false
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return err == nil
}
