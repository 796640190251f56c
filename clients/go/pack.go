package charmline

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// The limit for what is read into memory. A pipe or a device has no size to ask for.
const largestRead = 512 << 20

var (
	errTooLarge = fmt.Errorf("it is larger than the limit of %d MiB", largestRead>>20)
	// Folders that tools keep beside a charm's code.
	leftOut  = []string{".git", ".hg", ".svn", ".bzr", ".tox", ".venv", "__pycache__"}
	zipEpoch = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)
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
	err := fs.WalkDir(folder, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
			return err
		case !utf8.ValidString(path):
			return fmt.Errorf("the name of %q is not UTF-8; rename it", path)
		case slices.Contains(leftOut, entry.Name()):
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		case entry.IsDir():
			return nil
		case entry.Type() == fs.ModeSymlink:
			return packLink(archive, folder, path)
		case entry.Type().IsRegular():
			return packFile(archive, folder, path)
		default:
			return fmt.Errorf("%s is not a file, a folder or a symbolic link; move it away", path)
		}
	})
	if err != nil {
		return err
	}
	return archive.Close()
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
