"""The ways to call an RPC, which the generated methods share."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import closing
from functools import partial
from typing import Any, BinaryIO, TypeVar

import grpc
from google.protobuf.message import Message

from charmline._channel import CALL_TIMEOUT, check_one_reply
from charmline._cursor import Cursor
from charmline._errors import CharmlineError, typed_errors
from charmline._features import later_fields, require
from charmline._services import Services
from charmline._sources import UPLOAD_TIMEOUT, StrPath, Upload, describe, file_parts, off_the_loop
from charmline.aio._operation import Operation
from charmline.v1.artifact_service_pb2 import GetArtifactRequest
from charmline.v1.operation_pb2 import OperationEvent
from charmline.v1.operation_service_pb2 import GetOperationRequest
from charmline.v1.server_service_pb2 import GetServerInfoRequest
from charmline.v1.source_pb2 import Source
from charmline.v1.unit_service_pb2 import UploadFileRequest, UploadFileResponse

_Request = TypeVar("_Request", bound=Message)
_Response = TypeVar("_Response")


class Calls(Services[grpc.aio.Channel]):
    async def call(
        self,
        method: grpc.aio.UnaryUnaryMultiCallable[_Request, _Response],
        request: _Request,
        *,
        timeout: float | None = CALL_TIMEOUT,
    ) -> _Response:
        """Calls a stub's unary method, and raises `CharmlineError` if it fails."""
        check_one_reply(method)
        await self._check_features(request)
        with typed_errors():
            return await method(request, timeout=timeout)

    def follow(
        self, method: grpc.aio.UnaryStreamMultiCallable[_Request, OperationEvent], request: _Request
    ) -> Operation[Any]:
        """Follows any operation, with a new `options.request_id` unless the request has one."""
        cursor = Cursor(self.operations.WatchOperation)
        cursor.start_with(method, request)
        return Operation(self, cursor, partial(self._check_features, request))

    def watch(self, id: str, after: int = 0) -> Operation[Any]:
        """Follows an operation that exists, from the event after the one numbered `after`."""
        cursor = Cursor(self.operations.WatchOperation)

        async def prepare() -> None:
            found = await self.call(self.operations.GetOperation, GetOperationRequest(id=id))
            cursor.resume(found.operation, after)

        return Operation(self, cursor, prepare)

    async def upload(self, what: StrPath | bytes) -> str:
        """Stores bytes, a file or a zip of a folder, if the server lacks it. Gives its SHA-256."""
        with closing(await asyncio.to_thread(Upload, what)) as upload:
            try:
                await self.call(
                    self.artifacts.GetArtifact, GetArtifactRequest(sha256=upload.sha256)
                )
            except CharmlineError as error:
                if error.reason != "ARTIFACT_NOT_FOUND":
                    raise
                with typed_errors():
                    await self.artifacts.UploadArtifact(
                        off_the_loop(upload.requests()), timeout=UPLOAD_TIMEOUT
                    )
            return upload.sha256

    async def source(self, what: StrPath, overlays: Iterable[StrPath] = ()) -> Source:
        """Names `ch:NAME`, `repo:NAME/PATH` or a URL, or uploads a local file or folder."""
        source = await asyncio.to_thread(describe, what, overlays)
        if source.WhichOneof("kind") is None:
            source.artifact = await self.upload(what)
        return source

    def _start(
        self, method: Any, request: Any, source: Source | StrPath | None = None
    ) -> Operation[Any]:
        cursor = Cursor(self.operations.WatchOperation)

        async def prepare() -> None:
            await self._check_features(request)
            await self._set_source(request, source)
            cursor.start_with(method, request)

        return self.follow(method, request) if source is None else Operation(self, cursor, prepare)

    async def _ask(
        self,
        method: grpc.aio.UnaryUnaryMultiCallable[_Request, _Response],
        request: _Request,
        timeout: float | None,
        source: Source | StrPath | None = None,
    ) -> _Response:
        await self._set_source(request, source)
        return await self.call(method, request, timeout=timeout)

    async def _list(
        self,
        method: grpc.aio.UnaryUnaryMultiCallable[Any, _Response],
        request: Any,
        timeout: float | None,
    ) -> _Response:
        """Joins every page, unless the request sets the size of one."""
        whole = await self.call(method, request, timeout=timeout)
        pages: Any = whole
        while pages.next_page_token and not request.page_size:
            request.page_token, pages.next_page_token = pages.next_page_token, ""
            pages.MergeFrom(await self.call(method, request, timeout=timeout))
        return whole

    async def _stream(
        self, method: Callable[..., Any], request: Message, timeout: float | None
    ) -> AsyncIterator[Any]:
        await self._check_features(request)
        call = method(request, timeout=timeout)
        try:
            with typed_errors():
                async for reply in call:
                    yield reply
        finally:
            call.cancel()

    async def _send(
        self, method: Any, head: UploadFileRequest, content: bytes | BinaryIO, timeout: float | None
    ) -> UploadFileResponse:
        parts = off_the_loop(await asyncio.to_thread(file_parts, head, content))
        with typed_errors():
            reply: UploadFileResponse = await method(parts, timeout=timeout)
        return reply

    def _receive(
        self, method: Any, request: Message, timeout: float | None
    ) -> AsyncIterator[bytes]:
        return (part.chunk async for part in self._stream(method, request, timeout))

    async def _set_source(self, request: Any, source: Source | StrPath | None) -> None:
        if source is not None:
            request.source.CopyFrom(
                source if isinstance(source, Source) else await self.source(source)
            )

    async def _check_features(self, request: object) -> None:
        if needed := set(later_fields(request)):
            try:
                features = (
                    await self.call(self.server.GetServerInfo, GetServerInfoRequest())
                ).features
            except CharmlineError as error:
                if error.code != grpc.StatusCode.UNIMPLEMENTED:
                    raise
                require(needed, ())
            else:
                require(needed, features)
