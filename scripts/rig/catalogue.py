"""The charms and resources that the mock of Charmhub offers.

Any name is a small charm that goes active. Its channels stable, candidate, beta and edge have
revisions 1 to 4 on the track "latest", and 11 to 14 on any other. A name's end can ask for more:

  -subordinate  a subordinate, with the endpoint "host"
  -k8s          a sidecar charm, with the resource "image"
  -file         a charm with the resource "file"
  -missing      no charm
"""

import json
from typing import Final

from . import charm
from .system import Json

RELEASES: Final = ("24.04", "22.04")
REVISIONS: Final = range(1, 15)
_RISKS: Final = ("stable", "candidate", "beta", "edge")


def has(name: str) -> bool:
    return not name.endswith("-missing")


def head_of(channel: str) -> tuple[str, int]:
    """The channel's full name, and the revision in it."""
    parts = channel.split("/")
    track, risk = ["latest", parts[0]] if parts[0] in _RISKS else [*parts, "stable"][:2]
    return f"{track}/{risk}", _RISKS.index(risk) + (1 if track == "latest" else 11)


def metadata(name: str) -> Json:
    found: Json = {
        "name": name,
        "summary": "A stand-in.",
        "description": "A stand-in.",
        "provides": {"out": {"interface": "any"}},
        "requires": {"in": {"interface": "any"}},
    }
    match name.rpartition("-")[2]:
        case "subordinate":
            found["subordinate"] = True
            found["requires"] = {"host": {"interface": "juju-info", "scope": "container"}}
        case "k8s":
            found["containers"] = {"app": {"resource": "image"}}
            found["resources"] = {"image": {"type": "oci-image"}}
        case "file":
            found["resources"] = {"file": {"type": "file", "filename": "file"}}
    return found


def options() -> Json:
    return {"text": {"type": "string", "default": ""}}


def image_name(revision: int) -> str:
    return f"registry.invalid/app:{revision}"


def content(kind: str, name: str, revision: int) -> bytes:
    if kind == "charm":
        bases = [{"name": "ubuntu", "channel": release} for release in RELEASES]
        return charm.pack(metadata(name), bases, options(), f"revision {revision}")
    if name == "image":
        return json.dumps({"ImageName": image_name(revision)}).encode()
    return f"revision {revision}\n".encode()
