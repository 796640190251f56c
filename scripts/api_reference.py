"""Turns a JSON FileDescriptorSet on standard input into the API reference, in Markdown."""

import json
import sys
from collections.abc import Iterator
from typing import Any

Descriptor = dict[str, Any]
Comments = dict[tuple[int, ...], str]

PACKAGE = ".charmline.v1."
# Field numbers in descriptor.proto, of which a comment's path is made.
MESSAGES, ENUMS, SERVICES, MEMBERS = 4, 5, 6, 2

OPENING = """\
# API reference

The package `charmline.v1`. `scripts/generate` writes this page from the comments in
[`proto/`](../../proto/charmline/v1). [Operations](operations.md) explains the streams, and
[errors](errors.md) the reasons.
"""


def link(name: str) -> str:
    if not name.startswith(PACKAGE):
        return f"`{name.removeprefix('.google.protobuf.')}`"
    short = name.removeprefix(PACKAGE)
    return f"[{short}](#{short.lower()})"


def cell(comment: str) -> str:
    return " ".join(comment.split()).replace("|", "\\|")


def type_of(field: Descriptor, message: Descriptor) -> str:
    name = field.get("typeName", "")
    for nested in message.get("nestedType", []):
        if name.endswith(f".{message['name']}.{nested['name']}"):
            return f"map of {type_of(nested['field'][1], nested)}"
    kind = link(name) if name else f"`{field['type'].removeprefix('TYPE_').lower()}`"
    if field["label"] == "LABEL_REPEATED":
        return f"list of {kind}"
    if field.get("proto3Optional"):
        return f"optional {kind}"
    if "oneofIndex" in field:
        return f"{kind}, one of `{message['oneofDecl'][field['oneofIndex']]['name']}`"
    return kind


def service(it: Descriptor, path: tuple[int, ...], comments: Comments) -> Iterator[str]:
    for index, method in enumerate(it["method"]):
        takes = "a stream of " if method.get("clientStreaming") else ""
        gives = "a stream of " if method.get("serverStreaming") else ""
        yield f"#### {method['name']}\n"
        yield f"Takes {takes}{link(method['inputType'])}, and gives {gives}{link(method['outputType'])}.\n"
        yield comments[(*path, MEMBERS, index)] + "\n"


def message(it: Descriptor, path: tuple[int, ...], comments: Comments) -> Iterator[str]:
    if "field" in it:
        yield "| Field | Type | Meaning |\n|---|---|---|"
        for index, field in enumerate(it["field"]):
            meaning = cell(comments[(*path, MEMBERS, index)])
            yield f"| `{field['name']}` | {type_of(field, it)} | {meaning} |"
        yield ""


def enum(it: Descriptor, path: tuple[int, ...], comments: Comments) -> Iterator[str]:
    yield "| Value | Meaning |\n|---|---|"
    for index, value in enumerate(it["value"]):
        yield f"| `{value['name']}` | {cell(comments[(*path, MEMBERS, index)])} |"
    yield ""


def comments_in(file: Descriptor) -> Comments:
    return {
        tuple(place["path"]): "\n".join(
            line.removeprefix(" ") for line in place["leadingComments"].splitlines()
        )
        for place in file["sourceCodeInfo"]["location"]
        if "leadingComments" in place
    }


def page(files: list[Descriptor]) -> Iterator[str]:
    yield OPENING
    names = sorted(it["name"] for file in files for it in file.get("service", []))
    yield ", ".join(link(PACKAGE + name) for name in names) + "\n"
    for title, key, number, describe in [
        ("Services", "service", SERVICES, service),
        ("Messages", "messageType", MESSAGES, message),
        ("Enums", "enumType", ENUMS, enum),
    ]:
        yield f"## {title}\n"
        entries = {}
        for file in files:
            comments = comments_in(file)
            for index, it in enumerate(file.get(key, [])):
                path = (number, index)
                entries[it["name"]] = [
                    comments[path] + "\n",
                    *describe(it, path, comments),
                ]
        for name, lines in sorted(entries.items()):
            yield f"### {name}\n"
            yield from lines


if __name__ == "__main__":
    print("\n".join(page(json.load(sys.stdin)["file"])).rstrip())
