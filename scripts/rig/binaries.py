"""The ready Juju programs that a rig is given, and what they need of this machine."""

import importlib.util
import os
import shutil
import tempfile
from pathlib import Path

from .system import RigError, run

_ON_PATH = ("curl", "ip", "nsenter", "openssl", "ssh", "ssh-keygen", "tar", "unshare")
# A host sees this machine's /usr, and not the caller's PATH.
_IN_HOSTS = ("/usr/sbin/sshd", "/usr/bin/sudo")


def find(binaries: Path, name: str) -> Path:
    """Juju 4 calls the agent that can be a controller jujud-controller."""
    names = ("jujud-controller", "jujud") if name == "jujud" else (name,)
    for candidate in names:
        if (binaries / candidate).is_file():
            return binaries / candidate
    raise RigError(f"{binaries} has no {' or '.join(names)}")


def version_of(binaries: Path) -> str:
    with tempfile.TemporaryDirectory() as home:
        isolated = "unshare", "--net", "env", "-i", f"HOME={home}", f"JUJU_DATA={home}"
        return run(*isolated, find(binaries, "juju"), "version").split("-")[0]


def find_mongod(version: str) -> Path | None:
    """Juju 4 needs none."""
    if not version.startswith(("2.", "3.")):
        return None
    if mongod := shutil.which("mongod"):
        return Path(mongod).resolve()
    raise RigError(f"Juju {version} needs mongod on PATH")


def check_machine() -> None:
    if os.geteuid() != 0:
        raise RigError("the rig needs root")
    missing = [name for name in _ON_PATH if not shutil.which(name)]
    missing += [path for path in _IN_HOSTS if not Path(path).exists()]
    if not importlib.util.find_spec("yaml"):
        missing.append("PyYAML")
    if missing:
        raise RigError(f"this machine lacks {', '.join(missing)}")
