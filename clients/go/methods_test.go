package charmline_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"testing"

	"charmline.invalid/charmline"
	"charmline.invalid/charmline/charmlinev1"
)

func TestMethods(t *testing.T) {
	ctx, client := testContext(t), connect(t, charmline.Config{Address: serve(t)})

	request := &charmlinev1.CreateModelRequest{Model: "spare"}
	wrong := charmline.Follow[*charmlinev1.RevisionResult](ctx, client, client.Models.CreateModel, request)
	wantMessage(t, wrong.Err(), "gives a *charmlinev1.CreateModelResult")
	wantMessage(t, client.CreateModel(ctx, "spare", charmline.Values("cloud", nil)).Err(), "no Struct named cloud")
	if started := must(client.ListOperations(ctx)).GetOperations(); len(started) > 0 {
		t.Fatalf("a mistake started %v", started)
	}

	config := charmline.Values("config", map[string]any{"automatically-retry-hooks": false})
	must(client.CreateModel(ctx, "spare", config, charmline.Controller("sandbox")).Result())
	if got := charmline.FromStruct(must(client.GetModelConfig(ctx, "spare")).GetConfig()); got["automatically-retry-hooks"] != false {
		t.Errorf("the config is %v", got)
	}
	_, err := client.GetModelConfig(ctx, "spare", charmline.Controller("absent"))
	wantReason(t, err, "CONTROLLER_NOT_FOUND")
	probe := must(client.Source(ctx, "../../tests/charms/probe"))
	must(client.DeployApplication(ctx, "spare", "probe", probe, charmline.Settle(0)).Result())

	t.Run("a file goes both ways", func(t *testing.T) {
		content, path := bytes.Repeat([]byte("charm"), 1<<20), filepath.Join(t.TempDir(), "copy")
		must(client.UploadFile(ctx, "spare", "probe/0", path, bytes.NewReader(content), 5<<20))
		var back bytes.Buffer
		if err := client.DownloadFile(ctx, "spare", "probe/0", path, &back); err != nil || !bytes.Equal(back.Bytes(), content) {
			t.Errorf("got %d bytes: %v", back.Len(), err)
		}
		wantReason(t, client.DownloadFile(ctx, "spare", "probe/0", path+"-absent", &back), "COPY_FAILED")
	})

	t.Run("a stream is left with its loop", func(t *testing.T) {
		for reply, err := range client.WatchModelStatus(ctx, "spare") {
			if name := must(reply, err).GetStatus().GetApplications()[0].GetName(); name != "probe" {
				t.Errorf("saw %q", name)
			}
			return
		}
		t.Error("no status came")
	})

	t.Run("a list has every page", func(t *testing.T) {
		for cores := range 120 {
			must(client.SetModelConstraints(ctx, "spare", fmt.Sprint("cores=", cores+1)).Result())
		}
		if whole := must(client.ListOperations(ctx, charmline.Controller("sandbox"))); len(whole.Operations) != 122 || whole.NextPageToken != "" {
			t.Errorf("got %d, and the token %q", len(whole.Operations), whole.NextPageToken)
		}
	})
}
