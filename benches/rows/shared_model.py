"""What a hundred waits on one model cost a real controller, and those who wait."""

import resource
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import jubilant

from benches.report import Line, within
from benches.rig import Rig
from benches.run import PATIENCE, Run, check
from benches.server import Server
from benches.waiters import application_target
from benches.workloads import APPLICATION, CHARM
from charmline.v1.readiness_service_pb2 import WaitRequest

_WAITS = 100
# A wait calls only these. The agents call others, and log in only as they start.
_CLIENTS_FACADES = {"Admin", "AllWatcher", "Application", "Client", "ModelManager", "Storage"}


@dataclass(frozen=True)
class _Cost:
    calls: Counter[str]
    controller_cpu: float
    own_cpu: float


def waiters(run: Run) -> Iterator[Line]:
    rig = Rig(run)
    server = Server(run, rig)
    name, seconds = rig.install(server, CHARM), run.pick(30, quick=5)

    def with_charmline() -> None:
        request = WaitRequest(targets=[application_target(name, "absent")])
        request.options.timeout.FromSeconds(seconds)
        calls = [server.client.readiness.Wait(request, timeout=PATIENCE) for _ in range(_WAITS)]
        for call in calls:
            outcome = next(event.outcome for event in call if event.HasField("outcome"))
            check(outcome.error.reason == "TIMEOUT", f"a wait ended with {outcome}")

    def with_jubilant(count: int) -> None:
        def wait(_: int) -> None:
            # So many commands can time out on their shared lock file. Such a wait starts again.
            while (left := end - time.monotonic()) > 0:
                with suppress(TimeoutError, jubilant.CLIError):
                    jubilant.Juju(model=name).wait(lambda it: "absent" in it.apps, timeout=left)

        end = time.monotonic() + seconds
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(wait, range(count)))

    def compare(model: str) -> Iterator[Line]:
        sides = with_charmline, partial(with_jubilant, _WAITS), partial(with_jubilant, 1)
        return _lines(model, *(_measure(rig, server, side) for side in sides))

    yield from compare(f"a quiet {rig.series}")
    rig.juju("run", "-m", name, "--background", f"{APPLICATION}/0", "churn")
    run.cleanup.callback(rig.juju, "exec", "-m", name, "--machine", "0", "touch /tmp/calm")
    yield from compare(f"a busy {rig.series}")


def _measure(rig: Rig, server: Server, wait: Callable[[], None]) -> _Cost:
    def own_cpu() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        waiting = time.process_time() + server.process.cpu_seconds()
        return waiting + children.ru_utime + children.ru_stime

    (calls_before, cpu_before), own_before = rig.load(), own_cpu()
    wait()
    own, (calls, cpu) = own_cpu() - own_before, rig.load()
    made = (calls - calls_before).items()
    calls = Counter({name: n for name, n in made if name.partition(".")[0] in _CLIENTS_FACADES})
    return _Cost(calls, cpu - cpu_before, own)


def _lines(model: str, ours: _Cost, peer: _Cost, lone: _Cost) -> Iterator[Line]:
    work, beside = f"{_WAITS} waits on {model} model", f"{_WAITS} jubilant waits"
    note = f"charmline made {_listed(ours.calls)}. jubilant made {_listed(peer.calls)}."
    calls = [ours.calls.total()], within(0.01), beside, [peer.calls.total()]
    yield Line(work, "calls", *calls, note=note)
    # On few cores, a hundred commands a second starve each other, and so make fewer calls.
    unstarved = f"one jubilant wait, times {_WAITS}", [lone.calls.total() * _WAITS]
    yield Line(work, "calls", [ours.calls.total()], within(0.01), *unstarved)
    cpu = [ours.controller_cpu], None, beside, [peer.controller_cpu]
    yield Line(f"{work}, the controller's CPU", "s", *cpu)
    yield Line(f"{work}, the waiters' CPU", "s", [ours.own_cpu], None, beside, [peer.own_cpu])


def _listed(calls: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in calls.most_common()) or "no calls"
