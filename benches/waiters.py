"""Many Wait streams at once, with no thread for each."""

from collections.abc import Iterable, Iterator

import charmline
from benches.run import PATIENCE, BenchError, check
from benches.server import Server
from charmline.v1.operation_pb2 import OperationEvent
from charmline.v1.readiness_pb2 import ApplicationTarget, JujuTarget, KubernetesTarget, Target
from charmline.v1.readiness_service_pb2 import WaitRequest
from charmline.v1.status_pb2 import WaitOptions


class Waiter:
    """One call of Wait. Making it does not block, so that many can arrive together."""

    def __init__(self, server: Server, target: Target) -> None:
        self._events: Iterator[OperationEvent] = server.client.readiness.Wait(
            WaitRequest(targets=[target]), timeout=PATIENCE
        )

    def until_pending(self, reason: str | None = None) -> None:
        """Returns once the server has found the target unready, for that reason if one is given."""
        for event in self._events:
            progress = event.progress
            if progress.pending and (reason is None or reason in progress.message):
                return
        raise BenchError("a wait ended before its target was ready")

    def until_ready(self) -> None:
        for event in self._events:
            if event.HasField("outcome"):
                check(event.outcome.wait.steps, f"a wait failed: {event.outcome.error.message}")
                return
        raise BenchError("a wait ended with no outcome")


def start_waiting(server: Server, targets: Iterable[Target]) -> list[Waiter]:
    waiters = [Waiter(server, target) for target in targets]
    for waiter in waiters:
        waiter.until_pending()
    return waiters


def application_target(model: str, application: str) -> Target:
    wait = WaitOptions(settle=charmline.to_duration(0))
    applications = [ApplicationTarget(name=application)]
    return Target(juju=JujuTarget(model=model, applications=applications, wait=wait))


def object_target(resource: str, selector: str = "") -> Target:
    objects = KubernetesTarget(resource=resource, selector=selector, conditions=["Ready"])
    return Target(kubernetes=objects)
