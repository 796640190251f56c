package charmline_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"charmline.invalid/charmline"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// serve starts a real server, and gives its address.
func serve(t *testing.T) string {
	t.Helper()
	binary := os.Getenv("CHARMLINE_BIN")
	if binary == "" {
		t.Fatal("set CHARMLINE_BIN to the path of a built charmline")
	}
	server := exec.CommandContext(testContext(t), binary,
		"serve", "--sandbox", "--listen", "127.0.0.1:0", "--heartbeat-interval", "100ms")
	server.Cancel = func() error { return server.Process.Signal(syscall.SIGTERM) }
	server.WaitDelay = 20 * time.Second
	output := must(server.StdoutPipe())
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Wait() })
	greeting := must(bufio.NewReader(output).ReadString('\n'))
	return strings.TrimSpace(strings.TrimPrefix(greeting, "charmline is listening on "))
}

func connect(t *testing.T, config charmline.Config) *charmline.Client {
	client := must(charmline.Connect(config))
	t.Cleanup(func() { client.Close() })
	return client
}

func wantReason(t *testing.T, err error, reason string) *charmline.Error {
	t.Helper()
	var failure *charmline.Error
	if !errors.As(err, &failure) || failure.Reason != reason {
		t.Fatalf("got %v, want the reason %s", err, reason)
	}
	return failure
}

func wantMessage(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func listen() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

// A proxy passes a listener's connections on to a server.
type proxy struct {
	address  string
	accepted atomic.Int32
	open     sync.Map
}

func forward(t *testing.T, listener net.Listener, server string) *proxy {
	p := &proxy{address: listener.Addr().String()}
	t.Cleanup(func() { listener.Close(); p.cut() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			p.accepted.Add(1)
			far, err := net.Dial("tcp", server)
			if err != nil {
				near.Close()
				continue
			}
			p.open.Store(near, nil)
			go func() { io.Copy(far, near); far.Close() }()
			go func() { io.Copy(near, far); near.Close() }()
		}
	}()
	return p
}

func (p *proxy) cut() {
	p.open.Range(func(conn, _ any) bool {
		conn.(net.Conn).Close()
		return true
	})
}
