package charmline

// The ways to call an RPC that starts no operation, which the generated methods share.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"charmline.invalid/charmline/charmlinev1"
)

func ask[Request, Reply proto.Message](
	ctx context.Context, method func(context.Context, Request, ...grpc.CallOption) (Reply, error),
	request Request, options ...Option,
) (reply Reply, err error) {
	if request, err = edited(request, options); err != nil {
		return reply, err
	}
	return method(ctx, request)
}

type pageRequest interface {
	proto.Message
	GetPageSize() uint32
}

type page interface {
	proto.Message
	GetNextPageToken() string
}

// list joins every page, unless the request sets the size of one.
func list[Request pageRequest, Reply page](
	ctx context.Context, method func(context.Context, Request, ...grpc.CallOption) (Reply, error),
	request Request, options ...Option,
) (none Reply, err error) {
	if request, err = edited(request, options); err != nil {
		return none, err
	}
	whole, err := method(ctx, request)
	for err == nil && whole.GetNextPageToken() != "" && request.GetPageSize() == 0 {
		err = errors.Join(
			set(request, "page_token", protoreflect.ValueOfString(whole.GetNextPageToken())),
			set(whole, "next_page_token", protoreflect.ValueOfString("")),
		)
		if err != nil {
			break
		}
		var next Reply
		next, err = method(ctx, request)
		proto.Merge(whole, next)
	}
	if err != nil {
		return none, err
	}
	return whole, nil
}

// stream hangs up when the loop over it is left. An error is the last thing that it yields.
func stream[Request proto.Message, Reply any](
	ctx context.Context, client *Client,
	method func(context.Context, Request, ...grpc.CallOption) (grpc.ServerStreamingClient[Reply], error),
	request Request, options ...Option,
) iter.Seq2[*Reply, error] {
	return func(yield func(*Reply, error) bool) {
		request, err := edited(request, options)
		if err == nil {
			err = checkFeatures(ctx, client.Conn, request)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		ctx, hangUp := context.WithCancel(ctx)
		defer hangUp()
		replies, err := method(ctx, request)
		for err == nil {
			var reply *Reply
			if reply, err = replies.Recv(); err == nil && !yield(reply, nil) {
				return
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(nil, callError(ctx, err))
		}
	}
}

type fileStream = grpc.ClientStreamingClient[charmlinev1.UploadFileRequest, charmlinev1.UploadFileResponse]

func send(
	ctx context.Context, content io.Reader, size uint64,
	method func(context.Context, ...grpc.CallOption) (fileStream, error),
	head *charmlinev1.UploadFileRequest, options ...Option,
) (*charmlinev1.UploadFileResponse, error) {
	head.Size = size
	head, err := edited(head, options)
	if err != nil {
		return nil, err
	}
	ctx, cancel := withDefaultTimeout(ctx, uploadTimeout)
	defer cancel()
	parts, err := method(ctx)
	// A failed Send means that the server has answered early, and its answer says why.
	for part := head; err == nil && parts.Send(part) == nil; {
		chunk, err := io.ReadAll(io.LimitReader(content, chunkSize))
		if err != nil {
			return nil, fmt.Errorf("cannot read the content: %w", err)
		}
		if part = (&charmlinev1.UploadFileRequest{Chunk: chunk}); len(chunk) == 0 {
			break
		}
	}
	var reply *charmlinev1.UploadFileResponse
	if err == nil {
		reply, err = parts.CloseAndRecv()
	}
	if err != nil {
		return nil, callError(ctx, err)
	}
	return reply, nil
}

func receive[Request proto.Message](
	ctx context.Context, client *Client, into io.Writer,
	method func(context.Context, Request, ...grpc.CallOption) (grpc.ServerStreamingClient[charmlinev1.DownloadFileResponse], error),
	request Request, options ...Option,
) error {
	ctx, cancel := withDefaultTimeout(ctx, uploadTimeout)
	defer cancel()
	for part, err := range stream(ctx, client, method, request, options...) {
		if err == nil {
			_, err = into.Write(part.GetChunk())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
