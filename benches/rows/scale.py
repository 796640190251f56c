"""Ten times the work. Each sample has a new server, so that its peak is the work's own."""

import json
import secrets
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import charmline
from benches.cluster import KIND, Cluster
from benches.held_model import HeldModel
from benches.processes import since
from benches.report import Line, Target, within
from benches.rows.store import time_upload
from benches.run import Run, check, take_turns
from benches.sandbox import Sandbox
from benches.server import Server, check_active
from benches.waiters import Waiter, application_target, object_target, start_waiting
from benches.workloads import placeholder_bundle
from charmline.v1.connector_service_pb2 import ListInstancesRequest
from charmline.v1.operation_service_pb2 import ListOperationsRequest

_FACTOR = 10
_LINEAR = within(11)
_FLAT = within(1.25)
# How many operations run at a time while a store is filled.
_BATCH = 50


@dataclass(frozen=True)
class _Figure:
    name: str
    unit: str
    value: float
    target: Target = _LINEAR


def streams(run: Run) -> Iterator[Line]:
    return _compare(run, "streams", run.pick(300, quick=50), _hold_streams)


def applications(run: Run) -> Iterator[Line]:
    return _compare(run, "applications", run.pick(30, quick=10), _install)


def objects(run: Run) -> Iterator[Line]:
    cluster, usual = Cluster(run), run.pick(300, quick=30)
    for number in range(usual * _FACTOR):
        labels = {f"among-{size}": "yes" for size in (usual, usual * _FACTOR) if number < size}
        cluster.create(f"object-{number}", labels)
        cluster.set_status(f"object-{number}", ready=True)
    return _compare(run, "objects", usual, partial(_wait_for_objects, cluster))


def tenants(run: Run) -> Iterator[Line]:
    return _compare(run, "tenants", run.pick(20, quick=3), _serve_tenants)


def operations(run: Run) -> Iterator[Line]:
    return _compare(run, "stored operations", run.pick(500, quick=_BATCH), _fill_store)


def artifact(run: Run) -> Iterator[Line]:
    return _compare(run, "MiB uploaded", run.pick(32, quick=16), _upload)


def _compare(
    run: Run, what: str, usual: int, measure: Callable[[Run, int], list[_Figure]]
) -> Iterator[Line]:
    def sample(size: int) -> list[_Figure]:
        with run.scope() as fresh:
            return measure(fresh, size)

    large = usual * _FACTOR
    smalls, larges = take_turns(
        run.pick(3, quick=1), partial(sample, usual), partial(sample, large), warm_up=0
    )
    for index, figure in enumerate(smalls[0]):
        yield Line(
            f"{large:,} {what}, {figure.name}",
            figure.unit,
            [figures[index].value for figures in larges],
            figure.target,
            f"{usual:,}",
            [figures[index].value for figures in smalls],
        )


def _hold_streams(run: Run, count: int) -> list[_Figure]:
    sandbox = Sandbox(run)
    server = Server(run, sandbox)
    model = HeldModel(sandbox, server)
    before, start = server.process.resident(), time.perf_counter()
    waiters = start_waiting(server, [model.target] * count)
    model.release()
    for waiter in waiters:
        waiter.until_ready()
    return _cost(server, before, since(start))


def _install(run: Run, count: int) -> list[_Figure]:
    server, bundle = Server(run, Sandbox(run)), placeholder_bundle(count)
    server.install("warm", placeholder_bundle(1))
    before, start = server.process.resident(), time.perf_counter()
    server.install("wide", bundle)
    cost = _cost(server, before, since(start))
    check_active(server.status("wide"), count)
    return cost


def _wait_for_objects(cluster: Cluster, run: Run, count: int) -> list[_Figure]:
    server = Server(run, kubeconfig=cluster.kubeconfig)
    Waiter(server, object_target(f"{KIND}/object-0")).until_ready()
    before, start = server.process.resident(), time.perf_counter()
    Waiter(server, object_target(KIND, f"among-{count}=yes")).until_ready()
    return _cost(server, before, since(start))


def _serve_tenants(run: Run, count: int) -> list[_Figure]:
    tokens = {f"tenant-{number}": secrets.token_hex() for number in range(count)}
    callers = [
        {"name": name, "role": "operator", "token": token, "models": [name]}
        for name, token in tokens.items()
    ]
    config = run.folder() / "charmline.yaml"
    config.write_text(json.dumps({"access": {"callers": callers}}))
    server = Server(run, Sandbox(run), config=config, token=tokens["tenant-0"])
    before, start = server.process.resident(), time.perf_counter()
    for name, token in tokens.items():
        with charmline.connect(server.address, token=token) as client:
            client.install(name, placeholder_bundle(1), settle=0).result()
            listed = client.call(client.connector.ListInstances, ListInstancesRequest()).instances
            check([it.name for it in listed] == [name], f"{name} saw {listed}")
    return _cost(server, before, since(start))


def _fill_store(run: Run, count: int) -> list[_Figure]:
    sandbox = Sandbox(run)
    server = Server(run, sandbox)
    server.install("ready", placeholder_bundle(1))
    target = application_target("ready", "app0")
    before, start = server.process.resident(), time.perf_counter()
    for _ in range(count // _BATCH):
        for waiter in [Waiter(server, target) for _ in range(_BATCH)]:
            waiter.until_ready()
    cost = _cost(server, before, since(start))
    server.stop()

    server = Server(run, sandbox, state=server.state)
    (listings,) = take_turns(5, partial(_time_listing, server, count + 1))
    return [
        *cost,
        _Figure("restart", "ms", server.milliseconds_to_serve),
        _Figure("listing them all", "ms", statistics.median(listings)),
    ]


def _time_listing(server: Server, expected: int) -> float:
    request, count, start = ListOperationsRequest(), 0, time.perf_counter()
    while True:
        page = server.client.call(server.client.operations.ListOperations, request)
        count += len(page.operations)
        if not page.next_page_token:
            check(count == expected, f"the store has {count} operations, not {expected}")
            return since(start)
        request.page_token = page.next_page_token


def _upload(run: Run, mebibytes: int) -> list[_Figure]:
    server = Server(run)
    elapsed = time_upload(server, mebibytes)
    return [
        _Figure("time", "ms", elapsed),
        _Figure("peak resident", "MiB", server.process.peak_resident(), _FLAT),
    ]


def _cost(server: Server, resident_before: float, milliseconds: float) -> list[_Figure]:
    return [
        _Figure("time", "ms", milliseconds),
        _Figure("memory added", "MiB", server.process.peak_resident() - resident_before),
    ]
