"""Waiting for Kubernetes objects."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benches.cluster import KIND, Cluster
from benches.peers.bare_watch import BareWatch
from benches.peers.kubectl import start_kubectl_waits
from benches.processes import Process, since
from benches.report import Line, median_under, never_over, within
from benches.run import BenchError, Run, take_turns
from benches.server import Server
from benches.waiters import Waiter, object_target, start_waiting

_OUTAGE_SECONDS = 20
_WAITS = 1000
# Lets the work of starting a wait die down, so that only noticing is timed.
_QUIET_SECONDS = 0.02


def ready(run: Run) -> Iterator[Line]:
    cluster = Cluster(run)
    server = Server(run, kubeconfig=cluster.kubeconfig)
    names = (f"object-{number}" for number in itertools.count())

    def time_write(name: str, notice: Callable[[], None]) -> float:
        time.sleep(_QUIET_SECONDS)
        start = time.perf_counter()
        cluster.send_status(name, ready=True)
        notice()
        elapsed = since(start)
        cluster.reply()
        return elapsed

    # Each side first hears of another change, which proves that its watch is open.
    def with_charmline() -> float:
        name = next(names)
        cluster.create(name)
        (waiter,) = _wait_for(server, [name])
        cluster.set_status(name, ready=False, reason="Watched")
        waiter.until_pending("Watched")
        return time_write(name, waiter.until_ready)

    def with_bare_watch() -> float:
        name = next(names)
        with run.scope() as watching:
            watch = BareWatch(watching, cluster, name, cluster.create(name))
            cluster.set_status(name, ready=False, reason="Watched")
            watch.until(ready=False)
            return time_write(name, partial(watch.until, ready=True))

    ours, floor = take_turns(run.pick(150, quick=15), with_charmline, with_bare_watch, warm_up=3)
    yield Line("An object turns ready", "ms", ours, within(1.5), "a bare watch", floor)


def outage(run: Run) -> Iterator[Line]:
    count, patience = run.pick((10, 90), quick=(3, 10))
    # First, so that it is joined last, when what its threads read from has been stopped.
    listeners = run.cleanup.enter_context(ThreadPoolExecutor(2 * count))
    cluster = Cluster(run)
    server = Server(run, kubeconfig=cluster.kubeconfig)
    names = _create(cluster, count)
    waiters = _wait_for(server, names)
    kubectls = start_kubectl_waits(run, cluster, names)

    def hear_charmline(waiter: Waiter) -> float:
        waiter.until_ready()
        return time.perf_counter()

    def hear_kubectl(kubectl: Process) -> float | None:
        try:
            kubectl.read_until("condition met", patience)
        except BenchError:
            return None
        return time.perf_counter()

    start = time.perf_counter()
    cluster.outage(_OUTAGE_SECONDS)
    note = f"writes failed for {since(start) / 1000:.0f} s."
    hearing = listeners.map(hear_charmline, waiters)
    peer_hearing = listeners.map(hear_kubectl, kubectls)
    written = []
    for name in names:
        cluster.set_status(name, ready=True)
        written.append(time.perf_counter())

    # A watch can tell of a write before its reply does.
    ours = [max(0, heard - at) for heard, at in zip(hearing, written, strict=True)]
    peer = [max(0, heard - at) for heard, at in zip(peer_hearing, written, strict=True) if heard]
    if len(peer) < count:
        note += f" Left out: {count - len(peer)} kubectl waits that failed or took {patience} s."
    work = f"The same after a {_OUTAGE_SECONDS} s outage"
    yield Line(work, "s", ours, never_over(2), "`kubectl wait`", peer, note)


def waits(run: Run) -> Iterator[Line]:
    cluster = Cluster(run)
    names = _create(cluster, _WAITS)
    with run.scope() as peer:
        kubectls = start_kubectl_waits(peer, cluster, names[: run.pick(50, quick=5)])
        each = statistics.mean(kubectl.proportional() for kubectl in kubectls)

    server = Server(run, kubeconfig=cluster.kubeconfig)
    start = time.perf_counter()
    waiters = _wait_for(server, names)
    arrival, waiting = since(start), server.process.resident()
    for name in names:
        cluster.set_status(name, ready=True)
    for waiter in waiters:
        waiter.until_ready()
    yield Line(
        f"{_WAITS:,} concurrent waits, peak resident",
        "MiB",
        [server.process.peak_resident()],
        median_under(100),
        "`kubectl wait`, extrapolated",
        [each * _WAITS],
        note=f"all were waiting after {arrival:,.0f} ms, in {waiting:.0f} MiB. "
        f"{len(kubectls)} kubectl processes took {each:.1f} MiB each, sharing counted once.",
    )


def _create(cluster: Cluster, count: int) -> list[str]:
    names = [f"object-{number}" for number in range(count)]
    for name in names:
        cluster.create(name)
    return names


def _wait_for(server: Server, names: list[str]) -> list[Waiter]:
    return start_waiting(server, (object_target(f"{KIND}/{name}") for name in names))
