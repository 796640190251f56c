"""Runs commands in a rig that is up. The caller may be outside it, or already on its network."""

import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Sequence
from typing import NoReturn

from .layout import Rig
from .network import LXD_URL
from .system import SYSTEM_PATH, RigError, run


def on_network(rig: Rig, command: Sequence[str]) -> list[str]:
    """The command keeps the caller's pid namespace, where the rig's pid files hold true."""
    if not (pid := rig.services.pid()):
        raise RigError(f"no rig is running in {rig.folder}")
    return ["nsenter", "-t", pid, "--net", "--mount", "-W", os.getcwd(), *command]


def environment(rig: Rig) -> dict[str, str]:
    """No proxy can be reached from the rig, and no controller but its own."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy") and name not in ("JUJU_CONTROLLER", "JUJU_MODEL")
    }
    return inherited | {
        "JUJU_DATA": str(rig.client_store),
        "HOME": str(rig / "home"),
        "PATH": f"{rig / 'bin'}:{os.environ.get('PATH', SYSTEM_PATH)}",
    }


def exec_on_network(rig: Rig, command: Sequence[str]) -> NoReturn:
    _become(on_network(rig, command), environment(rig))


def exec_in_host(rig: Rig, name: str, command: Sequence[str]) -> NoReturn:
    if name == "controller":
        # Only a controller's machine has this file.
        identities = sorted(rig.folder.glob("hosts/*/root/var/lib/juju/system-identity"))
        name = identities[0].parents[4].name if identities else name
    if not (pid := rig.host_init(name).pid()):
        raise RigError(f"no host {name} is running")
    namespaces = "--net", "--mount", "--uts", "--ipc", "--pid"
    _become(["nsenter", "-t", pid, *namespaces, *command], {"PATH": SYSTEM_PATH})


def start_bare_host(rig: Rig, name: str) -> str:
    """Returns the host's address once it answers SSH."""
    if name == "controller" or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9-]{0,62}", name):
        raise RigError(f"{name!r} cannot be a host's name")
    if rig.host_folder(name).exists():
        raise RigError(f"there is already a host {name}")
    curl = ["curl", "-qfsS", "--noproxy", "*", "--cacert", str(rig / "lxd.crt")]
    for method, path in ("POST", "instances"), ("PUT", f"instances/{name}/state"):
        request = ["-X", method, "-d", json.dumps({"name": name}), f"{LXD_URL}/1.0/{path}"]
        run(*on_network(rig, curl + request))

    address: str = json.loads((rig.host_folder(name) / "host.json").read_text())["address"]
    probe = on_network(rig, ["bash", "-c", f": </dev/tcp/{address}/22"])
    deadline = time.monotonic() + 60
    while subprocess.run(probe, capture_output=True, check=False).returncode:
        if time.monotonic() > deadline:
            raise RigError(f"{name} does not answer SSH; see {rig.host_folder(name)}/root/var/log")
        time.sleep(0.2)
    return address


def _become(command: list[str], variables: dict[str, str]) -> NoReturn:
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvpe(command[0], command, variables)
