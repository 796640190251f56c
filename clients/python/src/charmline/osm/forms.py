"""Lets one method take the positional arguments of two OSM releases."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, TypeVar

R = TypeVar("R")
Method = Callable[..., Coroutine[Any, Any, R]]


def older_form(
    parameters: str, when: Callable[[tuple[Any, ...]], bool]
) -> Callable[[Method[R]], Method[R]]:
    """Passes positional arguments by these names instead, if `when` recognises them."""
    names = parameters.split()

    def decorate(method: Method[R]) -> Method[R]:
        @wraps(method)
        async def either_form(self: object, *args: Any, **kwargs: Any) -> R:
            if len(args) <= len(names) and when(args):
                return await method(self, **dict(zip(names, args, strict=False)), **kwargs)
            return await method(self, *args, **kwargs)

        return either_form

    return decorate


def argument_is(index: int, kind: type) -> Callable[[tuple[Any, ...]], bool]:
    return lambda args: len(args) > index and isinstance(args[index], kind)
