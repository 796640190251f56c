"""OSM's `readiness_loop`, through which its GitOps operations wait for objects."""

import asyncio
import logging
import re
import uuid
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from grpc import StatusCode

from charmline import CharmlineError, aio
from charmline.osm.call import Call, Connect, begin
from charmline.v1.cluster_service_pb2 import AddClusterRequest, RemoveClusterRequest
from charmline.v1.readiness_pb2 import VERDICT_FAILED, KubernetesTarget, Target
from charmline.v1.readiness_service_pb2 import CheckRequest, WaitRequest

_KINDS = {
    "workflow": "workflows.argoproj.io",
    "kustomization": "kustomizations.kustomize.toolkit.fluxcd.io",
    "cluster_aws": "clusters.eks.aws.upbound.io",
    "cluster_azure": "kubernetesclusters.containerservice.azure.upbound.io",
    "cluster_gcp": "clusters.container.gcp.upbound.io",
    "nodegroup_aws": "nodegroups.eks.aws.upbound.io",
    "nodegroup_gcp": "nodepools.container.gcp.upbound.io",
}
_CONDITION = re.compile(r"""status\.conditions\[\?\(@\.type *== *['"](\w+)['"]\)\]\.status""")
_COMPLETED = True, "COMPLETED"
_CHECK_INTERVAL = 1.0
# OSM looks at least once, however short the timeout.
_SHORTEST_TIMEOUT = 5.0

_log = logging.getLogger(__name__)


async def readiness_loop(
    op_id: str,
    item: str,
    name: str,
    namespace: str | None,
    condition: Mapping[str, Any] | None,
    deleted: bool,
    timeout: float,
    kubectl_obj: object = None,
    *,
    revision: str = "",
    connect: Connect = aio.connect,
) -> tuple[bool, str]:
    """Waits until an object meets a condition, or is gone. A failure's text says why.

    `kubectl_obj` is the name of one of the server's clusters, or an object whose `config_file` is
    the path of a kubeconfig. `revision` is a Git commit that a Kustomization must have applied.
    """
    if not condition and not deleted:
        return _COMPLETED
    if item not in _KINDS:
        return False, f"there is no item {item!r}; the items are {', '.join(_KINDS)}"
    target = KubernetesTarget(resource=f"{_KINDS[item]}/{name}", namespace=namespace or "")
    try:
        async with (
            _cluster(connect, kubectl_obj) as target.cluster,
            begin(connect, _log, None, max(timeout, _SHORTEST_TIMEOUT)) as call,
        ):
            if deleted or not condition:
                target.deleted = True
            else:
                target.revision = revision
                path = condition["jsonpath_filter"].lstrip("$.")
                if compare := condition.get("function"):
                    target.conditions.append(f"jsonpath={{.{path}}}")
                    return await _poll(call, target, lambda it: compare(condition["value"], it))
                target.conditions.append(_equality(path, condition["value"]))
            request = WaitRequest(targets=[Target(kubernetes=target)])
            outages = {"CLUSTER_UNREACHABLE"}
            await call.run_despite(outages, call.client.readiness.Wait, request, patience=timeout)
    except (CharmlineError, OSError, TypeError) as error:
        message = error.message if isinstance(error, CharmlineError) else str(error)
        _log.warning("Operation %s: %s %s is not as wanted: %s", op_id, item, name, message)
        return False, message
    return _COMPLETED


def _equality(path: str, value: object) -> str:
    """A condition is asked for by its type, so that a stale one does not count."""
    if found := _CONDITION.fullmatch(path):
        return f"{found[1]}={value}"
    return f"jsonpath={{.{path}}}={str(value).lower() if isinstance(value, bool) else value}"


async def _poll(
    call: Call, target: KubernetesTarget, holds: Callable[[str], object]
) -> tuple[bool, str]:
    """The caller's function runs here, so the server cannot do this waiting."""
    request = CheckRequest(targets=[Target(kubernetes=target)])
    while True:
        try:
            checked = await call.read(call.client.readiness.Check, request)
        except CharmlineError as error:
            if error.code != StatusCode.UNAVAILABLE:
                raise
            state = error.message
        else:
            (status,) = checked.objects
            if checked.ready and status.HasField("found_value") and holds(status.found_value):
                return _COMPLETED
            state = f"the value is {status.found_value}" if checked.ready else status.message
            if status.verdict == VERDICT_FAILED:
                return False, f"{target.resource} has failed: {state}"
        if call.remaining < 2 * _CHECK_INTERVAL:
            return False, f"timed out waiting for {target.resource}: {state}"
        await asyncio.sleep(_CHECK_INTERVAL)


@asynccontextmanager
async def _cluster(connect: Connect, kubectl_obj: object) -> AsyncIterator[str]:
    """A kubeconfig's cluster is registered for as long as the wait lasts."""
    if kubectl_obj is None or isinstance(kubectl_obj, str):
        yield kubectl_obj or ""
        return
    path = getattr(kubectl_obj, "config_file", None) or getattr(kubectl_obj, "_config_file", None)
    if not path:
        raise TypeError("kubectl_obj must be a cluster's name, or have a config_file")
    name, text = f"osm-wait-{uuid.uuid4().hex}", await asyncio.to_thread(Path(path).read_text)
    async with begin(connect, _log, None) as call:
        request = AddClusterRequest(name=name, kubeconfig=text, readiness_only=True)
        await call.run(call.client.clusters.AddCluster, request)
        try:
            yield name
        finally:
            await call.run(call.client.clusters.RemoveCluster, RemoveClusterRequest(name=name))
