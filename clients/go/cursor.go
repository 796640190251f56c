package charmline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"charmline.invalid/charmline/charmlinev1"
)

const (
	// The least time for which to keep trying without the server. Before its deadline, an
	// operation is never given up.
	patience = 10 * time.Second
	pause    = 250 * time.Millisecond
	// How long a request is sent again once the server has said that it may have been admitted.
	doubtTime = time.Minute
	// A stream without even a heartbeat for this long counts as cut.
	longestSilence = 5 * time.Minute
)

// EventStream is what every RPC that starts an operation returns.
type EventStream = grpc.ServerStreamingClient[charmlinev1.OperationEvent]

// A cursor reads an operation's events in order, over as many streams as that takes.
type cursor struct {
	client *Client
	// start is called until an event has named the operation.
	start func(context.Context) (EventStream, error)

	id       string
	sequence uint64
	deadline time.Time
	// When the stream was cut, unless one has delivered since.
	cutAt time.Time
	// The operation that the server may have stored, until an event settles that.
	inDoubt string

	stream EventStream
	cancel context.CancelFunc
}

// next waits for the next event that is not a heartbeat.
func (c *cursor) next(ctx context.Context) (*charmlinev1.OperationEvent, error) {
	for {
		event, err := c.receive(ctx)
		if err != nil {
			c.hangUp()
			if failure := c.awaitRetry(ctx, callError(ctx, err)); failure != nil {
				if c.id != "" {
					failure.OperationID = c.id
				}
				return nil, failure
			}
			continue
		}
		c.cutAt = time.Time{}
		if event.GetHeartbeat() != nil {
			continue
		}
		if c.id == "" {
			c.id = event.GetOperationId()
		}
		c.sequence = event.GetSequence()
		if started := event.GetStarted(); started != nil {
			c.deadline = started.GetDeadline().AsTime()
		}
		return event, nil
	}
}

func (c *cursor) receive(ctx context.Context) (event *charmlinev1.OperationEvent, err error) {
	if c.stream == nil {
		ctx, c.cancel = context.WithCancel(ctx)
	}
	defer time.AfterFunc(longestSilence, c.cancel).Stop()
	if c.stream == nil {
		if c.stream, err = c.open(ctx); err != nil {
			return nil, err
		}
	}
	event, err = c.stream.Recv()
	if errors.Is(err, io.EOF) {
		return nil, status.Error(codes.Unavailable, "the stream ended early")
	}
	return event, err
}

func (c *cursor) open(ctx context.Context) (EventStream, error) {
	if c.id == "" {
		return c.start(ctx)
	}
	request := &charmlinev1.WatchOperationRequest{Id: c.id, AfterSequence: c.sequence}
	return c.client.Operations.WatchOperation(ctx, request)
}

// hangUp releases the stream. The next read attaches again.
func (c *cursor) hangUp() {
	if c.cancel != nil {
		c.cancel()
	}
	c.stream, c.cancel = nil, nil
}

// awaitRetry pauses before another attempt, or says why there will be none.
func (c *cursor) awaitRetry(ctx context.Context, failure *Error) *Error {
	if !c.isCut(failure) || c.client.Conn.GetState() == connectivity.Shutdown {
		return failure
	}
	if failure.Reason == "ADMISSION_UNKNOWN" {
		c.inDoubt = failure.Metadata["operation_id"]
		if c.deadline.IsZero() {
			c.deadline = time.Now().Add(doubtTime)
		}
	}
	if c.cutAt.IsZero() {
		c.cutAt = time.Now()
	}
	if time.Since(c.cutAt) > patience && time.Now().After(c.deadline) {
		remedy := "see whether the operation started with ListOperations"
		if id := cmp.Or(c.id, c.inDoubt); id != "" {
			remedy = fmt.Sprintf("see how operation %s ended with GetOperation", id)
		}
		message := fmt.Sprintf("lost the server (%s); %s", failure.Message, remedy)
		return ErrorFrom(status.Error(codes.Unavailable, message))
	}
	select {
	case <-ctx.Done():
		return ErrorFrom(ctx.Err())
	case <-time.After(pause):
		return nil
	}
}

// isCut tells whether a failure says nothing about the operation. The server gives a reason with
// each of its own, and a broken connection shows under several codes.
func (c *cursor) isCut(failure *Error) bool {
	switch failure.Reason {
	case "":
		broken := []codes.Code{codes.Unavailable, codes.Unknown, codes.Internal, codes.Canceled}
		return slices.Contains(broken, failure.Code)
	case "SHUTTING_DOWN", "ADMISSION_UNKNOWN":
		return true
	case "STORE_UNAVAILABLE":
		// After a cut, a server without its store cannot tell whether the first try was admitted.
		return c.id != "" || !c.cutAt.IsZero()
	default:
		return c.id != "" && failure.Code == codes.Unavailable
	}
}
