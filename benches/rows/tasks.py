"""A trivial action and a trivial command on a real controller, from the call to the result."""

import json
import random
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import jubilant

import charmline
from benches.peers.bare_juju import BareJuju
from benches.peers.libjuju import Libjuju
from benches.processes import since
from benches.report import Line, within
from benches.rig import Rig
from benches.run import PATIENCE, Run, check, take_turns
from benches.server import Server
from benches.workloads import ACTION, APPLICATION, CHARM

_UNIT = f"{APPLICATION}/0"
_SCRIPT = "echo done"
_FLOOR = "a bare client"

# Each side says whether its work was done.
_Sides = dict[str, Callable[[], bool]]


def tasks(run: Run) -> Iterator[Line]:
    rig = Rig(run)
    server = Server(run, rig)
    model, client = rig.install(server, CHARM), server.client
    bare, juju = BareJuju(run, rig, server.model_uuid(model)), jubilant.Juju(model=model)

    def our_action() -> bool:
        (task,) = client.run_action(model, APPLICATION, ACTION, timeout=PATIENCE).result().tasks
        return _identifies(task.id, charmline.from_struct(task.results))

    def command_action() -> bool:
        task = json.loads(rig.juju("run", "-m", model, "--format=json", _UNIT, ACTION))[_UNIT]
        return _identifies(task["id"], task["results"])

    def jubilant_action() -> bool:
        task = juju.run(_UNIT, ACTION)
        return _identifies(task.id, task.results)

    def our_exec() -> bool:
        (task,) = client.exec(model, [_UNIT], script=_SCRIPT, timeout=PATIENCE).result().tasks
        return _is_done(task.stdout)

    actions: _Sides = {
        _FLOOR: lambda: _identifies(*bare.run_action(APPLICATION, ACTION)),
        "`juju run`": command_action,
        "jubilant": jubilant_action,
    }
    commands: _Sides = {
        _FLOOR: lambda: _is_done(bare.exec(_UNIT, _SCRIPT)),
        "`juju exec`": lambda: _is_done(rig.juju("exec", "-m", model, "-u", _UNIT, _SCRIPT)),
        "jubilant": lambda: _is_done(juju.exec(_SCRIPT, unit=_UNIT).stdout),
    }
    if rig.suits_libjuju:
        libjuju = Libjuju(run, rig, server.model_uuid(model))
        actions["python-libjuju"] = lambda: _identifies(*libjuju.run_action(_UNIT, ACTION))
        commands["python-libjuju"] = lambda: _is_done(libjuju.exec(_UNIT, _SCRIPT))
    yield from _compare(run, f"An action on {rig.series}", our_action, actions)
    yield from _compare(run, f"An exec on {rig.series}", our_exec, commands)


def _compare(run: Run, work: str, ours: Callable[[], bool], peers: _Sides) -> Iterator[Line]:
    sides = [partial(_time, side) for side in (ours, *peers.values())]
    own, *others = take_turns(run.pick(60, quick=3), *sides)
    for peer, samples in zip(peers, others, strict=True):
        yield Line(work, "ms", own, within(1.1) if peer == _FLOOR else None, peer, samples)


def _time(side: Callable[[], bool]) -> float:
    # A controller passes changes on by a clock. Without a pause, each side would start at the
    # same point of it, and that point would depend on the side before.
    time.sleep(random.uniform(0, 0.25))
    start = time.perf_counter()
    check(side(), "a task gave the wrong result")
    return since(start)


def _identifies(id: str, results: Mapping[str, object]) -> bool:
    return str(results.get("task")) == str(id)


def _is_done(output: str) -> bool:
    return output.strip() == "done"
