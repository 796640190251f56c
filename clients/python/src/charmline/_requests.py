"""Builds requests from native values."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, TypeVar

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from charmline._values import to_duration, to_struct

_Request = TypeVar("_Request", bound=Message)

_OPERATION_OPTIONS = ("request_id", "timeout", "progress_timeout", "detach")


def build(kind: type[_Request], /, **given: Any) -> _Request:
    """Moves the shorthands to where the request has them. A field that is None is left out."""
    fields = {name: value for name, value in given.items() if value is not None}
    declared = kind.DESCRIPTOR.fields_by_name
    if "options" in declared:
        fields["options"] = {name: fields.pop(name, None) for name in _OPERATION_OPTIONS}
    if "parameters" in declared and _is_map(declared["parameters"]):
        config, scale = fields.pop("config", {}), fields.pop("scale", {})
        fields["parameters"] = dict(fields.get("parameters", {})) | {
            name: {"config": config.get(name, {}), "scale": scale.get(name)}
            for name in {*config, *scale}
        }
    settle = fields.pop("settle", None)
    request: Any = _to_message(kind.DESCRIPTOR, fields)
    if settle is not None:
        request.wait.settle.CopyFrom(to_duration(settle))
    assert isinstance(request, kind)
    return request


def _to_message(kind: Any, value: Any) -> Any:
    if isinstance(value, Message):
        return value
    match kind.name, value:
        case "Struct", Mapping():
            return to_struct(value)
        case "Duration", int() | float() | timedelta():
            return to_duration(value)
        case "Timestamp", datetime():
            moment = Timestamp()
            # A time with no zone is local, as everywhere in Python.
            moment.FromDatetime(value.astimezone())
            return moment
        case "SecretContent", Mapping():
            binary = {key: it for key, it in value.items() if isinstance(it, bytes)}
            text = {key: it for key, it in value.items() if key not in binary}
            return kind._concrete_class(text=text, binary=binary)
        case _, Mapping():
            given = {
                name: _to_field(kind, name, it) for name, it in value.items() if it is not None
            }
            return kind._concrete_class(**given)
    raise TypeError(f"a {type(value).__name__} cannot be sent as a {kind.name}")


def _to_field(message: Descriptor, name: str, value: Any) -> Any:
    field: Any = message.fields_by_name.get(name)
    if field is None:
        raise TypeError(f"{message.name} has no {name}; it has {', '.join(message.fields_by_name)}")
    if _is_map(field):
        return {key: _to_field(field.message_type, "value", it) for key, it in value.items()}
    if not _is_list(field):
        return _to_message(field.message_type, value) if field.message_type else value
    if isinstance(value, str):
        raise TypeError(f"{name} is one name; give a list of names")
    return [_to_message(field.message_type, it) if field.message_type else it for it in value]


def _is_map(field: Any) -> bool:
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def _is_list(field: Any) -> bool:
    # Protobuf 7 has only the first of these, and protobuf 4 only the second.
    return bool(field.is_repeated if hasattr(field, "is_repeated") else field.label == 3)
