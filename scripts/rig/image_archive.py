"""Writes a container image in the form that `docker save` does."""

import hashlib
import io
import json
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from .system import ARCHITECTURE, SYSTEM_PATH


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Folder:
    mode: int = 0o755


# A path is a program to copy from this machine, and a string is a file's text.
Entry = Path | str | Link | Folder
Layer = Mapping[str, Entry]


def write_image(
    path: Path, names: Sequence[str], layers: Sequence[Layer], command: Sequence[str]
) -> None:
    """Equal layers get equal digests, so that the node unpacks a shared one once."""
    digests = []
    with tarfile.open(path, "w") as image:
        for layer in layers:
            with tempfile.NamedTemporaryFile(dir=path.parent) as file:
                _write_layer(file.name, layer)
                with open(file.name, "rb") as written:
                    digests.append(hashlib.file_digest(written, "sha256").hexdigest())
                _add(image, f"{digests[-1]}.tar", Path(file.name))
        config = {
            "architecture": ARCHITECTURE,
            "os": "linux",
            "config": {"Env": [f"PATH={SYSTEM_PATH}"], "Cmd": command},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{it}" for it in digests]},
        }
        files = [f"{digest}.tar" for digest in digests]
        manifest = [{"Config": "config.json", "RepoTags": names, "Layers": files}]
        _add(image, "config.json", json.dumps(config))
        _add(image, "manifest.json", json.dumps(manifest))


def _write_layer(path: str, layer: Layer) -> None:
    entries: dict[str, Entry] = {
        str(parent): Folder() for name in layer for parent in PurePosixPath(name).parents[:-1]
    }
    entries.update(layer)
    with tarfile.open(path, "w") as archive:
        for name in sorted(entries):
            _add(archive, name.lstrip("/"), entries[name])


def _add(archive: tarfile.TarFile, name: str, entry: Entry) -> None:
    header = tarfile.TarInfo(name)
    match entry:
        case Link(target):
            header.type, header.linkname = tarfile.SYMTYPE, target
            archive.addfile(header)
        case Folder(mode):
            header.type, header.mode = tarfile.DIRTYPE, mode
            archive.addfile(header)
        case str():
            header.size = len(entry.encode())
            archive.addfile(header, io.BytesIO(entry.encode()))
        case Path():
            header.size, header.mode = entry.stat().st_size, 0o755
            with entry.open("rb") as file:
                archive.addfile(header, file)
