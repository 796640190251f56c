"""Finds what a request has that an older server would ignore without a word."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import grpc
from google.protobuf.message import Message

from charmline._errors import CharmlineError
from charmline._later_fields import LATER_FIELDS


def later_fields(value: object) -> Iterator[str]:
    if isinstance(value, Message):
        for field, inner in value.ListFields():
            if (name := f"{value.DESCRIPTOR.name}.{field.name}") in LATER_FIELDS:
                yield name
            if field.message_type and field.message_type.full_name.startswith("charmline."):
                yield from later_fields(inner)
    elif isinstance(value, Mapping | Sequence) and not isinstance(value, str | bytes):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from later_fields(item)


def require(needed: Collection[str], features: Collection[str]) -> None:
    if lacking := sorted(set(needed) - set(features)):
        raise CharmlineError(
            f"the server is too old to know {lacking[0]}, and would ignore it; "
            "upgrade it, or leave that out",
            grpc.StatusCode.FAILED_PRECONDITION,
            "SERVER_TOO_OLD",
        )
