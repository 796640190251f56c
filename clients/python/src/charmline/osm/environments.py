"""Puts charms in execution environments, changes them, and takes them out again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from charmline import CharmlineError
from charmline.osm.actions import to_config
from charmline.osm.call import Call
from charmline.osm.errors import BadArgument, tolerating
from charmline.osm.models import destroy_model
from charmline.osm.names import Environment
from charmline.osm.status import read_model
from charmline.v1.application_service_pb2 import (
    AddUnitsRequest,
    DeployApplicationRequest,
    DestroyApplicationRequest,
    RefreshApplicationRequest,
    RemoveUnitsRequest,
)
from charmline.v1.machine_service_pb2 import RemoveMachinesRequest
from charmline.v1.status_pb2 import WaitOptions


async def deploy(
    call: Call,
    environment: Environment,
    charm: Path,
    config: Mapping[str, Any] | None,
    wait: WaitOptions,
    *,
    units: int = 1,
    native: bool = False,
) -> None:
    """A native charm whose application exists gets a unit on the environment's machine."""
    request = DeployApplicationRequest(
        model=environment.model,
        application=environment.application,
        source=await call.client.source(charm),
        config=to_config(config),
        units=units,
        wait=wait,
    )
    if environment.on_machine:
        machines = (await read_model(call, environment.model)).machines
        request.base = next((each.base for each in machines if each.id == environment.machine), "")
        request.placement.append(environment.machine)
    try:
        await call.run(call.client.applications.DeployApplication, request)
    except CharmlineError as error:
        if not native or error.reason != "APPLICATION_EXISTS":
            raise
        await _add_unit(call, environment, wait)


async def _add_unit(call: Call, environment: Environment, wait: WaitOptions) -> None:
    if not await own_units(call, environment):
        request = AddUnitsRequest(
            model=environment.model,
            application=environment.application,
            placement=[environment.machine],
            wait=wait,
        )
        await call.run(call.client.applications.AddUnits, request)


async def own_units(call: Call, environment: Environment) -> list[str]:
    """The application's units on the environment's machine."""
    return [
        unit.name
        for application in (await read_model(call, environment.model)).applications
        if application.name == environment.application
        for unit in application.units
        if unit.machine == environment.machine
    ]


async def refresh(call: Call, ee_id: str | None, path: str | None, wait: WaitOptions) -> str:
    environment = Environment.parse(ee_id)
    if not path:
        raise BadArgument("path", "name the new charm")
    request = RefreshApplicationRequest(
        model=environment.model,
        application=environment.application,
        source=await call.client.source(Path(path)),
        wait=wait,
    )
    await call.run(call.client.applications.RefreshApplication, request)
    return f"Charm upgraded with application name {environment.application}"


async def remove_unit(
    call: Call, environment: Environment, wait: WaitOptions, *, force: bool
) -> None:
    if units := await own_units(call, environment):
        request = RemoveUnitsRequest(
            model=environment.model,
            application=environment.application,
            units=units,
            force=force,
            destroy_storage=True,
            wait=wait,
        )
        await call.run(call.client.applications.RemoveUnits, request)


async def remove_application(call: Call, environment: Environment, *, force: bool) -> None:
    request = DestroyApplicationRequest(
        model=environment.model,
        application=environment.application,
        force=force,
        destroy_storage=True,
    )
    with tolerating("APPLICATION_NOT_FOUND"):
        await call.run(call.client.applications.DestroyApplication, request)


async def remove_machine(call: Call, environment: Environment) -> None:
    """Never forced, since force would take other charms' units along."""
    if environment.on_machine:
        request = RemoveMachinesRequest(model=environment.model, machines=[environment.machine])
        with tolerating("MACHINE_NOT_FOUND"):
            await call.run(call.client.machines.RemoveMachines, request)


async def remove_model_if_empty(call: Call, model: str, *, force: bool) -> None:
    status = await read_model(call, model)
    # A machine without units may be an environment whose charm is yet to come.
    if not status.applications and all(machine.dying for machine in status.machines):
        await destroy_model(call, model, force=force)
