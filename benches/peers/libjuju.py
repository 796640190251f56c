"""Unmodified python-libjuju, behind blocking calls."""

import asyncio
import logging
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

from juju.bundle import BundleHandler
from juju.client.client import BundleChangesMapArgs, BundleChangesMapArgsResults
from juju.controller import Controller
from juju.model import Model
from yaml import safe_load

from benches.run import PATIENCE, BenchError, Run, check
from benches.sandbox import Sandbox

_T = TypeVar("_T")

# It logs unknown facades at each login, and abandons its ping task at each disconnection.
for _logger in ("juju", "asyncio"):
    logging.getLogger(_logger).setLevel(logging.CRITICAL)


class Libjuju:
    def __init__(self, run: Run, sandbox: Sandbox) -> None:
        self._runner = run.cleanup.enter_context(asyncio.Runner())
        self._login = {
            "endpoint": sandbox.endpoint,
            "username": sandbox.user,
            "password": sandbox.password,
            "cacert": sandbox.ca_certificate,
        }

    def wait(self, work: Coroutine[Any, Any, _T]) -> _T:
        return self._runner.run(asyncio.wait_for(work, PATIENCE))

    def open(self, run: Run, model_uuid: str) -> Model:
        """A connection that lasts as long as the run."""

        async def connect() -> Model:
            model = Model()
            await model.connect(uuid=model_uuid, **self._login)
            return model

        model = self.wait(connect())
        run.cleanup.callback(lambda: self.wait(model.disconnect()))
        return model

    async def run_action(
        self, model_name: str, application: str, action: str
    ) -> tuple[str, dict[str, Any]]:
        """Connects, finds the leader, runs, waits and disconnects. Gives the id and results."""
        controller = Controller()
        await controller.connect(**self._login)
        try:
            model = await controller.get_model(model_name)
            try:
                return await _run_on_leader(model, application, action)
            finally:
                await model.disconnect()
        finally:
            await controller.disconnect()


async def _run_on_leader(model: Model, application: str, action: str) -> tuple[str, dict[str, Any]]:
    for unit in model.applications[application].units:
        if await unit.is_leader_from_status():
            task = await unit.run_action(action)
            # Like N2VC, this follows the watcher. `task.wait()` sleeps a second between polls.
            if task.latest().safe_data["status"] not in ("completed", "failed"):
                await model.wait_for_action(task.entity_id)
            return task.entity_id, await model.get_action_output(task.entity_id)
    raise BenchError(f"{application} has no leader")


class _Planner:
    """Stands for the `Bundle` facade, which the sandbox lacks, on a bundle of single units."""

    async def GetChangesMapArgs(self, bundleurl: str, yaml: str) -> Any:
        changes: list[Any] = []

        def step(method: str, after: list[str], **args: object) -> str:
            id = f"{method}-{len(changes)}"
            changes.append(BundleChangesMapArgs(args=args, id_=id, method=method, requires=after))
            return id

        for name, application in safe_load(yaml)["applications"].items():
            charm = step("addCharm", [], charm=application["charm"])
            deployed = step("deploy", [charm], charm=f"${charm}", application=name)
            step("addUnit", [deployed], application=f"${deployed}")
        return BundleChangesMapArgsResults(changes=changes)


async def deploy_bundle(model: Model, folder: Path, applications: int) -> None:
    """What `Model.deploy` does with a bundle, but with the controller's plan for free."""
    model.connection().facades["Bundle"] = 6
    handler = BundleHandler(model)
    handler.bundle_facade = _Planner()
    await handler.fetch_plan(f"local:{folder}", None)
    await handler.execute_plan()
    await model.wait_for_idle(status="active", idle_period=0, check_freq=0.05)
    states = [[unit.workload_status for unit in it.units] for it in model.applications.values()]
    check(states == [["active"]] * applications, f"python-libjuju left {states}")
