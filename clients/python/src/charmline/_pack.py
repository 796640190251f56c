"""Reads a file, or packs a folder so that the same content always gives the same bytes."""

import io
import os
import stat
import zipfile
from collections.abc import Iterator
from pathlib import Path

MAX_ARTIFACT_BYTES = 512 << 20

# Folders that tools keep beside a charm's code.
_LEFT_OUT = {".git", ".hg", ".svn", ".bzr", ".tox", ".venv", "__pycache__"}
_MADE_ON_UNIX = 3


def read_or_pack(path: Path) -> bytes:
    return _pack(path) if path.is_dir() else read_file(path)


def read_file(path: Path) -> bytes:
    # The path may be a pipe's, which has no size to ask for.
    with path.open("rb") as file:
        content = file.read(MAX_ARTIFACT_BYTES + 1)
    _check_size(path, len(content))
    return content


def _pack(folder: Path) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path in _walk(folder):
            mode, content = _read_entry(path)
            entry = zipfile.ZipInfo(path.relative_to(folder).as_posix())
            entry.create_system, entry.external_attr = _MADE_ON_UNIX, mode << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
            _check_size(folder, packed.tell())
    return packed.getvalue()


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name in _LEFT_OUT:
            continue
        try:
            path.name.encode()
        except UnicodeEncodeError:
            raise ValueError(f"the name of {str(path)!r} is not UTF-8; rename it") from None
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path)
        else:
            yield path


def _read_entry(path: Path) -> tuple[int, bytes]:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return stat.S_IFLNK | 0o777, os.fsencode(os.readlink(path))
    if stat.S_ISREG(mode):
        return stat.S_IFREG | (0o755 if mode & stat.S_IXUSR else 0o644), read_file(path)
    raise ValueError(f"{path} is not a file, a folder or a symbolic link; move it away")


def _check_size(path: Path, size: int) -> None:
    if size > MAX_ARTIFACT_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_ARTIFACT_BYTES >> 20} MiB")
