"""A server with a controller and nothing to do."""

import time
from collections.abc import Iterator

from benches.report import Line, median_under
from benches.run import Run
from benches.sandbox import Sandbox
from benches.server import Server

# Long enough for what follows a start, such as the first login, to be counted.
_IDLE_SECONDS = 2


def idle(run: Run) -> Iterator[Line]:
    sandbox = Sandbox(run)
    first, again, resident, anonymous = [], [], [], []
    for _ in range(run.pick(20, quick=3)):
        new = Server(run, sandbox)
        new.stop()
        restarted = Server(run, sandbox, state=new.state)
        restarted.stop()
        first.append(new.milliseconds_to_serve)
        again.append(restarted.milliseconds_to_serve)
    for _ in range(run.pick(3, quick=1)):
        server = Server(run, sandbox)
        time.sleep(_IDLE_SECONDS)
        resident.append(server.process.resident())
        anonymous.append(server.process.anonymous())
        server.stop()
    yield Line("Idle server, resident", "MiB", resident)
    yield Line("Idle server, without its code's pages", "MiB", anonymous)
    yield Line("Spawn to first reply, new store", "ms", first, median_under(100))
    yield Line("Spawn to first reply, existing store", "ms", again, median_under(100))
