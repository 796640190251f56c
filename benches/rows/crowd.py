"""Waits among many pods."""

from collections.abc import Iterator

from benches.cluster import Cluster
from benches.report import Line, never_over, within
from benches.run import Run
from benches.server import Server
from benches.waiters import Waiter, object_target

_PODS = "/api/v1/namespaces/default/pods"
_SHARDS = 4
_CHANGES = 600


def pods(run: Run) -> Iterator[Line]:
    cluster, many = Cluster(run), run.pick(10_000, quick=1000)
    few = many // 10
    _create(cluster, range(few))
    _, few_costs = _measure(run, cluster, few)
    _create(cluster, range(few, many))
    peak, many_costs = _measure(run, cluster, many)
    work = f"2 named and {_SHARDS} selector waits on {many:,} pods"
    yield Line(f"{work}, peak resident", "MiB", [peak], never_over(150))
    for what, ours, theirs in zip(("no verdict", "a verdict"), many_costs, few_costs, strict=True):
        change = f"The same, CPU for a change of {what}"
        yield Line(change, "ms", [ours], within(1.5), f"{few:,} pods", [theirs])


def _measure(run: Run, cluster: Cluster, count: int) -> tuple[float, list[float]]:
    """Between them, the selectors match every pod."""
    with run.scope() as fresh:
        server = Server(fresh, kubeconfig=cluster.kubeconfig)
        targets = [object_target(f"pods/pod-{number}") for number in range(2)]
        targets += [object_target("pods", f"shard={shard}") for shard in range(_SHARDS)]
        waiters = [Waiter(server, target) for target in targets]
        for waiter in waiters:
            waiter.until_pending("waiting for")

        def cost(name: str, *, is_relevant: bool) -> float:
            mark = f"{name}{count}"
            before = server.process.cpu_seconds()
            for number in range(_CHANGES):
                pod = f"{_PODS}/pod-{number % count}"
                if is_relevant:
                    _report(cluster, pod, f"{mark}No{number}")
                else:
                    cluster.write("PATCH", pod, {"metadata": {"labels": {mark: str(number)}}})
            # Changes come in order, so a wait that tells of this one has seen the others.
            for shard, waiter in enumerate(waiters[-_SHARDS:]):
                _report(cluster, f"{_PODS}/pod-{shard}", f"{mark}Last")
                waiter.until_pending(f"{mark}Last")
            return (server.process.cpu_seconds() - before) * 1000 / _CHANGES

        costs = [cost("Quiet", is_relevant=False), cost("Loud", is_relevant=True)]
        return server.process.peak_resident(), costs


def _report(cluster: Cluster, pod: str, reason: str) -> None:
    condition = {"type": "Ready", "status": "False", "reason": reason}
    cluster.write("PATCH", f"{pod}/status", {"status": {"conditions": [condition]}})


def _create(cluster: Cluster, numbers: range) -> None:
    variables = [{"name": f"SETTING_{number}", "value": "x" * 40} for number in range(10)]
    spec = {"containers": [{"name": "app", "image": "example.invalid/app", "env": variables}]}
    for number in numbers:
        metadata = {"name": f"pod-{number}", "labels": {"shard": str(number % _SHARDS)}}
        cluster.write("POST", _PODS, {"metadata": metadata, "spec": spec})
