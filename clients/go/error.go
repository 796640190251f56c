package charmline

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"charmline.invalid/charmline/charmlinev1"
)

// Error is a refused call, a failed operation, or a failure to hear from the server.
// Find it with [errors.As].
type Error struct {
	Code codes.Code
	// Reason is a stable word to branch on, such as ACTION_FAILED. It is empty if the error is
	// not the server's own, in which case an operation may still be running.
	Reason string
	// Message gives the cause and the remedy, for people to read.
	Message string
	// Metadata holds facts for programs, such as task_ids.
	Metadata map[string]string
	// Field is the request's field at fault, if there is one.
	Field string
	// OperationID is empty if no operation is known to have started.
	OperationID string
	// Result is what a failed operation has to show, such as a failed action's tasks. It may be nil.
	Result proto.Message
	// Diagnosis is the evidence, if a wait for readiness failed or timed out. It may be nil.
	Diagnosis *charmlinev1.Diagnosis

	cause error
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s [%s]", e.Message, cmp.Or(e.Reason, e.Code.String()))
}

// Unwrap gives the context's error or gRPC's, if one lies behind e.
func (e *Error) Unwrap() error { return e.cause }

// GRPCStatus lets package status read e.
func (e *Error) GRPCStatus() *status.Status {
	if original, ok := status.FromError(e.cause); ok && original != nil {
		return original
	}
	return status.New(e.Code, e.Message)
}

// ErrorFrom converts any error, such as one from reading a stub's stream by hand. Nil gives nil.
func ErrorFrom(err error) *Error {
	if err == nil {
		return nil
	}
	if typed, ok := errors.AsType[*Error](err); ok {
		return typed
	}
	from, ok := status.FromError(err)
	if !ok {
		from = status.FromContextError(err)
	}
	e := &Error{Code: from.Code(), Message: from.Message(), cause: err}
	for _, detail := range from.Details() {
		switch detail := detail.(type) {
		case *errdetails.ErrorInfo:
			e.Reason, e.Metadata = detail.GetReason(), detail.GetMetadata()
			e.OperationID = e.Metadata["operation_id"]
		case *errdetails.BadRequest:
			if violations := detail.GetFieldViolations(); len(violations) > 0 {
				e.Field = violations[0].GetField()
			}
		}
	}
	return e
}

// callError keeps the context's error, which gRPC drops, within reach of [errors.Is].
func callError(ctx context.Context, err error) *Error {
	e := ErrorFrom(err)
	switch {
	case e.Reason != "":
	case e.Code == codes.DeadlineExceeded:
		e.cause = context.DeadlineExceeded
	case ctx.Err() != nil:
		return ErrorFrom(ctx.Err())
	}
	return e
}

func operationError(id string, failure *charmlinev1.OperationError, result proto.Message) *Error {
	return &Error{
		Code:        codes.Code(failure.GetCode()),
		Reason:      failure.GetReason(),
		Message:     failure.GetMessage(),
		Metadata:    failure.GetMetadata(),
		OperationID: id,
		Result:      result,
		Diagnosis:   failure.GetDiagnosis(),
	}
}
