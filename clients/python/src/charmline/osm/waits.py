"""What OSM counts as ready."""

from charmline import to_duration
from charmline.v1 import status_pb2
from charmline.v1.status_pb2 import WaitOptions

# A charm is often blocked until LCM has run its initial primitives.
_DEPLOYED = (status_pb2.WORKLOAD_STATE_ACTIVE, status_pb2.WORKLOAD_STATE_BLOCKED)
_BUSY = (
    status_pb2.WORKLOAD_STATE_WAITING,
    status_pb2.WORKLOAD_STATE_MAINTENANCE,
    status_pb2.WORKLOAD_STATE_UNKNOWN,
)


def until_deployed(settle: float | None, *, skip: bool = False) -> WaitOptions:
    if skip:
        return WaitOptions(skip=True)
    return WaitOptions(accept=_DEPLOYED, settle=None if settle is None else to_duration(settle))


def until_hooks_have_run(settle: float | None) -> WaitOptions:
    """For one step of several: the charm may go on waiting for LCM's next."""
    wait = until_deployed(settle)
    wait.accept.extend(_BUSY)
    return wait
