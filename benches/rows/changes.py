"""Whether each tool's wait tells the truth about a change, and how soon."""

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import jubilant

from benches.peers import changers
from benches.peers.libjuju import Libjuju
from benches.report import Line, Target, never_over
from benches.rig import Rig
from benches.run import PATIENCE, BenchError, Run, check
from benches.server import Server
from benches.workloads import CHARM, packed_charm
from charmline.v1.status_pb2 import UnitStatus

_OURS = "charmline"
# It shows how much of the delay is the settle period.
_OURS_HURRIED = "charmline with a settle of 1 s"
# The tools take turns. Each has this many models, and changes them side by side.
_LANES = 5
_POLL_SECONDS = 0.25
_SOONER = Target("sooner", lambda line: None if line.ratio is None else line.ratio < 1)


@dataclass(frozen=True)
class _Verdict:
    is_false_success: bool
    # Seconds from the end of the last hook until the tool returned, if it was right to succeed.
    delay: float | None = None


def changes(run: Run) -> Iterator[Line]:
    rig = Rig(run)
    server = Server(run, rig)
    tools: dict[str, Callable[[Run, str], changers.Changer]] = {
        _OURS: lambda _, name: partial(changers.with_charmline, server, name, None),
        _OURS_HURRIED: lambda _, name: partial(changers.with_charmline, server, name, 1),
        "jubilant, `all_active`": lambda _, name: partial(
            changers.with_jubilant, name, jubilant.all_active
        ),
        "jubilant, also `all_agents_idle`": lambda _, name: partial(
            changers.with_jubilant, name, changers.is_active_and_idle
        ),
    }
    if rig.suits_libjuju:
        tools["python-libjuju"] = lambda lane, name: partial(
            changers.with_libjuju, Libjuju(lane, rig, server.model_uuid(name))
        )

    def drive(tool: str, name: str) -> list[_Verdict]:
        with run.scope() as lane:
            return list(_Lane(lane, rig, server, name, tools[tool](lane, name)).verdicts())

    def turn(tool: str) -> list[_Verdict]:
        count = run.pick(_LANES, quick=1)
        with run.scope() as scope, ThreadPoolExecutor(count) as pool:
            names = list(pool.map(lambda _: Rig(scope).install(server, CHARM), range(count)))
            # Commands that look a new model up at the same time can drop each other's entries.
            rig.juju("models")
            return [it for lane in pool.map(partial(drive, tool), names) for it in lane]

    yield from _lines(rig.series, {tool: turn(tool) for tool in tools})


@dataclass(frozen=True)
class _Lane:
    run: Run
    rig: Rig
    server: Server
    name: str
    change: changers.Changer

    def verdicts(self) -> Iterator[_Verdict]:
        values, editions = self.run.pick((20, 4), quick=(3, 2))
        for value in range(1, values + 1):
            yield self._judge(value, f"0 {value} ")
        for edition in range(1, editions):
            yield self._judge(packed_charm(self.run, edition), f"{edition} {values} ")
        has_succeeded = self.change(packed_charm(self.run, editions, fails=True))
        self._await(lambda unit: "hook failed" in unit.workload.message + unit.agent.message)
        yield _Verdict(is_false_success=has_succeeded)

    def _judge(self, change: changers.Change, record: str) -> _Verdict:
        check(self.change(change), f"a good change to {self.name} was reported as failed")
        returned = time.time()
        unit = self._await(
            lambda unit: unit.workload.message.startswith(record) and unit.agent.raw_state == "idle"
        )
        delay = returned - float(unit.workload.message.removeprefix(record))
        return _Verdict(is_false_success=True) if delay < 0 else _Verdict(False, delay)

    def _await(self, has_come: Callable[[UnitStatus], bool]) -> UnitStatus:
        for _ in range(int(PATIENCE / _POLL_SECONDS)):
            unit = self.server.status(self.name).applications[0].units[0]
            if has_come(unit):
                return unit
            time.sleep(_POLL_SECONDS)
        raise BenchError(f"a change never reached {self.name}: {unit}")


def _lines(series: str, verdicts: dict[str, list[_Verdict]]) -> Iterator[Line]:
    wrong = {tool: sum(it.is_false_success for it in all) for tool, all in verdicts.items()}
    delays = {
        tool: [it.delay for it in all if it.delay is not None] for tool, all in verdicts.items()
    }
    peers = [tool for tool in verdicts if tool != _OURS]
    work = f"False successes in {len(verdicts[_OURS])} changes on {series}"
    for peer in peers:
        yield Line(work, "in all", [wrong[_OURS]], never_over(0), peer, [wrong[peer]])
    truthful = (peer for peer in peers if not wrong[peer] and peer != _OURS_HURRIED)
    quickest = min(truthful, key=lambda peer: statistics.median(delays[peer]), default=None)
    work = f"From the last hook to success on {series}"
    for peer in peers:
        target = _SOONER if peer == quickest else None
        yield Line(work, "s", delays[_OURS], target, peer, delays[peer])
