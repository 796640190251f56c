package charmline

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"charmline.invalid/charmline/charmlinev1"
)

// ErrDetached is what Result gives for an operation that was started with [Detach].
var ErrDetached = errors.New("the operation was detached; use Watch with its ID for the result")

// Operation follows an operation whose result is an R.
//
// It holds a stream until its events have been read, a loop over them is left, or the context
// that it was made with ends. None of these stops the operation: only Cancel does.
// Other goroutines may call ID and Cancel while one reads.
type Operation[R proto.Message] struct {
	ctx    context.Context
	cursor cursor
	// The event that named the operation, until it is handed on.
	first    *charmlinev1.OperationEvent
	detached bool
	outcome  *charmlinev1.Outcome
	err      error
}

// Follow starts an operation through any stub's method, and waits until the server has accepted
// or refused it. Like [database/sql.Row], the Operation holds any error until it is read.
// The request is left unchanged. R may be proto.Message, to take any result. With any other
// type than that of the result, nothing is sent.
func Follow[R, Request proto.Message](
	ctx context.Context, client *Client,
	method func(context.Context, Request, ...grpc.CallOption) (EventStream, error),
	request Request, options ...Option,
) *Operation[R] {
	op := &Operation[R]{ctx: ctx, cursor: cursor{client: client}}
	if !request.ProtoReflect().IsValid() {
		op.err = fmt.Errorf("the request is nil; give a %T", request)
		return op
	}
	result := resultFor(request)
	if _, fits := result.(R); result != nil && !fits {
		op.err = fmt.Errorf("a %T gives a %T; ask for that, not %v", request, result, reflect.TypeFor[R]())
		return op
	}
	identify := Edit(func(o *charmlinev1.OperationOptions) {
		if o.RequestId == "" {
			o.RequestId = rand.Text()
		}
		op.detached = o.Detach
	})
	if request, op.err = edited(request, slices.Concat(options, []Option{identify})); op.err != nil {
		return op
	}
	if op.err = checkFeatures(ctx, client.Conn, request); op.err != nil {
		return op
	}
	op.cursor.start = func(ctx context.Context) (EventStream, error) { return method(ctx, request) }
	op.first, op.err = op.cursor.next(ctx)
	if op.detached {
		op.cursor.hangUp()
	}
	return op
}

// Watch follows an operation that exists, from the event after that sequence number.
// Zero starts from the first.
func Watch[R proto.Message](ctx context.Context, client *Client, id string, after uint64) *Operation[R] {
	op := &Operation[R]{ctx: ctx, cursor: cursor{client: client, id: id, sequence: after}}
	// The events that carry the deadline and the outcome may both be among those skipped.
	reply, err := client.Operations.GetOperation(ctx, &charmlinev1.GetOperationRequest{Id: id})
	if err != nil {
		op.err = err
		return op
	}
	current := reply.GetOperation()
	op.cursor.deadline = current.GetDeadline().AsTime()
	if after == current.GetLastSequence() {
		op.outcome = current.GetOutcome()
	}
	return op
}

// ID is the operation's id. It is empty if the operation could not be started.
func (op *Operation[R]) ID() string { return op.cursor.id }

// Err tells, without waiting, why the operation could not be started or followed.
// How the operation itself ended is for Result to say.
func (op *Operation[R]) Err() error { return op.err }

// Events yields the events that have not been read yet, without heartbeats, gaps or repeats.
// It ends after the outcome, or when the operation cannot be followed: call Result to learn which.
func (op *Operation[R]) Events() iter.Seq[*charmlinev1.OperationEvent] {
	return func(yield func(*charmlinev1.OperationEvent) bool) {
		defer op.cursor.hangUp()
		for {
			if event := op.next(); event == nil || !yield(event) {
				return
			}
		}
	}
}

// Logs is Events, keeping only the log lines.
func (op *Operation[R]) Logs() iter.Seq[*charmlinev1.LogLine] {
	return func(yield func(*charmlinev1.LogLine) bool) {
		for event := range op.Events() {
			if line := event.GetLog(); line != nil && !yield(line) {
				return
			}
		}
	}
}

// Result reads any events that are left, and gives the result. If the operation failed, the
// error is an [*Error], and the result is whatever it has to show, which may be nil.
func (op *Operation[R]) Result() (R, error) {
	for range op.Events() {
	}
	message := resultOf(op.outcome)
	result, fits := message.(R)
	switch {
	case op.err != nil:
		return result, op.err
	case op.outcome == nil:
		return result, ErrDetached
	case op.outcome.GetError() != nil:
		return result, operationError(op.ID(), op.outcome.GetError(), message)
	case message == nil:
		return result, fmt.Errorf("operation %s succeeded with a result that this client does not know; upgrade it", op.ID())
	case !fits:
		return result, fmt.Errorf("operation %s succeeded with a %T; ask for that, not %v", op.ID(), message, reflect.TypeFor[R]())
	default:
		return result, nil
	}
}

// Cancel asks the operation to stop, and returns at once. Result tells how it ended.
func (op *Operation[R]) Cancel(ctx context.Context) error {
	if op.ID() == "" {
		return op.err
	}
	_, err := op.cursor.client.Operations.CancelOperation(ctx, &charmlinev1.CancelOperationRequest{Id: op.ID()})
	return err
}

// next gives nil when there are no more events.
func (op *Operation[R]) next() (event *charmlinev1.OperationEvent) {
	switch {
	case op.first != nil:
		event, op.first = op.first, nil
	case op.detached || op.outcome != nil || op.err != nil:
		return nil
	default:
		event, op.err = op.cursor.next(op.ctx)
	}
	op.outcome = event.GetOutcome()
	return event
}

func resultOf(outcome *charmlinev1.Outcome) proto.Message {
	message := outcome.ProtoReflect()
	field := message.WhichOneof(message.Descriptor().Oneofs().ByName("result"))
	if field == nil {
		return nil
	}
	return message.Get(field).Message().Interface()
}
