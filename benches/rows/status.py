"""The status of an instance on a real controller."""

import json
import time
from collections.abc import Iterator
from functools import partial

from benches.peers.bare_juju import BareJuju
from benches.processes import since
from benches.report import Line, faster
from benches.rig import Rig
from benches.run import Run, check, take_turns
from benches.server import Server, check_active
from benches.workloads import one_machine_bundle

_APPLICATIONS = 5


def status(run: Run) -> Iterator[Line]:
    rig = Rig(run)
    server = Server(run, rig)
    name = rig.install(server, one_machine_bundle(run, _APPLICATIONS))
    bare = BareJuju(run, rig, server.model_uuid(name))

    def with_charmline(*, skip_drift: bool) -> float:
        start = time.perf_counter()
        answer = server.client.get_instance_status(name, skip_drift=skip_drift)
        elapsed = since(start)
        check_active(answer.model, _APPLICATIONS)
        check(not answer.drift and not answer.drift_error, f"it found drift: {answer}")
        return elapsed

    def with_bare_client(configs_of: list[str]) -> float:
        start = time.perf_counter()
        answer = bare.status(configs_of)
        elapsed = since(start)
        check(len(answer["applications"]) == _APPLICATIONS, f"the controller gave {answer}")
        return elapsed

    def with_juju() -> float:
        start = time.perf_counter()
        output = rig.juju("status", "-m", name, "--format=json")
        elapsed = since(start)
        check(len(json.loads(output)["applications"]) == _APPLICATIONS, f"juju gave {output}")
        return elapsed

    plain, drift, peer, plain_floor, drift_floor = take_turns(
        run.pick(50, quick=5),
        partial(with_charmline, skip_drift=True),
        partial(with_charmline, skip_drift=False),
        with_juju,
        partial(with_bare_client, []),
        partial(with_bare_client, list(bare.status([])["applications"])),
    )
    work = f"Status of {_APPLICATIONS} applications on {rig.series}"
    yield Line(work, "ms", plain, None, "`juju status`", peer)
    yield Line(work, "ms", plain, None, "a bare client", plain_floor)
    yield Line(f"{work}, with drift", "ms", drift, faster(5), "`juju status`", peer)
    yield Line(f"{work}, with drift", "ms", drift, None, "a bare client", drift_floor)
