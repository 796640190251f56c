"""Each tool's way to make a change and wait for it, with its default settings."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import jubilant
from juju.errors import JujuError

import charmline
from benches.peers.libjuju import Libjuju
from benches.run import PATIENCE
from benches.server import Server
from benches.workloads import APPLICATION

# A change is a new value of the option `change`, or a charm's archive.
Change = int | Path
# It says whether the tool reported success.
Changer = Callable[[Change], bool]


def with_charmline(server: Server, name: str, settle: float | None, change: Change) -> bool:
    source = change if isinstance(change, Path) else None
    parameters = {} if source else {APPLICATION: {"config": {"change": change}}}
    with suppress(charmline.CharmlineError):
        server.client.upgrade(
            name,
            source,
            parameters=parameters,
            keep_parameters=True,
            settle=settle,
            timeout=PATIENCE,
        ).result()
        return True
    return False


def with_jubilant(name: str, ready: Callable[[jubilant.Status], bool], change: Change) -> bool:
    juju = jubilant.Juju(model=name)
    if isinstance(change, Path):
        juju.refresh(APPLICATION, path=change)
    else:
        juju.config(APPLICATION, {"change": change})
    with suppress(jubilant.WaitError):
        juju.wait(ready, error=jubilant.any_error)
        return True
    return False


def is_active_and_idle(status: jubilant.Status) -> bool:
    return jubilant.all_active(status) and jubilant.all_agents_idle(status)


def with_libjuju(libjuju: Libjuju, change: Change) -> bool:
    application = libjuju.model.applications[APPLICATION]
    if isinstance(change, Path):
        libjuju.wait(application.refresh(path=change))
    else:
        libjuju.wait(application.set_config({"change": str(change)}))
    with suppress(JujuError):
        libjuju.wait(libjuju.model.wait_for_idle(status="active"))
        return True
    return False
