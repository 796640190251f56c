"""What many waiters on one model cost its controller."""

import time
from collections import Counter
from collections.abc import Iterator

from benches.held_model import HeldModel
from benches.report import Line, within
from benches.run import Run
from benches.sandbox import Sandbox, list_calls
from benches.server import Server
from benches.waiters import start_waiting

_WAITERS = 1000


def waiters(run: Run) -> Iterator[Line]:
    for series in ("3.6", "4.0"):
        many_arriving, many_after = _count_calls(run, series, _WAITERS)
        one_arriving, one_after = _count_calls(run, series, 1)
        yield Line(
            f"{_WAITERS:,} waiters on one {series} model",
            "calls",
            [(many_arriving + many_after).total()],
            within(1.5),
            "1 waiter",
            [(one_arriving + one_after).total()],
            note=f"arriving took {list_calls(many_arriving)}, and the rest "
            f"{list_calls(many_after)}. One waiter took {list_calls(one_arriving)}, and then "
            f"{list_calls(one_after)}.",
        )


def _count_calls(outer: Run, series: str, count: int) -> tuple[Counter[str], Counter[str]]:
    """The calls until all are waiting, and from then until all have ended."""
    with outer.scope() as run:
        sandbox = Sandbox(run, series, record=True)
        server = Server(run, sandbox)
        model = HeldModel(sandbox, server)
        sandbox.take_calls()
        waiting = start_waiting(server, [model.target] * count)
        arriving = sandbox.take_calls()
        # The time for which the model stays unready is part of the workload.
        time.sleep(run.pick(8, quick=2))
        model.release()
        for waiter in waiting:
            waiter.until_ready()
        return arriving, sandbox.take_calls()
