"""The rules for following an operation. It does no waiting, so both forms share it."""

from __future__ import annotations

import copy
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from google.protobuf.message import Message
from grpc import RpcError, StatusCode

from charmline._errors import CharmlineError
from charmline.v1.operation_pb2 import Operation, OperationEvent, OperationOptions, Outcome
from charmline.v1.operation_service_pb2 import WatchOperationRequest

# The least time for which to keep trying without the server. Before its deadline, an operation is
# never given up.
PATIENCE = 10.0
PAUSE = 0.25
# How long a request is sent again once the server has said that it may have been admitted.
DOUBT_TIME = 60
# The deadline of one stream. An operation that outlasts it is attached to again.
STREAM_TIMEOUT = 600.0

_CODES = {code.value[0]: code for code in StatusCode}
_BROKEN_STREAM = {
    StatusCode.UNAVAILABLE,
    StatusCode.UNKNOWN,
    StatusCode.INTERNAL,
    StatusCode.CANCELLED,
    StatusCode.DEADLINE_EXCEEDED,
}


class Cursor:
    """How far an operation has been followed."""

    def __init__(self, watch: Callable[..., Any]) -> None:
        self.id = ""
        self._watch = watch
        self._start: Callable[..., Any] | None = None
        self._detach = False
        self._sequence = 0
        self._deadline = 0
        self._in_doubt = ""
        self._cut_at: float | None = None
        self._outcome: Outcome | None = None
        self._failure: CharmlineError | None = None

    def start_with(self, method: Callable[..., Any], request: Message) -> None:
        """Follows the operation that the request will start."""
        request = copy.deepcopy(request)
        options = getattr(request, "options", None)
        if not isinstance(options, OperationOptions):
            raise TypeError(
                f"{type(request).__name__} starts no operation; use watch() or the stub itself"
            )
        options.request_id = options.request_id or str(uuid.uuid4())
        self._start, self._detach = partial(method, request), options.detach

    def resume(self, operation: Operation, after: int) -> None:
        """Follows an operation that exists, from the event that follows `after`."""
        self.id, self._sequence, self._deadline = operation.id, after, operation.deadline.seconds
        if operation.HasField("outcome") and after == operation.last_sequence:
            self._outcome = operation.outcome

    def has_more(self) -> bool:
        """Whether events are still to come. Raises if the operation was refused or given up."""
        if self._failure is not None:
            raise self._failure
        return self._outcome is None and not (self._detach and self.id)

    def open(self) -> Any:
        """Makes the call that gives the next events."""
        if self._start and not self.id:
            return self._start(timeout=STREAM_TIMEOUT)
        request = WatchOperationRequest(id=self.id, after_sequence=self._sequence)
        return self._watch(request, timeout=STREAM_TIMEOUT)

    def advance(self, event: OperationEvent) -> bool:
        """Takes note of an event, and tells whether the caller should see it."""
        self._cut_at = None
        if event.HasField("heartbeat"):
            return False
        self.id, self._sequence = event.operation_id, event.sequence
        if event.HasField("started"):
            self._deadline = event.started.deadline.seconds
        elif event.HasField("outcome"):
            self._outcome = event.outcome
        return True

    def interrupt(self, status: RpcError | None) -> None:
        """Takes note of a stream that ended with no outcome. Raises unless another may do."""
        cause = "the stream ended early"
        if status is not None:
            error = CharmlineError.from_rpc_error(status)
            if not self._is_cut(error):
                error.operation_id = error.operation_id or self.id
                self._failure = error
                raise error from status
            cause = error.message
            if error.reason == "ADMISSION_UNKNOWN":
                self._in_doubt = error.operation_id
                self._deadline = self._deadline or int(time.time()) + DOUBT_TIME
        if self._cut_at is None:
            self._cut_at = time.monotonic()
        if time.monotonic() - self._cut_at > PATIENCE and time.time() > self._deadline:
            known = self.id or self._in_doubt
            remedy = (
                f"see how it ended with watch({known!r})"
                if known
                else "see whether the operation started with ListOperations"
            )
            self._failure = CharmlineError(
                f"lost the server ({cause}); {remedy}", StatusCode.UNAVAILABLE, operation_id=known
            )
            raise self._failure from status

    def result(self) -> Any:
        """The typed result, once there are no more events."""
        if self._outcome is None:
            raise CharmlineError(
                f"the request set `detach`; get the result from watch({self.id!r})",
                StatusCode.FAILED_PRECONDITION,
                operation_id=self.id,
            )
        kind = self._outcome.WhichOneof("result")
        result = getattr(self._outcome, kind) if kind else None
        if not self._outcome.HasField("error"):
            return result
        error = self._outcome.error
        raise CharmlineError(
            error.message,
            _CODES.get(error.code, StatusCode.UNKNOWN),
            error.reason,
            metadata=error.metadata,
            operation_id=self.id,
            result=result,
            diagnosis=error.diagnosis if error.HasField("diagnosis") else None,
        )

    def _is_cut(self, error: CharmlineError) -> bool:
        """The service gives a reason with each status of its own."""
        if not error.reason:
            return error.code in _BROKEN_STREAM
        if error.reason in ("SHUTTING_DOWN", "ADMISSION_UNKNOWN"):
            return True
        # After a cut, a server without its store cannot tell whether the first try was admitted.
        if error.reason == "STORE_UNAVAILABLE" and self._cut_at is not None:
            return True
        return bool(self.id) and error.code == StatusCode.UNAVAILABLE
