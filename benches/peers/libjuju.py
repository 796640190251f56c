"""Unmodified python-libjuju, behind blocking calls."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

from juju.model import Model

from benches.controller import Controller
from benches.run import PATIENCE, Run

_T = TypeVar("_T")

# It logs unknown facades at each login, and abandons its ping task at each disconnection.
for _logger in ("juju", "asyncio"):
    logging.getLogger(_logger).setLevel(logging.CRITICAL)


class Libjuju:
    """An open connection to one model, for one thread."""

    def __init__(self, run: Run, controller: Controller, model_uuid: str) -> None:
        self._runner = run.cleanup.enter_context(asyncio.Runner())

        async def connect() -> Model:
            model = Model()
            await model.connect(
                uuid=model_uuid,
                endpoint=controller.endpoint,
                username=controller.user,
                password=controller.password,
                cacert=controller.ca_certificate,
            )
            return model

        self.model = self.wait(connect())
        run.cleanup.callback(lambda: self.wait(self.model.disconnect()))

    def wait(self, work: Coroutine[Any, Any, _T]) -> _T:
        return self._runner.run(asyncio.wait_for(work, PATIENCE))

    def run_action(self, unit: str, action: str) -> tuple[str, dict[str, Any]]:
        """The task's id and results."""
        task = self.wait(self.wait(self.model.units[unit].run_action(action)).wait())
        return task.entity_id, task.results

    def exec(self, unit: str, script: str) -> str:
        """The script's output."""
        return str(self.wait(self.model.units[unit].run(script, block=True)).results["stdout"])
