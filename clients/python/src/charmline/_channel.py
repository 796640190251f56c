"""Gives the stubs' calls the token and a default deadline.

gRPC's call credentials work only over TLS, and its interceptors differ between the two forms.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import grpc

from charmline._token import Token, read_token

CALL_TIMEOUT = 120.0


class StubChannel:
    """As much of a channel as a generated stub uses."""

    def __init__(self, channel: grpc.Channel | grpc.aio.Channel, token: Token | None) -> None:
        def method(
            make: Callable[..., Any], timeout: float | None, streams: bool
        ) -> Callable[..., _Method]:
            return lambda *args, **options: _Method(make(*args, **options), token, timeout, streams)

        self.unary_unary = method(channel.unary_unary, CALL_TIMEOUT, streams=False)
        # Only its caller knows how long a stream should last.
        self.unary_stream = method(channel.unary_stream, None, streams=True)
        self.stream_unary = method(channel.stream_unary, None, streams=False)
        self.stream_stream = method(channel.stream_stream, None, streams=True)


def check_one_reply(method: object) -> None:
    """A stream that nobody reads is cancelled, so its call would do nothing and say nothing."""
    if isinstance(method, _Method) and method.streams:
        raise TypeError(
            "this RPC answers with a stream; use the client's method of its name, or follow()"
        )


class _Method:
    def __init__(
        self, method: Any, token: Token | None, timeout: float | None, streams: bool
    ) -> None:
        self._method, self._token, self._timeout, self.streams = method, token, timeout, streams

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
        bearer = [("authorization", f"Bearer {read_token(self._token)}")] if self._token else []
        metadata = (*bearer, *(metadata or ()))
        return method(request, timeout=timeout, metadata=metadata, **options)
