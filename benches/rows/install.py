"""A bundle of local charms, from its folder to every unit active."""

import itertools
import time
from collections.abc import Iterator

from benches.peers.libjuju import Libjuju, deploy_bundle
from benches.processes import since
from benches.report import Line, faster
from benches.run import PATIENCE, Run, take_turns
from benches.sandbox import Sandbox
from benches.server import Server, check_active
from benches.workloads import local_bundle
from charmline.v1.model_service_pb2 import CreateModelRequest, DestroyModelRequest

_APPLICATIONS = 30


def install(run: Run) -> Iterator[Line]:
    sandbox = Sandbox(run)
    server = Server(run, sandbox)
    client, libjuju = server.client, Libjuju(run, sandbox)
    names = (f"bundle-{number}" for number in itertools.count())

    def with_charmline() -> float:
        name, folder = next(names), local_bundle(run, _APPLICATIONS)
        start = time.perf_counter()
        server.install(name, folder)
        elapsed = since(start)
        check_active(server.status(name), _APPLICATIONS)
        server.uninstall(name)
        return elapsed

    def with_libjuju() -> float:
        name, folder = next(names), local_bundle(run, _APPLICATIONS)
        create, destroy = CreateModelRequest(model=name), DestroyModelRequest(model=name)
        for options in (create.options, destroy.options):
            options.timeout.FromSeconds(int(PATIENCE))
        client.follow(client.models.CreateModel, create).result()
        with run.scope() as connected:
            model = libjuju.open(connected, server.model_uuid(name))
            start = time.perf_counter()
            libjuju.wait(deploy_bundle(model, folder, _APPLICATIONS))
            elapsed = since(start)
        client.follow(client.models.DestroyModel, destroy).result()
        return elapsed

    rounds, warm_up = run.pick((7, 1), quick=(1, 0))
    peer, ours = take_turns(rounds, with_libjuju, with_charmline, warm_up=warm_up)
    work = f"Install of {_APPLICATIONS} applications"
    yield Line(work, "ms", ours, faster(3), "python-libjuju", peer)
