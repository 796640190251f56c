"""The ways to call an RPC, which the generated methods share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any, BinaryIO, TypeVar

import grpc
from google.protobuf.message import Message

from charmline._channel import CALL_TIMEOUT, check_one_reply
from charmline._cursor import Cursor
from charmline._errors import CharmlineError, typed_errors
from charmline._features import later_fields, require
from charmline._operation import Operation
from charmline._services import Services
from charmline._sources import UPLOAD_TIMEOUT, StrPath, Upload, describe, file_parts
from charmline.v1.artifact_service_pb2 import GetArtifactRequest
from charmline.v1.operation_pb2 import OperationEvent
from charmline.v1.operation_service_pb2 import GetOperationRequest
from charmline.v1.server_service_pb2 import GetServerInfoRequest
from charmline.v1.source_pb2 import Source
from charmline.v1.unit_service_pb2 import UploadFileRequest, UploadFileResponse

_Request = TypeVar("_Request", bound=Message)
_Response = TypeVar("_Response")


class Calls(Services[grpc.Channel]):
    def call(
        self,
        method: grpc.UnaryUnaryMultiCallable[_Request, _Response],
        request: _Request,
        *,
        timeout: float | None = CALL_TIMEOUT,
    ) -> _Response:
        """Calls a stub's unary method, and raises `CharmlineError` if it fails."""
        check_one_reply(method)
        self._check_features(request)
        with typed_errors():
            return method(request, timeout=timeout)

    def follow(
        self, method: grpc.UnaryStreamMultiCallable[_Request, OperationEvent], request: _Request
    ) -> Operation[Any]:
        """Starts any operation, with a new `options.request_id` unless the request has one."""
        cursor = Cursor(self.operations.WatchOperation)
        cursor.start_with(method, request)
        self._check_features(request)
        return Operation(self, cursor)

    def watch(self, id: str, after: int = 0) -> Operation[Any]:
        """Follows an operation that exists, from the event after the one numbered `after`."""
        found = self.call(self.operations.GetOperation, GetOperationRequest(id=id))
        cursor = Cursor(self.operations.WatchOperation)
        cursor.resume(found.operation, after)
        return Operation(self, cursor)

    def upload(self, what: StrPath | bytes) -> str:
        """Stores bytes, a file or a zip of a folder, if the server lacks it. Gives its SHA-256."""
        with closing(Upload(what)) as upload:
            try:
                self.call(self.artifacts.GetArtifact, GetArtifactRequest(sha256=upload.sha256))
            except CharmlineError as error:
                if error.reason != "ARTIFACT_NOT_FOUND":
                    raise
                with typed_errors():
                    self.artifacts.UploadArtifact(upload.requests(), timeout=UPLOAD_TIMEOUT)
            return upload.sha256

    def source(self, what: StrPath, overlays: Iterable[StrPath] = ()) -> Source:
        """Names `ch:NAME`, `repo:NAME/PATH` or a URL, or uploads a local file or folder."""
        source = describe(what, overlays)
        if source.WhichOneof("kind") is None:
            source.artifact = self.upload(what)
        return source

    def _start(
        self, method: Any, request: Any, source: Source | StrPath | None = None
    ) -> Operation[Any]:
        self._set_source(request, source)
        return self.follow(method, request)

    def _ask(
        self,
        method: grpc.UnaryUnaryMultiCallable[_Request, _Response],
        request: _Request,
        timeout: float | None,
        source: Source | StrPath | None = None,
    ) -> _Response:
        self._set_source(request, source)
        return self.call(method, request, timeout=timeout)

    def _list(
        self,
        method: grpc.UnaryUnaryMultiCallable[Any, _Response],
        request: Any,
        timeout: float | None,
    ) -> _Response:
        """Joins every page, unless the request sets the size of one."""
        whole = self.call(method, request, timeout=timeout)
        pages: Any = whole
        while pages.next_page_token and not request.page_size:
            request.page_token, pages.next_page_token = pages.next_page_token, ""
            pages.MergeFrom(self.call(method, request, timeout=timeout))
        return whole

    def _stream(
        self, method: Callable[..., Any], request: Message, timeout: float | None
    ) -> Iterator[Any]:
        self._check_features(request)
        call = method(request, timeout=timeout)
        try:
            with typed_errors():
                yield from call
        finally:
            call.cancel()

    def _send(
        self, method: Any, head: UploadFileRequest, content: bytes | BinaryIO, timeout: float | None
    ) -> UploadFileResponse:
        parts = file_parts(head, content)
        with typed_errors():
            reply: UploadFileResponse = method(parts, timeout=timeout)
        return reply

    def _receive(self, method: Any, request: Message, timeout: float | None) -> Iterator[bytes]:
        return (part.chunk for part in self._stream(method, request, timeout))

    def _set_source(self, request: Any, source: Source | StrPath | None) -> None:
        if source is not None:
            request.source.CopyFrom(source if isinstance(source, Source) else self.source(source))

    def _check_features(self, request: object) -> None:
        if needed := set(later_fields(request)):
            try:
                features = (self.call(self.server.GetServerInfo, GetServerInfoRequest())).features
            except CharmlineError as error:
                if error.code != grpc.StatusCode.UNIMPLEMENTED:
                    raise
                require(needed, ())
            else:
                require(needed, features)
