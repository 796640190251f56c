"""Turns failures into the exceptions that LCM expects of each connector."""

from collections.abc import Iterator
from contextlib import contextmanager

from grpc import StatusCode

from charmline import CharmlineError
from charmline.osm.exceptions import (
    K8sException,
    N2VCApplicationExists,
    N2VCBadArgumentsException,
    N2VCConnectionException,
    N2VCException,
    N2VCExecutionException,
    N2VCNotFound,
    N2VCTimeoutException,
)

# An unknown controller is here because LCM reads N2VCNotFound as "already deleted".
_NO_CONNECTION = {"CONTROLLER_NOT_FOUND", "CONTROLLER_LOGIN_FAILED", "HOST_LOGIN_FAILED"}


class BadArgument(ValueError):
    """An argument of the caller's that the adapter itself finds fault with."""

    def __init__(self, argument: str, problem: str) -> None:
        super().__init__(f"{argument}: {problem}")
        self.argument = argument


@contextmanager
def tolerating(*reasons: str) -> Iterator[None]:
    """Leaves the block quietly if the server gives one of these reasons."""
    try:
        yield
    except CharmlineError as error:
        if error.reason not in reasons:
            raise


@contextmanager
def as_k8s_exception() -> Iterator[None]:
    try:
        yield
    except CharmlineError as error:
        raise K8sException(error.message) from error
    except (ValueError, TypeError, OSError) as error:
        raise K8sException(str(error)) from error


@contextmanager
def as_n2vc_exception(primitive: str | None = None) -> Iterator[None]:
    try:
        yield
    except CharmlineError as error:
        raise _n2vc_exception(error, primitive) from error
    except BadArgument as error:
        raise N2VCBadArgumentsException(str(error), [error.argument]) from error
    except (ValueError, TypeError, OSError) as error:
        raise N2VCException(str(error)) from error


def _n2vc_exception(error: CharmlineError, primitive: str | None) -> N2VCException:
    message = error.message
    if error.code == StatusCode.UNAVAILABLE or error.reason in _NO_CONNECTION:
        return N2VCConnectionException(message)
    if error.code == StatusCode.DEADLINE_EXCEEDED:
        limit = "progress" if error.reason == "NO_PROGRESS" else "total"
        return N2VCTimeoutException(message, limit)
    if error.code == StatusCode.NOT_FOUND:
        return N2VCNotFound(message)
    if error.code == StatusCode.INVALID_ARGUMENT:
        return N2VCBadArgumentsException(message, [error.field] if error.field else [])
    if error.reason == "APPLICATION_EXISTS":
        return N2VCApplicationExists(message)
    if primitive:
        return N2VCExecutionException(message, primitive)
    return N2VCException(message)
