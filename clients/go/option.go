package charmline

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"charmline.invalid/charmline/charmlinev1"
)

// An Option changes a copy of a request before it is sent.
type Option func(request proto.Message) error

// Edit sets anything in a request. M is the request's type, or the type of one of its fields:
//
//	charmline.Edit(func(r *charmlinev1.InstallRequest) { r.Atomic = true })
//	charmline.Edit(func(w *charmlinev1.WaitOptions) { w.Skip = true })
func Edit[M proto.Message](change func(M)) Option {
	return func(request proto.Message) error {
		part, err := partOf[M](request)
		if err == nil {
			change(part)
		}
		return err
	}
}

// Controller names the controller, for a server that knows more than one.
func Controller(name string) Option {
	return func(request proto.Message) error { return set(request, "controller", protoreflect.ValueOfString(name)) }
}

// Values sets a request's google.protobuf.Struct field, such as "config", through [ToStruct].
func Values(field string, values map[string]any) Option {
	return func(request proto.Message) error {
		found := request.ProtoReflect().Descriptor().Fields().ByName(protoreflect.Name(field))
		converted, err := ToStruct(values)
		switch {
		case err != nil:
			return fmt.Errorf("cannot send the %s: %w", field, err)
		case found == nil || found.Message() != converted.ProtoReflect().Descriptor():
			return fmt.Errorf("%s has no Struct named %s", proto.MessageName(request).Name(), field)
		default:
			return set(request, found.Name(), protoreflect.ValueOfMessage(converted.ProtoReflect()))
		}
	}
}

// RequestID makes a request safe to send again from another process. The default is random.
func RequestID(id string) Option {
	return Edit(func(o *charmlinev1.OperationOptions) { o.RequestId = id })
}

// Timeout limits the operation itself, whereas a context limits only how long it is followed.
func Timeout(limit time.Duration) Option {
	return Edit(func(o *charmlinev1.OperationOptions) { o.Timeout = durationpb.New(limit) })
}

// ProgressTimeout limits the silence of whatever the operation is watching.
func ProgressTimeout(limit time.Duration) Option {
	return Edit(func(o *charmlinev1.OperationOptions) { o.ProgressTimeout = durationpb.New(limit) })
}

// Detach stops following after the first event. The operation goes on.
func Detach() Option {
	return Edit(func(o *charmlinev1.OperationOptions) { o.Detach = true })
}

// Settle says how long readiness must hold.
func Settle(period time.Duration) Option {
	return Edit(func(w *charmlinev1.WaitOptions) { w.Settle = durationpb.New(period) })
}

func withValues(field string, values map[string]any, options []Option) []Option {
	return append([]Option{Values(field, values)}, options...)
}

// edited gives a copy of the request with the options applied.
func edited[Request proto.Message](request Request, options []Option) (Request, error) {
	request = proto.CloneOf(request)
	for _, option := range options {
		if err := option(request); err != nil {
			return request, err
		}
	}
	return request, nil
}

func set(message proto.Message, name protoreflect.Name, value protoreflect.Value) error {
	descriptor := message.ProtoReflect().Descriptor()
	field := descriptor.Fields().ByName(name)
	if field == nil {
		return fmt.Errorf("%s has no %s; leave that option out", descriptor.Name(), name)
	}
	message.ProtoReflect().Set(field, value)
	return nil
}

// partOf gives the request if it is an M, or else its field of that type, made if it was unset.
func partOf[M proto.Message](request proto.Message) (M, error) {
	part, ok := request.(M)
	if ok {
		return part, nil
	}
	message, wanted := request.ProtoReflect(), part.ProtoReflect().Descriptor()
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); field.Message() == wanted && !field.IsList() {
			return message.Mutable(field).Message().Interface().(M), nil
		}
	}
	return part, fmt.Errorf("%s has no %s; check that the method starts an operation and takes each option",
		message.Descriptor().Name(), wanted.Name())
}
