package charmline

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"

	"charmline.invalid/charmline/charmlinev1"
)

// checkFeatures refuses a request with a field that the server is too old to know, and would ignore.
func checkFeatures(ctx context.Context, conn grpc.ClientConnInterface, request proto.Message) error {
	var needed []string
	err := protorange.Range(request.ProtoReflect(), func(at protopath.Values) error {
		if field := at.Index(-1).Step.FieldDescriptor(); field != nil {
			if name := fmt.Sprintf("%s.%s", field.Parent().Name(), field.Name()); slices.Contains(laterFields, name) {
				needed = append(needed, name)
			}
		}
		return nil
	})
	if err != nil || len(needed) == 0 {
		return err
	}
	info, err := charmlinev1.NewServerServiceClient(conn).GetServerInfo(ctx, &charmlinev1.GetServerInfoRequest{})
	if err != nil && status.Code(err) != codes.Unimplemented {
		return err
	}
	for _, name := range needed {
		if !slices.Contains(info.GetFeatures(), name) {
			message := fmt.Sprintf("the server is too old to know %s, and would ignore it; upgrade it, or leave that out", name)
			return &Error{Code: codes.FailedPrecondition, Reason: "SERVER_TOO_OLD", Message: message}
		}
	}
	return nil
}
