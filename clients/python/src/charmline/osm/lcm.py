"""What LCM hands to a connector."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Protocol

Record = dict[str, Any]

DbDict = Mapping[str, Any]
"""Where progress goes: a `collection`, a `filter`, and a `path` within the record."""

Callback = Callable[..., object]
"""An `on_update_db`: a function or a coroutine function."""


class Database(Protocol):
    """The part of `osm_common.dbbase.DbBase` that the connectors use."""

    def get_one(self, table: str, q_filter: Record, fail_on_empty: bool = ...) -> Any: ...

    def set_one(
        self, table: str, q_filter: Record, update_dict: Record, fail_on_empty: bool = ...
    ) -> object: ...

    def encrypt_decrypt_fields(
        self, item: Any, action: str, fields: list[str], *, schema_version: Any, salt: Any
    ) -> object: ...


class FileSystem(Protocol):
    """The part of `osm_common.fsbase.FsBase` that the connectors use."""

    @property
    def path(self) -> str: ...


async def notify(callback: Callback, *args: object, **kwargs: object) -> None:
    answer = callback(*args, **kwargs)
    if inspect.isawaitable(answer):
        await answer


def deployed(nsr: Record | None, kind: str) -> list[Record]:
    """A network service's `VCA` or `K8s` entries. One that LCM has cleared is empty."""
    entries = (nsr or {}).get("_admin", {}).get("deployed", {}).get(kind) or []
    return [entry or {} for entry in entries]
