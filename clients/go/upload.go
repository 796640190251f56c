package charmline

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"charmline.invalid/charmline/charmlinev1"
)

const (
	chunkSize     = 1 << 20
	uploadTimeout = 30 * time.Minute
)

// Upload stores a file as it is, or a folder as a zip, and gives its SHA-256. It reads the path
// twice, and holds none of it in memory.
func (c *Client) Upload(ctx context.Context, path string) (string, error) {
	write, err := openOrPack(path)
	var head *charmlinev1.UploadArtifactRequest
	if err == nil {
		head, err = describe(write)
	}
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", path, err)
	}
	return c.upload(ctx, head, write)
}

// UploadBytes stores content, unless the server has it already, and gives its SHA-256.
// It gets 30 minutes if the context has no deadline.
func (c *Client) UploadBytes(ctx context.Context, content []byte) (string, error) {
	head, err := describe(contentOf(content))
	if err != nil {
		return "", err
	}
	return c.upload(ctx, head, contentOf(content))
}

// describe makes an upload's first message.
func describe(write content) (*charmlinev1.UploadArtifactRequest, error) {
	hash, size := sha256.New(), uint64(0)
	err := write(writerFunc(func(data []byte) error {
		size += uint64(len(data))
		_, err := hash.Write(data)
		return err
	}))
	return &charmlinev1.UploadArtifactRequest{Sha256: fmt.Sprintf("%x", hash.Sum(nil)), Size: &size}, err
}

func (c *Client) upload(ctx context.Context, head *charmlinev1.UploadArtifactRequest, write content) (string, error) {
	_, err := c.Artifacts.GetArtifact(ctx, &charmlinev1.GetArtifactRequest{Sha256: head.GetSha256()})
	if status.Code(err) == codes.NotFound {
		err = c.sendArtifact(ctx, head, write)
	}
	if err != nil {
		return "", callError(ctx, err)
	}
	return head.GetSha256(), nil
}

func (c *Client) sendArtifact(ctx context.Context, head *charmlinev1.UploadArtifactRequest, write content) error {
	ctx, cancel := withDefaultTimeout(ctx, uploadTimeout)
	defer cancel()
	stream, err := c.Artifacts.UploadArtifact(ctx)
	if err != nil {
		return err
	}
	chunks := bufio.NewWriterSize(writerFunc(func(data []byte) error {
		for chunk := range slices.Chunk(data, chunkSize) {
			if err := stream.Send(&charmlinev1.UploadArtifactRequest{Chunk: slices.Clone(chunk)}); err != nil {
				return err
			}
		}
		return nil
	}), chunkSize)
	if err = stream.Send(head); err == nil {
		err = write(chunks)
	}
	if err == nil {
		err = chunks.Flush()
	}
	// EOF means that the server has answered early, and its answer says why.
	if err == nil || errors.Is(err, io.EOF) {
		_, err = stream.CloseAndRecv()
	}
	return err
}

type writerFunc func([]byte) error

func (write writerFunc) Write(data []byte) (int, error) {
	if err := write(data); err != nil {
		return 0, err
	}
	return len(data), nil
}
