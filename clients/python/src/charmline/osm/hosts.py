"""The hosts of native charms, and the SSH key that LCM has put on them."""

import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from charmline import CharmlineError
from charmline.osm.call import Call
from charmline.osm.errors import BadArgument
from charmline.osm.exceptions import N2VCException
from charmline.v1.machine_service_pb2 import (
    CreateMachineRequest,
    EnrolMachineRequest,
    ListMachinesRequest,
)

# LCM asks as soon as a VM has an address, when cloud-init may have neither sshd nor the key ready.
_BOOTING = {"HOST_UNREACHABLE", "HOST_LOGIN_FAILED", "OPERATION_CONFLICT"}
_BOOT_TIME = 600.0
_KEYGEN_TIMEOUT = 60.0


def public_key(private_key: Path) -> str:
    """Makes the pair on first use."""
    if not private_key.exists():
        private_key.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _keygen("-q", "-t", "rsa", "-b", "4096", "-N", "", "-f", str(private_key))
    public = private_key.with_name(f"{private_key.name}.pub")
    if public.exists():
        return public.read_text().strip()
    return _keygen("-y", "-P", "", "-f", str(private_key)).strip()


def _keygen(*arguments: str) -> str:
    try:
        return subprocess.run(
            ["ssh-keygen", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_KEYGEN_TIMEOUT,
            check=True,
        ).stdout
    except subprocess.CalledProcessError as error:
        raise N2VCException(f"ssh-keygen failed: {error.stderr.strip() or error}") from error
    except (subprocess.TimeoutExpired, FileNotFoundError) as error:
        raise N2VCException(f"cannot run OpenSSH's ssh-keygen: {error}") from error


def enrolment(
    model: str, credentials: Mapping[str, Any] | None, default_key: Path, api_proxy: str | None
) -> EnrolMachineRequest:
    credentials = credentials or {}
    if missing := [key for key in ("hostname", "username") if not credentials.get(key)]:
        raise BadArgument("credentials", f"{' and '.join(missing)} must be given")
    request = EnrolMachineRequest(
        model=model,
        host=credentials["hostname"],
        port=int(credentials.get("port") or 0),
        user=credentials["username"],
        private_key=Path(credentials.get("private_key_path") or default_key).read_text(),
        api_proxy=api_proxy or "",
    )
    if host_key := credentials.get("host_key"):
        request.host_key = host_key
    else:
        request.trust_first_use = True
    return request


async def enrol(call: Call, request: EnrolMachineRequest) -> str:
    """Gives the machine's id. One host may serve several charms, but takes only one agent."""
    machines = call.client.machines
    try:
        result = await call.run_despite(
            _BOOTING, machines.EnrolMachine, request, patience=_BOOT_TIME
        )
    except CharmlineError as error:
        if error.reason != "MACHINE_EXISTS" or not (machine := await _machine_of(call, request)):
            raise
        # Another charm's enrolment may still be under way, so wait for the agent.
        reuse = CreateMachineRequest(model=request.model, machine=machine)
        result = await call.run(machines.CreateMachine, reuse)
    return str(result.machine.id)


async def _machine_of(call: Call, host: EnrolMachineRequest) -> str | None:
    listing = ListMachinesRequest(model=host.model)
    for machine in await call.read_all(call.client.machines.ListMachines, listing, "machines"):
        if machine.instance_id == f"manual:{host.host}" and not machine.dying:
            return str(machine.id)
    return None
