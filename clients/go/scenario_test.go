package charmline_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"charmline.invalid/charmline"
	"charmline.invalid/charmline/charmlinev1"
)

type action = *charmline.Operation[*charmlinev1.RunActionResult]

// gate gives a shell command that blocks, and a function that lets it go on.
func gate(t *testing.T) (command string, open func()) {
	path := filepath.Join(t.TempDir(), "open")
	return fmt.Sprintf("until [ -e '%s' ]; do sleep 0.05; done", path), func() { must(os.Create(path)).Close() }
}

func TestScenario(t *testing.T) {
	ctx, address := testContext(t), serve(t)
	client := connect(t, charmline.Config{Address: address})
	run := func(ctx context.Context, client *charmline.Client, script string, options ...charmline.Option) action {
		return client.RunAction(ctx, "lab", "probe", "run", map[string]any{"script": script}, options...)
	}

	source := must(client.Source(ctx, "../../tests/charms/probe"))
	installed := must(client.Install(ctx, "lab", source, charmline.Settle(0)).Result())
	if name := installed.GetInstance().GetName(); name != "lab" {
		t.Fatalf("installed %q", name)
	}

	t.Run("an upload is chunked, and made once", func(t *testing.T) {
		content := bytes.Repeat([]byte("charm"), 1<<20)
		digest := must(client.UploadBytes(ctx, content))
		stored := must(client.Artifacts.GetArtifact(ctx, &charmlinev1.GetArtifactRequest{Sha256: digest}))
		if size := stored.GetArtifact().GetSize(); size != 5<<20 {
			t.Errorf("stored %d bytes", size)
		}
		reader := connect(t, charmline.Config{Address: address})
		reader.Artifacts = noUploads{reader.Artifacts}
		if again := must(reader.UploadBytes(ctx, content)); again != digest {
			t.Errorf("got %s, then %s", digest, again)
		}
	})

	t.Run("logs are live", func(t *testing.T) {
		wait, open := gate(t)
		op := run(ctx, client, "action-log waiting; "+wait+"; action-set answer=yes")
		for range op.Logs() {
			open()
			break
		}
		if results := charmline.FromStruct(must(op.Result()).Tasks[0].Results); results["answer"] != "yes" {
			t.Errorf("got %v", results)
		}
	})

	t.Run("a failed action is a typed error with its tasks", func(t *testing.T) {
		op := run(ctx, client, "action-fail broken")
		result, err := op.Result()
		failure := wantReason(t, err, "ACTION_FAILED")
		if status.Code(err) != codes.FailedPrecondition || failure.OperationID != op.ID() ||
			failure.Result != result || result.Tasks[0].Message != "broken" {
			t.Errorf("got %#v with %v", failure, result)
		}
	})

	t.Run("cancel", func(t *testing.T) {
		wait, _ := gate(t)
		op := run(ctx, client, "action-log waiting; "+wait)
		for range op.Logs() {
			if err := op.Cancel(ctx); err != nil {
				t.Fatal(err)
			}
		}
		_, err := op.Result()
		wantReason(t, err, "CANCELLED")
	})

	t.Run("a stream that is cut twice has no gap or repeat", func(t *testing.T) {
		proxy, runs := forward(t, listen(), address), filepath.Join(t.TempDir(), "runs")
		waitOne, openOne := gate(t)
		waitTwo, openTwo := gate(t)
		op := run(ctx, connect(t, charmline.Config{Address: proxy.address}), fmt.Sprintf(
			"echo ran >>'%s'; action-log one; %s; action-log two; %s; action-log three", runs, waitOne, waitTwo))
		gates := map[string]func(){"one": openOne, "two": openTwo}
		var lines []string
		var sequence uint64
		for event := range op.Events() {
			if sequence++; event.Sequence != sequence || event.GetHeartbeat() != nil {
				t.Fatalf("event %d is %v", sequence, event)
			}
			if line := event.GetLog(); line != nil {
				lines = append(lines, line.Text)
			}
			if open := gates[event.GetLog().GetText()]; open != nil {
				proxy.cut()
				open()
			}
		}
		must(op.Result())
		ran, connections := string(must(os.ReadFile(runs))), proxy.accepted.Load()
		if !slices.Equal(lines, []string{"one", "two", "three"}) || ran != "ran\n" || connections != 3 {
			t.Errorf("got %q and %q over %d connections", lines, ran, connections)
		}
	})

	t.Run("a request whose first event is lost is sent again", func(t *testing.T) {
		var lost *charmlinev1.OperationEvent
		lossy := func(ctx context.Context, r *charmlinev1.RunActionRequest, _ ...grpc.CallOption) (charmline.EventStream, error) {
			stream, err := client.Actions.RunAction(ctx, r)
			if lost != nil {
				return stream, err
			}
			lost = must(stream.Recv())
			return nil, status.Error(codes.Unavailable, "cut")
		}
		request := &charmlinev1.RunActionRequest{Model: "lab", Application: "probe", Action: "typed"}
		op := charmline.Follow[proto.Message](ctx, client, lossy, request)
		must(op.Result())
		if op.ID() != lost.OperationId || request.Options != nil {
			t.Errorf("followed %s after %s, and left the request as %v", op.ID(), lost.OperationId, request)
		}
	})

	t.Run("detach, then watch from anywhere", func(t *testing.T) {
		op := run(ctx, client, "action-fail broken", charmline.Detach())
		if _, err := op.Result(); !errors.Is(err, charmline.ErrDetached) {
			t.Fatalf("got %v", err)
		}
		all := slices.Collect(charmline.Watch[proto.Message](ctx, client, op.ID(), 0).Events())
		for after := range len(all) + 1 {
			watch := charmline.Watch[*charmlinev1.RunActionResult](ctx, client, op.ID(), uint64(after))
			rest := slices.Collect(watch.Events())
			result, err := watch.Result()
			wantReason(t, err, "ACTION_FAILED")
			if len(rest) != len(all)-after || len(result.GetTasks()) != 1 {
				t.Errorf("after %d of %d events: got %d, and %v", after, len(all), len(rest), result)
			}
		}
		_, err := charmline.Watch[proto.Message](ctx, client, op.ID(), 1000).Result()
		wantReason(t, err, "SEQUENCE_OUT_OF_RANGE")
	})

	t.Run("ending the context or the client stops only the following", func(t *testing.T) {
		wait, open := gate(t)
		brief, stop := context.WithCancel(ctx)
		op := run(brief, client, wait)
		stop()
		_, err := op.Result()
		if !errors.Is(err, context.Canceled) || wantReason(t, err, "").OperationID != op.ID() {
			t.Errorf("got %#v", err)
		}
		other := connect(t, charmline.Config{Address: address})
		watch := charmline.Watch[proto.Message](ctx, other, op.ID(), 0)
		other.Close()
		_, err = watch.Result()
		wantMessage(t, err, "closing")
		open()
		must(charmline.Watch[proto.Message](ctx, client, op.ID(), 0).Result())
	})

	t.Run("refusals", func(t *testing.T) {
		op := client.Install(ctx, "Not a name", source)
		if failure := wantReason(t, op.Err(), "INVALID_FIELD"); failure.Field != "name" || op.ID() != "" {
			t.Errorf("got %#v for operation %q", failure, op.ID())
		}
		_, err := client.Connector.GetInstanceStatus(ctx, &charmlinev1.GetInstanceStatusRequest{Name: "absent"})
		wantReason(t, err, "INSTANCE_NOT_FOUND")
		wantMessage(t, run(ctx, client, "true", charmline.Settle(0)).Err(), "RunActionRequest has no WaitOptions")
	})

	t.Run("any RPC can be followed", func(t *testing.T) {
		request := &charmlinev1.CreateModelRequest{Model: "spare"}
		op := charmline.Follow[*charmlinev1.CreateModelResult](ctx, client, client.Models.CreateModel, request,
			charmline.RequestID("mine"), charmline.Timeout(time.Minute))
		must(op.Result())
		stored := must(client.Operations.GetOperation(ctx, &charmlinev1.GetOperationRequest{Id: op.ID()})).Operation
		limit := stored.Deadline.AsTime().Sub(stored.CreateTime.AsTime())
		if stored.RequestId != "mine" || limit.Round(10*time.Second) != time.Minute {
			t.Errorf("got %v", stored)
		}
		_, err := charmline.Watch[*charmlinev1.WaitResult](ctx, client, op.ID(), 0).Result()
		wantMessage(t, err, "succeeded with a *charmlinev1.CreateModelResult")
	})

	t.Run("upgrade with an overlay, roll back and uninstall", func(t *testing.T) {
		overlay := filepath.Join(t.TempDir(), "overlay.yaml")
		os.WriteFile(overlay, []byte("applications: {probe: {options: {failures: 3}}}"), 0o644)
		changed := must(client.Source(ctx, "../../tests/charms/probe", overlay))
		upgraded := must(client.Upgrade(ctx, "lab", changed, charmline.Settle(0)).Result())
		restored := must(client.Rollback(ctx, "lab", 0, charmline.Settle(0)).Result())
		removed := must(client.Uninstall(ctx, "lab").Result())
		if len(upgraded.Changes) != 1 || len(restored.Changes) != 1 || !removed.Gone {
			t.Errorf("got %v, %v and %v", upgraded, restored, removed)
		}
	})
}

type noUploads struct {
	charmlinev1.ArtifactServiceClient
}

func (noUploads) UploadArtifact(context.Context, ...grpc.CallOption) (charmlinev1.ArtifactService_UploadArtifactClient, error) {
	return nil, errors.New("uploaded again")
}
