"""Starts a rig's services, and bootstraps its controller or waits for it to come back."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from . import enter, network
from .binaries import check_machine
from .furnish import furnish
from .layout import Rig
from .system import RigError

_AWAIT_CONTROLLER = ("status", "--model=controller", "--retry-count=300", "--retry-delay=1s")


def up(rig: Rig, binaries: Path | None) -> None:
    if rig.services.pid():
        raise RigError(f"a rig is already running in {rig.folder}")
    check_machine()
    if (rig.client_store / "controllers.yaml").exists():
        arguments = list(_AWAIT_CONTROLLER)
    elif binaries:
        furnish(rig, binaries)
        arguments = _bootstrap_arguments(rig)
    else:
        raise RigError(f"{rig.folder} holds no rig; name a folder of binaries")
    try:
        _start_services(rig)
        _run_juju(rig, arguments)
    except BaseException:
        rig.services.kill()
        raise


def _start_services(rig: Rig) -> None:
    namespaces = "unshare", "--net", "--mount", "--pid", "--fork"
    with (rig / "cloud.log").open("a") as log:
        starter = subprocess.Popen(
            [*namespaces, sys.executable, "-m", *rig.services.arguments],
            cwd=Path(__file__).resolve().parents[1],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        while not rig.services.pid():
            if starter.poll() is not None:
                raise RigError(f"the cloud did not start; see {log.name}")
            time.sleep(0.05)
    except KeyboardInterrupt:
        # There is no pid file yet to find it by.
        os.killpg(starter.pid, signal.SIGKILL)
        raise


def _bootstrap_arguments(rig: Rig) -> list[str]:
    if rig.is_juju_2:
        flags = ["--bootstrap-series=jammy", f"--metadata-source={rig / 'images'}"]
        flags += ["--no-gui", "--no-default-model"]
    else:
        charm = rig / "controller.charm"
        flags = ["--bootstrap-base=ubuntu@24.04", f"--controller-charm-path={charm}"]
    return [
        *("bootstrap", "rig", "rig", "--keep-broken", "--show-log", *flags),
        f"--config={rig.model_config}",
        f"--config=caas-image-repo={network.IMAGE_REPOSITORY}",
        f"--model-default={rig.model_config}",
        *os.environ.get("JUJU_RIG_ARGS", "").split(),
    ]


def _run_juju(rig: Rig, arguments: list[str]) -> None:
    with (rig / "juju.log").open("a") as log:
        result = subprocess.run(
            enter.on_network(rig, ["juju", *arguments]),
            env=enter.environment(rig),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            check=False,
        )
    if result.returncode:
        raise RigError(f"the controller did not come up; see {log.name}")
