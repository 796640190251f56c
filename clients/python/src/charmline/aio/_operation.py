"""An operation, followed with asyncio."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import grpc

from charmline._cursor import PAUSE, Cursor
from charmline.v1.operation_pb2 import OperationEvent
from charmline.v1.operation_service_pb2 import CancelOperationRequest

if TYPE_CHECKING:
    from charmline.aio._calls import Calls

_Result = TypeVar("_Result", covariant=True)


class Operation(Generic[_Result]):
    """An operation, and an asynchronous iterator of its events.

    Like a coroutine, it does nothing until it is iterated or one of its methods is awaited.

    Each event comes once, in order, whatever happens to the connection. The last holds the
    outcome, and `result` raises if that is a failure. One task may read while others cancel.
    Cancelling the task that reads only hangs up.
    """

    def __init__(
        self, client: Calls, cursor: Cursor, prepare: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        self._client, self._cursor, self._prepare = client, cursor, prepare
        self._stream: Any = None
        self._first: OperationEvent | None = None
        self._starting = asyncio.Lock()

    @property
    def id(self) -> str:
        """Empty until the operation has started."""
        return self._cursor.id

    def __aiter__(self) -> Operation[_Result]:
        return self

    async def __anext__(self) -> OperationEvent:
        await self.start()
        event, self._first = self._first or await self._read(), None
        if event is None:
            raise StopAsyncIteration
        return event

    async def start(self) -> Operation[_Result]:
        """Waits until the server has accepted the operation, and consumes no event."""
        async with self._starting:
            if self._prepare is not None:
                await self._prepare()
                self._prepare = None
            if not self.id:
                self._first = await self._read()
        return self

    async def result(self) -> _Result:
        """Skips the remaining events, and returns the result or raises `CharmlineError`."""
        async for _ in self:
            pass
        return cast(_Result, self._cursor.result())

    async def cancel(self) -> None:
        """Asks the server to stop the operation. `result` tells how it ended."""
        await self.start()
        request = CancelOperationRequest(id=self.id)
        await self._client.call(self._client.operations.CancelOperation, request)

    def close(self) -> None:
        """Hangs up. The operation goes on, and reading more attaches again."""
        if self._stream is not None:
            self._stream.cancel()
            self._stream = None

    async def _read(self) -> OperationEvent | None:
        while self._cursor.has_more():
            if self._stream is None:
                self._stream = self._cursor.open()
            status = None
            try:
                while isinstance(event := await self._stream.read(), OperationEvent):
                    if self._cursor.advance(event):
                        return event
            except grpc.RpcError as error:
                status = error
            except asyncio.CancelledError:
                self.close()
                raise
            self.close()
            self._cursor.interrupt(status)
            await asyncio.sleep(PAUSE)
        self.close()
        return None
