package charmline

import (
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

// Upload stores a file as it is, or a folder as a zip, and gives its SHA-256.
func (c *Client) Upload(ctx context.Context, path string) (string, error) {
	content, err := readOrPack(path)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", path, err)
	}
	return c.UploadBytes(ctx, content)
}

// UploadBytes stores content, unless the server has it already, and gives its SHA-256.
// It gets 30 minutes if the context has no deadline.
func (c *Client) UploadBytes(ctx context.Context, content []byte) (string, error) {
	digest := fmt.Sprintf("%x", sha256.Sum256(content))
	_, err := c.Artifacts.GetArtifact(ctx, &charmlinev1.GetArtifactRequest{Sha256: digest})
	if status.Code(err) == codes.NotFound {
		err = c.sendArtifact(ctx, digest, content)
	}
	if err != nil {
		return "", callError(ctx, err)
	}
	return digest, nil
}

func (c *Client) sendArtifact(ctx context.Context, digest string, content []byte) error {
	ctx, cancel := withDefaultTimeout(ctx, uploadTimeout)
	defer cancel()
	stream, err := c.Artifacts.UploadArtifact(ctx)
	if err != nil {
		return err
	}
	err = stream.Send(&charmlinev1.UploadArtifactRequest{Sha256: digest})
	for chunk := range slices.Chunk(content, chunkSize) {
		if err != nil {
			break
		}
		err = stream.Send(&charmlinev1.UploadArtifactRequest{Chunk: chunk})
	}
	// EOF means that the server has answered early, and its answer says why.
	if err == nil || errors.Is(err, io.EOF) {
		_, err = stream.CloseAndRecv()
	}
	return err
}
