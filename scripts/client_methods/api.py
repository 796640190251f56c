"""The services as the clients present them, read from the protos and `clients/signatures.txt`."""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

Descriptor = dict[str, Any]

SIGNATURES = Path(__file__).parents[2] / "clients" / "signatures.txt"
FEATURES = Path(__file__).parents[2] / "proto" / "features.txt"
# Each client has its own `upload` and `watch` for these, which do more than call them.
WRAPPED = {"UploadArtifact", "WatchOperation"}
# Field numbers in descriptor.proto, of which a comment's path is made.
MESSAGES, SERVICES, MEMBERS = 4, 6, 2


class Kind(Enum):
    OPERATION = auto()
    UNARY = auto()
    PAGED = auto()
    STREAM = auto()
    UPLOAD = auto()
    DOWNLOAD = auto()


@dataclass(frozen=True)
class Type:
    name: str
    # The proto file that declares it, without folder or suffix. Empty for scalars and Google's types.
    file: str = ""
    is_enum: bool = False


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    comment: str
    is_list: bool
    is_map: bool
    # The `oneof` that it is in, if any.
    choice: str
    may_be_left_out: bool = True


@dataclass(frozen=True)
class Rpc:
    name: str
    comment: str
    kind: Kind
    request: Type
    # An operation's result, or else the reply.
    result: Type
    # An operation's field in `Outcome`, or the list in a page.
    result_field: str
    positional: list[Field]
    options: list[Field]

    def has(self, name: str) -> bool:
        return any(field.name == name for field in self.options)


@dataclass(frozen=True)
class Service:
    name: str
    file: str
    rpcs: list[Rpc]

    @property
    def accessor(self) -> str:
        """A service of many things is named in the plural, as in `client.actions`."""
        noun = snake(self.name.removesuffix("Service"))
        return (
            noun
            if noun in ("connector", "readiness", "server", "storage")
            else re.sub("y$", "ie", noun) + "s"
        )


@dataclass(frozen=True)
class Api:
    services: list[Service]
    # Each message's fields, by name.
    fields: dict[str, dict[str, Field]]
    # The request fields that the first release lacks, as in `WaitOptions.fail_on`.
    later_fields: list[str]


def snake(name: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower()


def pascal(name: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in name.split("_"))


def camel(name: str) -> str:
    return name[0].lower() + pascal(name)[1:]


def read_api(descriptors: Descriptor) -> Api:
    protos = _Protos(descriptors["file"])
    services = [
        Service(
            it["name"], Path(file["name"]).stem, protos.rpcs(it, index, _comments(file))
        )
        for file in descriptors["file"]
        for index, it in enumerate(file.get("service", []))
    ]
    later_fields = re.findall(r"^\w+\.\w+$", FEATURES.read_text(), re.MULTILINE)
    return Api(
        sorted(services, key=lambda service: service.name), protos.fields, later_fields
    )


def _comments(file: Descriptor) -> dict[tuple[int, ...], str]:
    """Each comment on one line, without the list of errors that an RPC's ends with."""
    places = file["sourceCodeInfo"]["location"]
    prose = (place.get("leadingComments", "").partition("\n * ")[0] for place in places)
    return {
        tuple(place.get("path", [])): " ".join(text.split())
        for place, text in zip(places, prose, strict=True)
    }


class _Protos:
    def __init__(self, files: list[Descriptor]) -> None:
        self._signatures = dict(
            re.findall(r"^(\w+)\((.*)\)$", SIGNATURES.read_text(), re.MULTILINE)
        )
        self._types = {
            f".charmline.v1.{it['name']}": Type(
                it["name"], Path(file["name"]).stem, group == "enumType"
            )
            for file in files
            for group in ("messageType", "enumType")
            for it in file.get(group, [])
        }
        self.fields: dict[str, dict[str, Field]] = {}
        for file in files:
            comments = _comments(file)
            for index, message in enumerate(file.get("messageType", [])):
                self.fields[message["name"]] = {
                    it["name"]: self._field(
                        it, message, comments[MESSAGES, index, MEMBERS, number]
                    )
                    for number, it in enumerate(message.get("field", []))
                }

    def rpcs(
        self, service: Descriptor, index: int, comments: dict[tuple[int, ...], str]
    ) -> list[Rpc]:
        methods = enumerate(service["method"])
        return [
            self._rpc(it, comments[SERVICES, index, MEMBERS, n])
            for n, it in methods
            if it["name"] not in WRAPPED
        ]

    def _field(self, field: Descriptor, message: Descriptor, comment: str) -> Field:
        entries = {
            f".charmline.v1.{message['name']}.{it['name']}": it
            for it in message.get("nestedType", [])
        }
        entry = entries.get(field.get("typeName", ""))
        value = entry["field"][1] if entry else field
        name = value.get("typeName") or value["type"].removeprefix("TYPE_").lower()
        kind = self._types.get(name) or Type(name.removeprefix(".google.protobuf."))
        is_chosen = "oneofIndex" in field and not field.get("proto3Optional")
        choice = message["oneofDecl"][field["oneofIndex"]]["name"] if is_chosen else ""
        is_list = field["label"] == "LABEL_REPEATED" and not entry
        return Field(field["name"], kind, comment, is_list, bool(entry), choice)

    def _rpc(self, method: Descriptor, comment: str) -> Rpc:
        name, request, result = (
            method["name"],
            self._types[method["inputType"]],
            self._types[method["outputType"]],
        )
        if name not in self._signatures:
            raise SystemExit(
                f"{name} has no signature; add a line for it to {SIGNATURES}"
            )
        fields, reply = dict(self.fields[request.name]), self.fields[result.name]
        positional = [
            replace(
                fields.pop(word.removesuffix("?")), may_be_left_out=word.endswith("?")
            )
            for word in re.findall(r"[\w?]+", self._signatures[name])
        ]
        kind, result_field = Kind.UNARY, ""
        if result.name == "OperationEvent":
            kind, result_field = (
                Kind.OPERATION,
                "wait" if name == "WaitForCluster" else snake(name),
            )
            result = self.fields["Outcome"][result_field].type
            del fields["options"]
        elif method.get("clientStreaming"):
            kind = Kind.UPLOAD
            del fields["size"], fields["chunk"]
        elif method.get("serverStreaming"):
            kind = Kind.DOWNLOAD if "chunk" in reply else Kind.STREAM
        elif "next_page_token" in reply:
            kind, [result_field] = (
                Kind.PAGED,
                [it.name for it in reply.values() if it.is_list],
            )
        return Rpc(
            name,
            comment,
            kind,
            request,
            result,
            result_field,
            positional,
            list(fields.values()),
        )
