"""An upgrade of the example chart, until its new pod is ready and its last hook has run."""

import itertools
import os
import random
import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benches.processes import Process, since
from benches.report import Line, within
from benches.run import PATIENCE, ROOT, Run, UnavailableError, check, take_turns
from benches.server import Server

_CHART = ROOT / "examples" / "greeter"
_IMAGE = "rig.invalid/workload:1"


def upgrade(run: Run) -> Iterator[Line]:
    kubeconfig = os.environ.get("CHARMLINE_LIVE_KUBECONFIG")
    if not kubeconfig:
        raise UnavailableError("it needs a rig in which pods run")
    server = Server(run, kubeconfig=Path(kubeconfig))
    namespace, greetings = f"bench-{uuid.uuid4().hex[:8]}", map(str, itertools.count())

    def command(*words: str | Path) -> str:
        environment = {"KUBECONFIG": kubeconfig}
        return Process(run, *words, "-n", namespace, environment=environment).finish()

    def with_charmline(greeting: str) -> None:
        values = {"image": _IMAGE, "greeting": greeting}
        server.client.upgrade("ours", _CHART, values=values, timeout=PATIENCE).result()

    def with_helm(greeting: str) -> None:
        values = f"image={_IMAGE},greeting={greeting}"
        command("helm", "upgrade", "--install", "theirs", _CHART, "--wait", "--set-string", values)

    def timed(release: str, change: Callable[[str], None]) -> float:
        # The kubelet looks at its pods once a second, and the last turn ended just as it looked.
        time.sleep(random.random())
        greeting, start = f"greeting-{next(greetings)}", time.perf_counter()
        change(greeting)
        elapsed = since(start)
        pods = command("kubectl", "get", "pods", "-o", "yaml")
        check(greeting in pods, f"no pod of {release} has {greeting}")
        return elapsed

    run.cleanup.callback(command, "kubectl", "delete", "namespace", namespace, "--wait=false")
    values = {"image": _IMAGE}
    server.client.install("ours", _CHART, namespace=namespace, values=values).result()
    ours, peer = take_turns(
        run.pick(15, quick=2),
        partial(timed, "ours", with_charmline),
        partial(timed, "theirs", with_helm),
    )
    yield Line("A chart's upgrade to ready", "ms", ours, within(1), "`helm upgrade --wait`", peer)
