"""Gives the stubs' calls the token and a default deadline.

gRPC's call credentials work only over TLS, and its interceptors differ between the two forms.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import grpc

CALL_TIMEOUT = 120.0

_Metadata = tuple[tuple[str, str | bytes], ...]


class StubChannel:
    """As much of a channel as a generated stub uses."""

    def __init__(self, channel: grpc.Channel | grpc.aio.Channel, token: str | None) -> None:
        metadata = (("authorization", f"Bearer {token}"),) if token else ()

        def method(make: Callable[..., Any], timeout: float | None) -> Callable[..., _Method]:
            return lambda *args, **options: _Method(make(*args, **options), metadata, timeout)

        self.unary_unary = method(channel.unary_unary, CALL_TIMEOUT)
        # Only its caller knows how long a stream should last.
        self.unary_stream = method(channel.unary_stream, None)
        self.stream_unary = method(channel.stream_unary, None)
        self.stream_stream = method(channel.stream_stream, None)


class _Method:
    def __init__(self, method: Any, metadata: _Metadata, timeout: float | None) -> None:
        self._method, self._metadata, self._timeout = method, metadata, timeout

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._invoke(self._method, *args, **options)

    def __getattr__(self, name: str) -> Any:
        """The other ways to call a method: `future` and `with_call`."""
        return partial(self._invoke, getattr(self._method, name))

    def _invoke(
        self,
        method: Callable[..., Any],
        request: object,
        timeout: float | None = None,
        metadata: Iterable[tuple[str, str | bytes]] | None = None,
        **options: Any,
    ) -> Any:
        timeout = self._timeout if timeout is None else timeout
        metadata = (*self._metadata, *(metadata or ()))
        return method(request, timeout=timeout, metadata=metadata, **options)
