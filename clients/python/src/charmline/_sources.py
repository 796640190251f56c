"""Turns what a caller names into the messages that upload it and refer to it."""

import asyncio
import hashlib
import io
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, TypeVar

from charmline._pack import open_or_pack, read_file
from charmline.v1.artifact_service_pb2 import UploadArtifactRequest
from charmline.v1.source_pb2 import CharmhubCharm, Overlay, RepositoryFile, RepositoryUrl, Source
from charmline.v1.unit_service_pb2 import UploadFileRequest

StrPath = str | os.PathLike[str]
_Message = TypeVar("_Message")

UPLOAD_TIMEOUT = 3600.0
_CHUNK_BYTES = 1 << 20


class Upload:
    """Content that is read twice, for its digest and then to send it, and never held whole."""

    def __init__(self, what: StrPath | bytes) -> None:
        self._file = io.BytesIO(what) if isinstance(what, bytes) else open_or_pack(_local(what))
        digest = hashlib.sha256()
        while chunk := self._file.read(_CHUNK_BYTES):
            digest.update(chunk)
        self.sha256, self._size = digest.hexdigest(), self._file.tell()
        self._file.seek(0)

    def close(self) -> None:
        self._file.close()

    def requests(self) -> Iterator[UploadArtifactRequest]:
        yield UploadArtifactRequest(sha256=self.sha256, size=self._size)
        # A refused upload is closed while gRPC's thread may still ask for more.
        with suppress(ValueError):
            while chunk := self._file.read(_CHUNK_BYTES):
                yield UploadArtifactRequest(chunk=chunk)


def file_parts(head: UploadFileRequest, content: bytes | BinaryIO) -> Iterator[UploadFileRequest]:
    """The messages that copy the rest of a file. Its size goes first, so it must be seekable."""
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    if not hasattr(file, "read") or not isinstance(file.read(0), bytes):
        raise TypeError('the content is not binary; give bytes, or open(path, "rb")')
    start = file.tell()
    head.size = file.seek(0, os.SEEK_END) - start
    file.seek(start)
    chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
    return chain([head], (UploadFileRequest(chunk=chunk) for chunk in chunks))


async def off_the_loop(messages: Iterator[_Message]) -> AsyncIterator[_Message]:
    while message := await asyncio.to_thread(next, messages, None):
        yield message


def describe(what: StrPath, overlays: Iterable[StrPath]) -> Source:
    """The source has no kind if `what` is local, and so has yet to be uploaded."""
    if isinstance(overlays, str):
        raise TypeError("overlays is one path; give a list of paths")
    source = _remote(what) if isinstance(what, str) else None
    if source is None:
        _check_local(_local(what))
        source = Source()
    for path in map(_local, overlays):
        source.overlays.append(Overlay(data=read_file(path), path=path.name))
    return source


def _remote(what: str) -> Source | None:
    match what.split(":", 1):
        case ["ch", name]:
            return Source(charmhub=CharmhubCharm(name=name))
        case ["http" | "https", _]:
            return Source(url=RepositoryUrl(url=what))
        case ["repo", rest]:
            name, _, path = rest.partition("/")
            if not (name and path):
                raise ValueError(f"{what!r} names no file in a repository; write repo:NAME/PATH")
            return Source(repository=RepositoryFile(name=name, path=path))
        case _:
            return None


def _local(path: StrPath) -> Path:
    # Path("") is the working folder, which an unset variable should not upload.
    if path == "":
        raise ValueError("the path is empty; name a file or a folder")
    return Path(path)


def _check_local(path: Path) -> None:
    if not path.exists():
        raise FileNotFoundError(
            f"{path} does not exist; give a file, a folder, ch:NAME, repo:NAME/PATH or a URL"
        )
    tops = "bundle.yaml", "metadata.yaml", "Chart.yaml"
    if path.is_dir() and not any((path / top).exists() for top in tops):
        raise ValueError(
            f"{path} has neither bundle.yaml nor metadata.yaml, and no Chart.yaml; if it is a "
            "charm's source, run `charmcraft pack` and give the .charm file"
        )
