"""A trivial action, from the call to its result."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import charmline
from benches.peers.bare_juju import BareJuju
from benches.peers.libjuju import Libjuju
from benches.processes import since, time_command
from benches.report import Line, faster, never_over, within
from benches.run import PATIENCE, Run, check, take_turns
from benches.sandbox import Sandbox, list_calls
from benches.server import Server
from benches.workloads import ACTION, APPLICATION, CHARM

_MODEL = "actions"
_SERIES = ("3.6", "4.0")
_POLL = "Action.Actions"

# A task's id and results.
_Task = tuple[str, Mapping[str, object]]


def beside_libjuju(run: Run) -> Iterator[Line]:
    sandbox = Sandbox(run)
    server = _serve(run, sandbox)
    libjuju = Libjuju(run, sandbox)
    client, command, peer = take_turns(
        run.pick(100, quick=5),
        partial(_time, partial(_through_client, server)),
        partial(_time_command, run, server),
        partial(_time, lambda: libjuju.wait(libjuju.run_action(_MODEL, APPLICATION, ACTION))),
    )
    beside = "python-libjuju, as N2VC uses it"
    yield Line("Action", "ms", client, faster(20), beside, peer)
    yield Line("Action through `charmline run`", "ms", command, faster(20), beside, peer)


def beside_floor(run: Run) -> Iterator[Line]:
    for series in _SERIES:
        with run.scope() as timing:
            sandbox = Sandbox(timing, series)
            server = _serve(timing, sandbox)
            bare = BareJuju(timing, sandbox, server.model_uuid(_MODEL))
            ours, floor = take_turns(
                run.pick(300, quick=20),
                partial(_time, partial(_through_client, server)),
                partial(_time, partial(bare.run_action, APPLICATION, ACTION)),
                warm_up=3,
            )
        yield Line(f"Action on {series}", "ms", ours, within(2), "a bare client", floor)
        with run.scope() as counting:
            yield from _count_calls(counting, series)


def _count_calls(run: Run, series: str) -> Iterator[Line]:
    sandbox = Sandbox(run, series, record=True)
    server = _serve(run, sandbox)
    _through_client(server)
    sandbox.take_calls()
    opened = sandbox.connections_opened()
    each = []
    for _ in range(run.pick(50, quick=5)):
        _check_ran(_through_client(server))
        each.append(sandbox.take_calls())
    total = sum(each, Counter[str]())
    yield Line(
        f"Action on {series}, controller calls besides polls",
        "calls",
        [calls.total() - calls[_POLL] for calls in each],
        never_over(4),
        note=f"{len(each)} actions made {list_calls(total)}.",
    )
    new = max(sandbox.connections_opened() - opened, total["Admin.Login"])
    yield Line(f"Action on {series}, new connections or logins", "in all", [new], never_over(0))


def _serve(run: Run, sandbox: Sandbox) -> Server:
    server = Server(run, sandbox)
    server.install(_MODEL, CHARM)
    return server


def _through_client(server: Server) -> _Task:
    (task,) = server.client.run_action(_MODEL, APPLICATION, ACTION, timeout=PATIENCE).result().tasks
    return task.id, charmline.from_struct(task.results)


def _time(act: Callable[[], _Task]) -> float:
    start = time.perf_counter()
    task = act()
    elapsed = since(start)
    _check_ran(task)
    return elapsed


def _time_command(run: Run, server: Server) -> float:
    flags = ["--server", server.address, "--output", "json"]
    elapsed, output = time_command(run, run.binary, "run", _MODEL, APPLICATION, ACTION, *flags)
    (task,) = json.loads(output.splitlines()[-1])["outcome"]["runAction"]["tasks"]
    _check_ran((task["id"], task["results"]))
    return elapsed


def _check_ran(task: _Task) -> None:
    id, results = task
    check(results.get("task") == id, f"task {id} gave {results}")
