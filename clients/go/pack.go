package charmline

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"
)

// The limit for what is read into memory. A pipe or a device has no size to ask for.
const largestRead = 512 << 20

var (
	errTooLarge = fmt.Errorf("it is larger than the limit of %d MiB", largestRead>>20)
	zipEpoch    = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)
)

// A content writes the same bytes each time that it is called, so that none need be kept.
type content func(io.Writer) error

func contentOf(data []byte) content {
	return func(to io.Writer) error {
		_, err := to.Write(data)
		return err
	}
}

func openOrPack(path string) (content, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return func(to io.Writer) error { return pack(to, os.DirFS(path)) }, nil
	case info.Mode().IsRegular():
		return func(to io.Writer) error { return copyFile(to, path) }, nil
	default:
		data, err := readFile(path)
		return contentOf(data), err
	}
}

func copyFile(to io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, file)
	return err
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func readFile(path string) ([]byte, error) {
	var read limitedBuffer
	err := copyFile(&read, path)
	return read.buffer.Bytes(), err
}

// pack zips in order of name and with fixed times, so that an unchanged folder gives the same artifact.
func pack(to io.Writer, folder fs.FS) error {
	archive := zip.NewWriter(to)
	if err := packFolder(archive, folder, ".", ignoreRules{rules: ignoredAlways}); err != nil {
		return err
	}
	return archive.Close()
}

func packFolder(archive *zip.Writer, files fs.FS, folder string, rules ignoreRules) error {
	entries, err := fs.ReadDir(files, folder)
	if err != nil {
		return err
	}
	if rules, err = rules.within(files, folder); err != nil {
		return err
	}
	for _, entry := range entries {
		switch name := path.Join(folder, entry.Name()); {
		case rules.leaveOut(name, entry.IsDir()):
		case !utf8.ValidString(name):
			err = fmt.Errorf("the name of %q is not UTF-8; rename it", name)
		case entry.IsDir():
			err = packFolder(archive, files, name, rules)
		case entry.Type() == fs.ModeSymlink:
			err = packLink(archive, files, name)
		case entry.Type().IsRegular():
			err = packFile(archive, files, name)
		default:
			err = fmt.Errorf("%s is not a file, a folder or a symbolic link; move it away", name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func packLink(archive *zip.Writer, folder fs.FS, path string) error {
	target, err := fs.ReadLink(folder, path)
	if err != nil {
		return err
	}
	return addEntry(archive, path, fs.ModeSymlink|0o777, strings.NewReader(filepath.ToSlash(target)))
}

func packFile(archive *zip.Writer, folder fs.FS, path string) error {
	file, err := folder.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if info.Mode()&0o100 != 0 {
		mode = 0o755
	}
	return addEntry(archive, path, mode, file)
}

func addEntry(archive *zip.Writer, path string, mode fs.FileMode, content io.Reader) error {
	header := &zip.FileHeader{Name: path, Method: zip.Deflate, Modified: zipEpoch}
	header.SetMode(mode)
	entry, err := archive.CreateHeader(header)
	if err == nil {
		_, err = io.Copy(entry, content)
	}
	return err
}

type limitedBuffer struct{ buffer bytes.Buffer }

func (b *limitedBuffer) Write(data []byte) (int, error) {
	if b.buffer.Len()+len(data) > largestRead {
		return 0, errTooLarge
	}
	return b.buffer.Write(data)
}
