"""An operation, followed by blocking."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import grpc

from charmline._cursor import PAUSE, Cursor
from charmline.v1.operation_pb2 import OperationEvent
from charmline.v1.operation_service_pb2 import CancelOperationRequest

if TYPE_CHECKING:
    from charmline._calls import Calls

_Result = TypeVar("_Result", covariant=True)


class Operation(Generic[_Result]):
    """An operation that the server has accepted, and an iterator of its events.

    Each event comes once, in order, whatever happens to the connection. The last holds the
    outcome, and `result` raises if that is a failure. One thread may read while others cancel.
    """

    def __init__(self, client: Calls, cursor: Cursor) -> None:
        self._client, self._cursor = client, cursor
        self._stream: Any = None
        self._first = None if cursor.id else self._read()

    @property
    def id(self) -> str:
        return self._cursor.id

    def __iter__(self) -> Operation[_Result]:
        return self

    def __next__(self) -> OperationEvent:
        event, self._first = self._first or self._read(), None
        if event is None:
            raise StopIteration
        return event

    def result(self) -> _Result:
        """Skips the remaining events, and returns the result or raises `CharmlineError`."""
        for _ in self:
            pass
        return cast(_Result, self._cursor.result())

    def cancel(self) -> None:
        """Asks the server to stop the operation. `result` tells how it ended."""
        request = CancelOperationRequest(id=self.id)
        self._client.call(self._client.operations.CancelOperation, request)

    def close(self) -> None:
        """Hangs up. The operation goes on, and reading more attaches again."""
        if self._stream is not None:
            self._stream.cancel()
            self._stream = None

    def _read(self) -> OperationEvent | None:
        while self._cursor.has_more():
            if self._stream is None:
                self._stream = self._cursor.open()
            status = None
            try:
                for event in self._stream:
                    if self._cursor.advance(event):
                        return cast(OperationEvent, event)
            except grpc.RpcError as error:
                status = error
            self.close()
            self._cursor.interrupt(status)
            time.sleep(PAUSE)
        self.close()
        return None
