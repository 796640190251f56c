// Package charmline is a client for the charmline service, which deploys and operates workloads
// through Juju and Kubernetes. The messages and stubs are in package charmlinev1.
package charmline

import (
	"context"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/protobuf/proto"
)

const (
	unaryTimeout      = 2 * time.Minute
	connectTimeout    = 10 * time.Second
	keepaliveInterval = 30 * time.Second
	// gRPC's own limit of two minutes would leave an operation unfollowed long after a restart.
	longestBackoff = 2 * time.Second
)

// Client is a connection to one server. It is safe for concurrent use.
//
// Unary calls on its stubs fail with an [*Error], and get two minutes if their context has no deadline.
type Client struct {
	Services
	// Conn is the connection under the stubs.
	Conn *grpc.ClientConn
}

// Connect prepares a client. The server is first contacted by the first call.
func Connect(config Config) (*Client, error) {
	target, options, err := config.withEnvironment().transport()
	if err != nil {
		return nil, err
	}
	retries := backoff.DefaultConfig
	retries.BaseDelay, retries.MaxDelay = pause, longestBackoff
	conn, err := grpc.NewClient(target, append(options,
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retries, MinConnectTimeout: connectTimeout}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: keepaliveInterval}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt)),
		grpc.WithDisableServiceConfig(),
		grpc.WithUnaryInterceptor(interceptUnary),
	)...)
	if err != nil {
		return nil, err
	}
	return &Client{Services: newServices(conn), Conn: conn}, nil
}

// Close ends the client's calls. Their operations go on.
func (c *Client) Close() error { return c.Conn.Close() }

func interceptUnary(
	ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	ctx, cancel := withDefaultTimeout(ctx, unaryTimeout)
	defer cancel()
	if message, ok := request.(proto.Message); ok {
		if err := checkFeatures(ctx, conn, message); err != nil {
			return err
		}
	}
	if err := invoke(ctx, method, request, reply, conn, options...); err != nil {
		return callError(ctx, err)
	}
	return nil
}

func withDefaultTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}
