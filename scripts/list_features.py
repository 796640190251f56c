"""Prints proto/features.txt with what the protos have gained since the last release.

Usage: list_features.py FEATURES RELEASED CURRENT, the last two being JSON FileDescriptorSets.
"""

import json
import sys
from pathlib import Path
from typing import Any

Descriptor = dict[str, Any]

HEADING = "# The RPCs and request fields that the first release lacks. `scripts/generate` adds to it."


def rpcs(files: list[Descriptor]) -> list[Descriptor]:
    return [
        rpc
        for file in files
        for service in file.get("service", [])
        for rpc in service["method"]
    ]


def request_fields(files: list[Descriptor]) -> dict[str, set[str]]:
    """The fields of each message that a request can hold."""
    messages = {
        f".charmline.v1.{it['name']}": it
        for file in files
        for it in file.get("messageType", [])
    }
    found: dict[str, set[str]] = {}
    unvisited = [rpc["inputType"] for rpc in rpcs(files)]
    while unvisited:
        message = messages.get(unvisited.pop())
        if message and message["name"] not in found:
            found[message["name"]] = {
                field["name"] for field in message.get("field", [])
            }
            for it in (message, *message.get("nestedType", [])):
                unvisited += [field.get("typeName") for field in it.get("field", [])]
    return found


def main(features: str, *descriptors: str) -> None:
    released, current = (
        json.loads(Path(path).read_text())["file"] for path in descriptors
    )
    names = set(Path(features).read_text().splitlines()) - {HEADING}
    names |= {rpc["name"] for rpc in rpcs(current)} - {
        rpc["name"] for rpc in rpcs(released)
    }
    before = request_fields(released)
    for message, fields in request_fields(current).items():
        # A new message can be sent only in a new field or RPC, which stands for it.
        names |= {
            f"{message}.{field}" for field in fields - before.get(message, fields)
        }
    print(HEADING, *sorted(names), sep="\n")


main(*sys.argv[1:])
