"""Packs a charm that only goes active."""

import io
import json
import shlex
import zipfile

from .system import Json


def pack(metadata: Json, bases: list[Json], options: Json, message: str = "") -> bytes:
    """The same arguments give the same bytes, so a hash can be promised before a download."""
    files = {
        "metadata.yaml": json.dumps(metadata),
        "config.yaml": json.dumps({"options": options}),
        "manifest.yaml": json.dumps({"bases": bases}),
        "dispatch": f"#!/bin/sh\nstatus-set active {shlex.quote(message)}\n",
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, text)
    return buffer.getvalue()
