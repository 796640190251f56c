"""Puts charms in execution environments, changes them, and takes them out again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from charmline import CharmlineError, to_duration
from charmline.osm.actions import to_config
from charmline.osm.call import Call
from charmline.osm.errors import BadArgument, tolerating
from charmline.osm.models import destroy_model
from charmline.osm.names import Environment
from charmline.osm.status import read_application, read_model
from charmline.osm.waits import until_deployed, until_hooks_have_run
from charmline.v1.application_service_pb2 import (
    AddUnitsRequest,
    DeployApplicationRequest,
    DestroyApplicationRequest,
    RefreshApplicationRequest,
    RemoveUnitsRequest,
    ResolveUnitsRequest,
)
from charmline.v1.machine_service_pb2 import RemoveMachinesRequest
from charmline.v1.status_pb2 import WORKLOAD_STATE_ERROR, WaitOptions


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
    replaceable = False
    if environment.on_machine:
        request.placement.append(environment.machine)
        for machine in (await read_model(call, environment.model)).machines:
            if machine.id == environment.machine:
                request.base = machine.base
                replaceable = not (native or machine.manual)
    try:
        await call.run(call.client.applications.DeployApplication, request)
    except CharmlineError as error:
        if native and error.reason == "APPLICATION_EXISTS":
            await _add_unit(call, environment, wait)
        elif replaceable and error.reason == "INVALID_SOURCE":
            await _deploy_on_own_base(call, environment, request)
        else:
            raise


async def _deploy_on_own_base(
    call: Call, environment: Environment, request: DeployApplicationRequest
) -> None:
    """LCM asks for a machine before it names the charm, which may be built for another base.

    A charm that was refused for any other cause is refused again, before anything changes.
    """
    request.ClearField("base")
    request.ClearField("placement")
    await call.run(call.client.applications.DeployApplication, request)
    with tolerating("MACHINE_IN_USE"):
        await remove_machine(call, environment)


async def present_machine(call: Call, environment: Environment) -> str:
    """The `ee_id`'s machine, or the one that replaced it."""
    status = await read_model(call, environment.model)
    if any(each.id == environment.machine and not each.dying for each in status.machines):
        return environment.machine
    machines = (
        unit.machine
        for application in status.applications
        if application.name == environment.application
        for unit in application.units
        if unit.machine
    )
    return next(machines, environment.machine)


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


async def refresh(call: Call, ee_id: str | None, path: str | None, settle: float | None) -> str:
    environment = Environment.parse(ee_id)
    if not path:
        raise BadArgument("path", "name the new charm")
    request = RefreshApplicationRequest(
        model=environment.model,
        application=environment.application,
        source=await call.client.source(Path(path)),
        # A hook of the old charm may yet fail, after the last look.
        force_units=True,
        wait=until_deployed(settle),
    )
    await _skip_failed_hooks(call, environment, settle)
    await call.run(call.client.applications.RefreshApplication, request)
    return f"Charm upgraded with application name {environment.application}"


async def _skip_failed_hooks(call: Call, environment: Environment, settle: float | None) -> None:
    """Goes on until no unit is in error, since the hook after a skipped one may fail too."""
    wait = until_hooks_have_run(settle)
    wait.error_grace.CopyFrom(to_duration(0))
    request = ResolveUnitsRequest(
        model=environment.model, application=environment.application, skip_hook=True, wait=wait
    )
    while await _has_failed_hook(call, environment):
        with tolerating("WORKLOAD_FAILED"):
            await call.run(call.client.applications.ResolveUnits, request)


async def _has_failed_hook(call: Call, environment: Environment) -> bool:
    """Other errors, such as an image that cannot be pulled, are not ones to resolve."""
    application = await read_application(call, environment.model, environment.application)
    return any(
        unit.workload.state == WORKLOAD_STATE_ERROR
        and unit.workload.message.startswith("hook failed")
        for unit in application.units
    )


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
