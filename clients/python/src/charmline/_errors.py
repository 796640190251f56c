"""The one error for refusals, failed operations and lost connections."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import grpc
from google.rpc.error_details_pb2 import BadRequest, ErrorInfo
from google.rpc.status_pb2 import Status

from charmline.v1.diagnosis_pb2 import Diagnosis


class CharmlineError(Exception):
    """A call or an operation failed.

    Attributes:
        message: The cause and the remedy, for people to read.
        code: The gRPC status code.
        reason: A stable word to branch on, such as `ACTION_FAILED`. Empty if the error is not
            the service's own, as when it cannot be reached.
        metadata: Facts for programs, such as `task_ids`.
        field: The request's field that is at fault, or empty.
        operation_id: Empty if no operation is known to have started.
        result: What a failed operation has to show, such as an action's tasks, or None.
        diagnosis: The evidence, if a wait for readiness failed or timed out, or None.
    """

    def __init__(
        self,
        message: str,
        code: grpc.StatusCode = grpc.StatusCode.UNKNOWN,
        reason: str = "",
        *,
        metadata: Mapping[str, str] | None = None,
        field: str = "",
        operation_id: str = "",
        result: Any = None,
        diagnosis: Diagnosis | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.reason = reason
        self.metadata = dict(metadata or {})
        self.field = field
        self.operation_id = operation_id or self.metadata.get("operation_id", "")
        self.result = result
        self.diagnosis = diagnosis

    def __str__(self) -> str:
        return f"{self.message} [{self.reason or self.code.name}]"

    @classmethod
    def from_rpc_error(cls, error: grpc.RpcError) -> CharmlineError:
        """Converts what a stub raised, in either form."""
        info, bad_request = ErrorInfo(), BadRequest()
        trailers: Any = error.trailing_metadata() or ()
        for key, value in trailers:
            if key == "grpc-status-details-bin":
                for detail in Status.FromString(value).details:
                    # Each leaves its target alone if the detail is of another type.
                    detail.Unpack(info)
                    detail.Unpack(bad_request)
        return cls(
            error.details() or "",
            error.code(),
            info.reason,
            metadata=info.metadata,
            field=next((violation.field for violation in bad_request.field_violations), ""),
        )


@contextmanager
def typed_errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        raise CharmlineError.from_rpc_error(error) from error
