"""Opens a file, or packs a folder so that the same content always gives the same bytes."""

import io
import os
import shutil
import stat
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from ._ignore import Rules

# The limit for what is read into memory. A pipe or a device has no size to ask for.
MAX_READ_BYTES = 512 << 20

_MADE_ON_UNIX = 3
_IN_MEMORY_BYTES = 8 << 20


def open_or_pack(path: Path) -> IO[bytes]:
    """The content, in a file that can be read twice. The caller closes it."""
    if path.is_dir():
        return _pack(path)
    return path.open("rb") if path.is_file() else io.BytesIO(read_file(path))


def read_file(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(MAX_READ_BYTES + 1)
    if len(content) > MAX_READ_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_READ_BYTES >> 20} MiB")
    return content


def _pack(folder: Path) -> IO[bytes]:
    with ExitStack() as on_failure:
        packed = on_failure.enter_context(tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES))
        with zipfile.ZipFile(packed, "w") as archive:
            for path in _walk(folder, Rules.outside_charms(folder)):
                _add(archive, path, path.relative_to(folder).as_posix())
        packed.seek(0)
        on_failure.pop_all()
    return packed


def _walk(folder: Path, rules: Rules) -> Iterator[Path]:
    rules = rules.within(folder)
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        is_folder = path.is_dir() and not path.is_symlink()
        if rules.leave_out(path, is_folder):
            continue
        try:
            path.name.encode()
        except UnicodeEncodeError:
            raise ValueError(f"the name of {str(path)!r} is not UTF-8; rename it") from None
        if is_folder:
            yield from _walk(path, rules)
        else:
            yield path


def _add(archive: zipfile.ZipFile, path: Path, name: str) -> None:
    status, entry = path.lstat(), zipfile.ZipInfo(name)
    entry.create_system, entry.compress_type = _MADE_ON_UNIX, zipfile.ZIP_DEFLATED
    if stat.S_ISLNK(status.st_mode):
        entry.external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(entry, os.fsencode(os.readlink(path)))
    elif stat.S_ISREG(status.st_mode):
        mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
        entry.external_attr, entry.file_size = (stat.S_IFREG | mode) << 16, status.st_size
        with path.open("rb") as file, archive.open(entry, "w") as packed:
            shutil.copyfileobj(file, packed)
    else:
        raise ValueError(f"{path} is not a file, a folder or a symbolic link; move it away")
