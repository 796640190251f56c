"""Native values to and from protobuf's well-known types."""

import math
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from google.protobuf.duration_pb2 import Duration
from google.protobuf.struct_pb2 import NULL_VALUE, ListValue, Struct, Value

Seconds = float | timedelta

# A Struct's numbers are doubles, which skip integers beyond this one.
_LARGEST_EXACT = 2**53


def to_struct(values: Mapping[str, object]) -> Struct:
    """Converts JSON-like data. An integer beyond 2**53 goes as text, so that no digit is lost."""
    return _to_struct(values, "")


def from_struct(struct: Struct) -> dict[str, Any]:
    """Converts to plain data, with whole numbers as `int`."""
    return {key: _from_value(value) for key, value in sorted(struct.fields.items())}


def to_duration(seconds: Seconds) -> Duration:
    """Converts a number of seconds or a `timedelta`."""
    duration = Duration()
    duration.FromTimedelta(seconds if isinstance(seconds, timedelta) else timedelta(0, seconds))
    return duration


def _to_struct(values: Mapping[str, object], prefix: str) -> Struct:
    for key in values:
        if not isinstance(key, str):
            raise TypeError(f"the key {prefix}{key!r} is not text; convert it with str()")
    return Struct(fields={key: _to_value(value, prefix + key) for key, value in values.items()})


def _to_value(value: object, path: str) -> Value:
    match value:
        case None:
            return Value(null_value=NULL_VALUE)
        case bool():
            return Value(bool_value=value)
        case str():
            return Value(string_value=value)
        case int() if abs(value) > _LARGEST_EXACT:
            return Value(string_value=str(value))
        case int() | float():
            if not math.isfinite(value):
                raise ValueError(f"{path} is {value}, which JSON cannot hold; give a finite number")
            return Value(number_value=value)
        case Mapping():
            return Value(struct_value=_to_struct(value, f"{path}."))
        case list() | tuple():
            items = [_to_value(item, f"{path}[{index}]") for index, item in enumerate(value)]
            return Value(list_value=ListValue(values=items))
        case _:
            raise TypeError(
                f"{path} is of type {type(value).__name__}; "
                "give text, a number, a boolean, None, a list or a mapping"
            )


def _from_value(value: Value) -> object:
    match value.WhichOneof("kind"):
        case "bool_value":
            return value.bool_value
        case "string_value":
            return value.string_value
        case "number_value":
            number = value.number_value
            return int(number) if number.is_integer() and abs(number) <= _LARGEST_EXACT else number
        case "struct_value":
            return from_struct(value.struct_value)
        case "list_value":
            return [_from_value(item) for item in value.list_value.values]
        case _:
            return None
