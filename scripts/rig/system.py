"""Small helpers for commands, files and this machine."""

import json
import os
import platform
import re
import subprocess
from pathlib import Path
from typing import Any, Final

Json = dict[str, Any]

ARCHITECTURE: Final = {"x86_64": "amd64", "aarch64": "arm64"}.get(
    platform.machine(), platform.machine()
)
SYSTEM_PATH: Final = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class RigError(Exception):
    """A failure whose message is all that the user needs."""


def run(*command: str | Path) -> str:
    """Returns the command's output. Its error output is shown only if it fails."""
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RigError(f"{' '.join(map(str, command))} failed: {result.stderr.strip()}")
    return result.stdout


def write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode)
    path.chmod(mode)
    path.write_text(text)


def write_json(path: Path, value: Json, mode: int = 0o644) -> None:
    write(path, json.dumps(value), mode)


def libraries(program: Path) -> list[Path]:
    """What the program loads, its loader included. A static program loads nothing."""
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=False).stdout
    return [Path(os.path.normpath(path)) for path in re.findall(r"(/\S+) \(0x", listing)]
