package charmline_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"charmline.invalid/charmline"
	"charmline.invalid/charmline/charmlinev1"
)

// vanishing is a server that sends its events, and is never heard from again.
type vanishing struct {
	charmlinev1.ConnectorServiceClient
	charmlinev1.OperationServiceClient
	grpc.ClientStream
	events []*charmlinev1.OperationEvent
}

func (v *vanishing) Uninstall(context.Context, *charmlinev1.UninstallRequest, ...grpc.CallOption) (charmline.EventStream, error) {
	return v, nil
}

func (v *vanishing) WatchOperation(context.Context, *charmlinev1.WatchOperationRequest, ...grpc.CallOption) (charmline.EventStream, error) {
	return nil, status.Error(codes.Unavailable, "connection refused")
}

func (v *vanishing) Recv() (event *charmlinev1.OperationEvent, err error) {
	if len(v.events) == 0 {
		return nil, io.EOF
	}
	event, v.events = v.events[0], v.events[1:]
	return event, nil
}

func TestGivingUp(t *testing.T) {
	client := connect(t, charmline.Config{Address: "unix:" + t.TempDir() + "/unused"})
	synctest.Test(t, func(t *testing.T) {
		wantPatience := func(want time.Duration, remedy string, events ...*charmlinev1.OperationEvent) {
			server, began := &vanishing{events: events}, time.Now()
			client.Connector, client.Operations = server, server
			_, err := client.Uninstall(t.Context(), "lab").Result()
			wantMessage(t, err, remedy)
			if took := time.Since(began); took.Truncate(time.Second) != want {
				t.Errorf("gave up after %v, want %v", took, want)
			}
		}
		started := &charmlinev1.Started{Deadline: timestamppb.New(time.Now().Add(time.Hour))}
		wantPatience(time.Hour, "see how operation a1 ended", &charmlinev1.OperationEvent{
			OperationId: "a1", Sequence: 1, Body: &charmlinev1.OperationEvent_Started{Started: started},
		})
		wantPatience(10*time.Second, "see whether the operation started")
	})
}

// storeless is a server that answers its first request for one reason, and the rest for lack of a store.
type storeless struct {
	charmlinev1.ConnectorServiceClient
	reason     string
	requestIDs map[string]int
}

func (s *storeless) Uninstall(_ context.Context, request *charmlinev1.UninstallRequest, _ ...grpc.CallOption) (charmline.EventStream, error) {
	s.requestIDs[request.GetOptions().GetRequestId()]++
	info := &errdetails.ErrorInfo{Domain: "charmline", Reason: s.reason, Metadata: map[string]string{"operation_id": "a1"}}
	s.reason = "STORE_UNAVAILABLE"
	failure, _ := status.New(codes.Unavailable, "the store failed").WithDetails(info)
	return nil, failure.Err()
}

func TestARequestInDoubtIsSentAgainAndARefusedOneIsNot(t *testing.T) {
	client := connect(t, charmline.Config{Address: "unix:" + t.TempDir() + "/unused"})
	synctest.Test(t, func(t *testing.T) {
		wantRetries := func(reason string, want time.Duration, message string) {
			server, began := &storeless{reason: reason, requestIDs: map[string]int{}}, time.Now()
			client.Connector = server
			_, err := client.Uninstall(t.Context(), "lab").Result()
			wantMessage(t, err, message)
			if took := time.Since(began); took.Truncate(time.Second) != want || len(server.requestIDs) != 1 {
				t.Errorf("tried for %v with the ids %v, want %v and one id", took, server.requestIDs, want)
			}
		}
		wantRetries("ADMISSION_UNKNOWN", time.Minute, "see how operation a1 ended")
		wantRetries("STORE_UNAVAILABLE", 0, "the store failed")
	})
}
