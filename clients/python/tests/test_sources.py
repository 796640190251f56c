import io
import os
import zipfile

import pytest

from charmline import _pack
from charmline._sources import describe
from charmline.v1.source_pb2 import Source


def test_folder_is_packed_the_same_each_time(tmp_path):
    for name in ("src/charm.py", "dispatch", ".git/HEAD", "src/__pycache__/charm.pyc"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "dispatch").chmod(0o700)
    (tmp_path / "lib").symlink_to("src")
    packed = _pack.read_or_pack(tmp_path)

    archive = zipfile.ZipFile(io.BytesIO(packed))
    assert [(e.filename, e.external_attr >> 16, archive.read(e)) for e in archive.infolist()] == [
        ("dispatch", 0o100755, b"dispatch"),
        ("lib", 0o120777, b"src"),
        ("src/charm.py", 0o100644, b"src/charm.py"),
    ]
    os.utime(tmp_path / "dispatch", (0, 0))
    (tmp_path / "src/charm.py").chmod(0o600)
    assert _pack.read_or_pack(tmp_path) == packed


def test_pipe_in_a_folder_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="pipe is not a file"):
        _pack.read_or_pack(tmp_path)


def test_large_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(_pack, "MAX_ARTIFACT_BYTES", 3)
    (tmp_path / "large").write_text("four")
    with pytest.raises(ValueError, match="larger than the limit"):
        _pack.read_or_pack(tmp_path / "large")


@pytest.mark.parametrize(
    ("what", "expected"),
    [
        ("ch:postgresql", Source(charmhub={"name": "postgresql"})),
        ("repo:main/a/b.zip", Source(repository={"name": "main", "path": "a/b.zip"})),
        ("https://127.0.0.1/b.zip", Source(url={"url": "https://127.0.0.1/b.zip"})),
    ],
)
def test_remote_sources(what, expected):
    assert describe(what, ()) == expected


def test_bad_sources(tmp_path):
    for what, remedy in [("repo:main", "repo:NAME/PATH"), (tmp_path, "charmcraft"), ("", "empty")]:
        with pytest.raises(ValueError, match=remedy):
            describe(what, ())
    with pytest.raises(FileNotFoundError, match="ch:NAME"):
        describe(tmp_path / "absent", ())
