"""The asyncio client."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeVar

import grpc
from google.protobuf.message import Message

from charmline import _requests
from charmline._channel import CALL_TIMEOUT
from charmline._cursor import Cursor
from charmline._errors import CharmlineError, typed_errors
from charmline._services import Services
from charmline._settings import Pem, Settings
from charmline._sources import UPLOAD_TIMEOUT, StrPath, Upload, describe
from charmline._values import to_struct
from charmline.aio._operation import Operation
from charmline.v1.action_service_pb2 import RunActionRequest
from charmline.v1.artifact_service_pb2 import GetArtifactRequest
from charmline.v1.connector_service_pb2 import (
    InstallRequest,
    RollbackRequest,
    UninstallRequest,
    UpgradeRequest,
)
from charmline.v1.instance_pb2 import RevisionResult, UninstallResult
from charmline.v1.operation_pb2 import OperationEvent
from charmline.v1.operation_service_pb2 import GetOperationRequest
from charmline.v1.source_pb2 import Source
from charmline.v1.task_pb2 import RunActionResult

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Request = TypeVar("_Request", bound=Message)
_Response = TypeVar("_Response")


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    tls: bool = False,
    ca_certificate: Pem | None = None,
    certificate: Pem | None = None,
    key: Pem | None = None,
    server_name: str | None = None,
) -> Client:
    """Makes a client for `HOST:PORT` or `unix:PATH`. The first call opens the connection.

    Call it in the event loop that will use it. The options are those of `charmline.connect`.
    """
    settings = Settings.resolve(address, token, tls, ca_certificate, certificate, key, server_name)
    if settings.credentials is None:
        channel = grpc.aio.insecure_channel(settings.address, settings.options)
    else:
        channel = grpc.aio.secure_channel(settings.address, settings.credentials, settings.options)
    return Client(channel, settings.token)


class Client(Services[grpc.aio.Channel]):
    """A connection to a server, with each service's stub as an attribute."""

    async def __aenter__(self) -> Client:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Hangs up. Operations go on."""
        await self._channel.close()

    async def call(
        self,
        method: grpc.aio.UnaryUnaryMultiCallable[_Request, _Response],
        request: _Request,
        *,
        timeout: float | None = CALL_TIMEOUT,
    ) -> _Response:
        """Calls a stub's unary method, and raises `CharmlineError` if it fails."""
        with typed_errors():
            return await method(request, timeout=timeout)

    def follow(
        self, method: grpc.aio.UnaryStreamMultiCallable[_Request, OperationEvent], request: _Request
    ) -> Operation[Any]:
        """Follows any operation, with a new `options.request_id` unless the request has one."""
        cursor = Cursor(self.operations.WatchOperation)
        cursor.start_with(method, request)
        return Operation(self, cursor)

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
                        upload.async_requests(), timeout=UPLOAD_TIMEOUT
                    )
            return upload.sha256

    async def source(self, what: StrPath, overlays: Iterable[StrPath] = ()) -> Source:
        """Names `ch:NAME`, `repo:NAME/PATH` or a URL, or uploads a local file or folder."""
        source = await asyncio.to_thread(describe, what, overlays)
        if source.WhichOneof("kind") is None:
            source.artifact = await self.upload(what)
        return source

    def install(
        self, name: str, source: Source | StrPath, **fields: Unpack[_requests.InstallFields]
    ) -> Operation[RevisionResult]:
        """Deploys a bundle or a charm as a new instance."""
        request = _requests.build(InstallRequest, name=name, **fields)
        return self._deploy(self.connector.Install, request, source)

    def upgrade(
        self,
        name: str,
        source: Source | StrPath | None = None,
        **fields: Unpack[_requests.UpgradeFields],
    ) -> Operation[RevisionResult]:
        """Brings an instance to a source. With none, `config` and `scale` apply to its own."""
        request = _requests.build(UpgradeRequest, name=name, **fields)
        if source is None:
            return self.follow(self.connector.Upgrade, request)
        return self._deploy(self.connector.Upgrade, request, source)

    def rollback(
        self, name: str, revision: int = 0, **fields: Unpack[_requests.RollbackFields]
    ) -> Operation[RevisionResult]:
        """Brings an instance back to a revision, by default the one before."""
        request = _requests.build(RollbackRequest, name=name, revision=revision, **fields)
        return self.follow(self.connector.Rollback, request)

    def uninstall(
        self, name: str, **fields: Unpack[_requests.UninstallFields]
    ) -> Operation[UninstallResult]:
        """Destroys an instance and its model."""
        request = _requests.build(UninstallRequest, name=name, **fields)
        return self.follow(self.connector.Uninstall, request)

    def run_action(
        self,
        model: str,
        application: str,
        action: str,
        parameters: Mapping[str, object] | None = None,
        **fields: Unpack[_requests.RunActionFields],
    ) -> Operation[RunActionResult]:
        """Runs an action at most once, on the leader unless `units` are given."""
        request = _requests.build(
            RunActionRequest,
            model=model,
            application=application,
            action=action,
            parameters=to_struct(parameters or {}),
            **fields,
        )
        return self.follow(self.actions.RunAction, request)

    def _deploy(
        self,
        method: grpc.aio.UnaryStreamMultiCallable[Any, OperationEvent],
        request: InstallRequest | UpgradeRequest,
        source: Source | StrPath,
    ) -> Operation[RevisionResult]:
        cursor = Cursor(self.operations.WatchOperation)

        async def prepare() -> None:
            resolved = source if isinstance(source, Source) else await self.source(source)
            request.source.CopyFrom(resolved)
            cursor.start_with(method, request)

        return Operation(self, cursor, prepare)
