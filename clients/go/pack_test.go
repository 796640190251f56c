package charmline

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

func packedBytes(folder fs.FS) ([]byte, error) {
	var packed bytes.Buffer
	err := pack(&packed, folder)
	return packed.Bytes(), err
}

func TestPack(t *testing.T) {
	folder := fstest.MapFS{
		"src/charm.py":          {Data: []byte("code"), Mode: 0o600},
		"src/__pycache__/charm": {},
		".git":                  {},
		"dispatch":              {Data: []byte("script"), Mode: 0o700},
		"hooks/install":         {Data: []byte("../dispatch"), Mode: fs.ModeSymlink},
	}
	packed, err := packedBytes(folder)
	if err != nil {
		t.Fatal(err)
	}
	archive, _ := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	var got []string
	for _, file := range archive.File {
		reader, _ := file.Open()
		content, _ := io.ReadAll(reader)
		got = append(got, fmt.Sprintf("%v %s %s", file.Mode(), file.Name, content))
	}
	want := []string{"-rwxr-xr-x dispatch script", "Lrwxrwxrwx hooks/install ../dispatch", "-rw-r--r-- src/charm.py code"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}

	folder["dispatch"].ModTime, folder["dispatch"].Mode = time.Now(), 0o775
	if again, _ := packedBytes(folder); !bytes.Equal(again, packed) {
		t.Error("times or group permissions changed the archive")
	}
	folder["pipe"] = &fstest.MapFile{Mode: fs.ModeNamedPipe}
	if _, err := packedBytes(folder); err == nil {
		t.Error("packed a named pipe")
	}
}

func TestJujuignoreIsFollowedInACharmWhereverItLies(t *testing.T) {
	var cases map[string][]string
	text, _ := os.ReadFile("../../tests/charms/jujuignore.json")
	if err := json.Unmarshal(text, &cases); err != nil {
		t.Fatal(err)
	}
	for _, prefix := range []string{"", "build/charm/"} {
		rules := &fstest.MapFile{Data: []byte("\ufeff" + strings.Join(cases["rules"], "\r\n"))}
		folder := fstest.MapFS{prefix + ".jujuignore": rules}
		for _, name := range slices.Concat(cases["kept"], cases["left_out"]) {
			folder[prefix+name] = &fstest.MapFile{}
		}
		packed, err := packedBytes(folder)
		if err != nil {
			t.Fatal(err)
		}
		archive, _ := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
		var got []string
		for _, file := range archive.File {
			got = append(got, strings.TrimPrefix(file.Name, prefix))
		}
		if slices.Sort(got); !slices.Equal(got, cases["kept"]) {
			t.Errorf("got %q", got)
		}
		for _, pattern := range cases["unreadable"] {
			rules.Data = []byte("\n" + pattern)
			if _, err := packedBytes(folder); !strings.Contains(fmt.Sprint(err), ".jujuignore, line 2") {
				t.Errorf("%s gave %v", pattern, err)
			}
		}
	}
}
