package charmline_test

import (
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"charmline.invalid/charmline"
	"charmline.invalid/charmline/charmlinev1"
)

func TestSourcesThatNeedNoServer(t *testing.T) {
	client := connect(t, charmline.Config{Address: "unix:" + t.TempDir() + "/unused"})
	for what, text := range map[string]string{
		"ch:postgresql":           `charmhub {name: "ch:postgresql"}`,
		"repo:main/db/one.charm":  `repository {name: "main" path: "db/one.charm"}`,
		"https://charms.test/one": `url {url: "https://charms.test/one"}`,
	} {
		want := &charmlinev1.Source{}
		prototext.Unmarshal([]byte(text), want)
		if got := must(client.Source(t.Context(), what)); !proto.Equal(got, want) {
			t.Errorf("%s gave %v", what, got)
		}
	}
	for what, want := range map[string]string{
		"repo:main":    "write repo:NAME/PATH",
		"absent.charm": "cannot read absent.charm",
		t.TempDir():    "neither bundle.yaml nor metadata.yaml",
	} {
		_, err := client.Source(t.Context(), what)
		wantMessage(t, err, want)
	}
}
