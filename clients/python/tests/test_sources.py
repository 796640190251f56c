import io
import json
import os
import tracemalloc
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from charmline import _pack
from charmline._sources import Upload, describe
from charmline.v1.source_pb2 import Source


def packed_bytes(path):
    with _pack.open_or_pack(path) as file:
        return file.read()


def test_folder_is_packed_the_same_each_time(tmp_path):
    for name in ("src/charm.py", "dispatch", ".git/HEAD", "src/__pycache__/charm.pyc"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "dispatch").chmod(0o700)
    (tmp_path / "lib").symlink_to("src")
    packed = packed_bytes(tmp_path)

    archive = zipfile.ZipFile(io.BytesIO(packed))
    assert [(e.filename, e.external_attr >> 16, archive.read(e)) for e in archive.infolist()] == [
        ("dispatch", 0o100755, b"dispatch"),
        ("lib", 0o120777, b"src"),
        ("src/charm.py", 0o100644, b"src/charm.py"),
    ]
    os.utime(tmp_path / "dispatch", (0, 0))
    (tmp_path / "src/charm.py").chmod(0o600)
    assert packed_bytes(tmp_path) == packed


@pytest.mark.parametrize("prefix", ["", "build/charm/"])
def test_jujuignore_is_followed_in_a_charm_wherever_it_lies(tmp_path, prefix):
    cases = json.loads((Path(__file__).parents[3] / "tests/charms/jujuignore.json").read_bytes())
    charm = tmp_path / prefix
    for name in cases["kept"] + cases["left_out"]:
        (charm / name).parent.mkdir(parents=True, exist_ok=True)
        (charm / name).touch()
    (charm / ".jujuignore").write_bytes("\r\n".join(cases["rules"]).encode("utf-8-sig"))
    names = zipfile.ZipFile(io.BytesIO(packed_bytes(tmp_path))).namelist()
    assert sorted(names) == [prefix + name for name in cases["kept"]]

    for pattern in cases["unreadable"]:
        (charm / ".jujuignore").write_text(f"\n{pattern}")
        with pytest.raises(ValueError, match="jujuignore, line 2"):
            packed_bytes(tmp_path)


def test_pipe_in_a_folder_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="pipe is not a file"):
        packed_bytes(tmp_path)


def test_endless_device_is_refused(monkeypatch):
    monkeypatch.setattr(_pack, "MAX_READ_BYTES", 3)
    with pytest.raises(ValueError, match="larger than the limit"):
        packed_bytes(Path("/dev/zero"))


def test_large_file_or_folder_is_never_in_memory(tmp_path):
    (tmp_path / "large").write_bytes(os.urandom(40 << 20))
    for path in (tmp_path / "large", tmp_path):
        tracemalloc.start()
        with closing(Upload(path)) as upload:
            sent = sum(len(request.chunk) for request in upload.requests())
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 20 << 20 < 40 << 20 <= sent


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
