"""Samples, targets, and the Markdown that shows them."""

import math
import os
import platform
import re
import statistics
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benches.run import PATIENCE


@dataclass(frozen=True)
class Target:
    """A bound on a line's ratio, or on charmline's own samples."""

    text: str
    # None if the peer that it needs was not measured.
    holds: Callable[["Line"], bool | None]
    peer_over_ours: bool = False


@dataclass(frozen=True)
class Line:
    work: str
    unit: str
    ours: Sequence[float]
    target: Target | None = None
    beside: str = ""
    theirs: Sequence[float] = ()
    note: str = ""

    @property
    def ratio(self) -> float | None:
        if not self.theirs:
            return None
        above, below = statistics.median(self.ours), statistics.median(self.theirs)
        if self.target and self.target.peer_over_ours:
            above, below = below, above
        return above / below if below else None


def faster(times: float) -> Target:
    return Target(f"{times}x faster", _ratio(lambda it: it >= times), peer_over_ours=True)


def within(times: float) -> Target:
    return Target(f"within {times}x", _ratio(lambda it: it <= times))


def median_under(limit: float) -> Target:
    return Target(f"under {limit:,}", lambda line: statistics.median(line.ours) < limit)


def never_over(limit: float) -> Target:
    return Target(f"never over {limit:,}", lambda line: max(line.ours) <= limit)


def _ratio(test: Callable[[float], bool]) -> Callable[[Line], bool | None]:
    return lambda line: None if line.ratio is None else test(line.ratio)


def table(lines: Sequence[Line]) -> str:
    samples = ["Median", "p99", "n"]
    head = ["Work", "Unit", *samples, "Beside", *samples, "Ratio", "Target", "Holds"]
    rows = [head, ["---"] * len(head), *map(_cells, lines)]
    notes = [f"- {line.work}: {line.note}" for line in lines if line.note]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", *notes])


def _cells(line: Line) -> list[str]:
    verdicts = {True: "yes", False: "**no**", None: "**not measured**"}
    return [
        line.work,
        line.unit,
        *_summary(line.ours),
        line.beside,
        *_summary(line.theirs),
        "" if line.ratio is None else f"{_number(line.ratio)}x",
        line.target.text if line.target else "",
        verdicts[line.target.holds(line)] if line.target else "",
    ]


def _summary(samples: Sequence[float]) -> list[str]:
    if not samples:
        return ["", "", ""]
    p99 = sorted(samples)[math.ceil(len(samples) * 0.99) - 1]
    return [_number(statistics.median(samples)), _number(p99), f"{len(samples):,}"]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def machine(scratch: Path) -> str:
    """The hardware, and the file system that the stores are on."""
    models = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    command = ["df", "--output=fstype", str(scratch)]
    file_system = subprocess.check_output(command, text=True, timeout=PATIENCE).split()[-1]
    return (
        f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}, "
        f"{memory:.0f} GiB, Linux {platform.release()}, stores on {file_system}, "
        f"Python {platform.python_version()}, load {os.getloadavg()[0]:.1f} at the start"
    )
