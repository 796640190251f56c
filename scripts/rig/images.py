"""The images that pods in the rig need, made from ready programs and this machine's shell."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from . import catalogue
from .binaries import find
from .image_archive import Entry, Folder, Layer, Link, write_image
from .layout import Rig
from .network import IMAGE_REPOSITORY
from .system import RigError, libraries, run

_IDLE = Path(__file__).resolve().with_name("node") / "idle"
# Juju runs a charm that asks not to be root as one of the last two.
_USERS = (("root", 0), ("juju", 170), ("sjuju", 171))


def make_all(rig: Rig, binaries: Path) -> list[Path]:
    """Returns the archives, for node-rig to load."""
    agents = {it: find(binaries, it) for it in ("jujud", "jujuc", "containeragent", "pebble")}
    # Juju copies its programs into every container of a pod, so all images need their libraries.
    base = _shell() | _libraries_of(agents.values())
    folder = rig / "archives"
    archives: list[Path] = []

    def make(names: list[str], files: Layer, release: str = "24.04") -> None:
        folder.mkdir(exist_ok=True)
        archives.append(folder / f"{names[0].rpartition('/')[2].replace(':', '-')}.tar")
        os_release = f'NAME="Ubuntu"\nID=ubuntu\nID_LIKE=debian\nVERSION_ID="{release}"\n'
        write_image(archives[-1], names, [base, {"/etc/os-release": os_release, **files}], ["idle"])

    operator = {f"/opt/{name}": program for name, program in agents.items()}
    make([f"{IMAGE_REPOSITORY}/jujud-operator:{rig.version}"], operator)
    for release in catalogue.RELEASES:
        make([f"{IMAGE_REPOSITORY}/charm-base:ubuntu-{release}"], {}, release)
    make(["rig.invalid/pause:1"], {})
    for version in 1, 2:
        make([f"rig.invalid/workload:{version}"], {"/version": f"{version}\n"})
    make([catalogue.image_name(revision) for revision in catalogue.REVISIONS], {})
    return archives


def _shell() -> dict[str, Entry]:
    busybox, bash = _program("busybox"), _program("bash")
    files: dict[str, Entry] = {
        f"/usr/bin/{applet}": Link("busybox") for applet in run(busybox, "--list").split()
    }
    files |= {
        "/usr/bin/busybox": busybox,
        "/usr/bin/bash": bash,
        "/usr/bin/idle": _IDLE,
        "/bin": Link("usr/bin"),
        "/etc/passwd": "".join(f"{name}:x:{n}:{n}::/root:/bin/bash\n" for name, n in _USERS),
        "/etc/group": "".join(f"{name}:x:{n}:\n" for name, n in (*_USERS, ("adm", 4))),
        "/tmp": Folder(0o1777),
        "/var/run": Link("/run"),
    }
    files |= dict.fromkeys(("/root", "/run", "/var/lib", "/var/log"), Folder())
    return files | _libraries_of([busybox, bash])


def _libraries_of(programs: Iterable[Path]) -> dict[str, Entry]:
    return {str(library): library for program in programs for library in libraries(program)}


def _program(name: str) -> Path:
    if path := shutil.which(name):
        return Path(path)
    raise RigError(f"{name} is not on PATH")
