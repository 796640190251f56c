"""KDUs as the server's instances, and in the shapes that Helm's own output has."""

from typing import Any

from charmline import from_struct
from charmline.osm.call import Call
from charmline.osm.exceptions import K8sException
from charmline.osm.helm.repositories import cluster_mark
from charmline.osm.lcm import Record
from charmline.v1.chart_pb2 import Release
from charmline.v1.cluster_service_pb2 import ListReleasesRequest
from charmline.v1.connector_service_pb2 import (
    AdoptRequest,
    GetRevisionRequest,
    GetRevisionResponse,
)
from charmline.v1.kubernetes_pb2 import KubernetesService
from charmline.v1.revision_pb2 import REVISION_KIND_UPGRADE, REVISION_STATE_APPLIED, Revision


def instance_name(cluster: str, release: str) -> str:
    """A release's name is unique on its cluster, and an instance's on the whole server."""
    return f"{release.replace('.', '-')}-{cluster_mark(f'{cluster}/{release}')}"


async def on_cluster(
    call: Call, cluster: str, name: str = "", namespace: str = ""
) -> list[Release]:
    request = ListReleasesRequest(cluster=cluster, name=name, namespace=namespace)
    return await call.read_all(call.client.clusters.ListReleases, request, "releases")


async def find(call: Call, cluster: str, name: str, namespace: str | None = None) -> Release | None:
    """A KDU's release, which is adopted if OSM's own connector made it."""
    if not name:
        raise K8sException("kdu_instance must be given")
    found = await on_cluster(call, cluster, name, namespace or "")
    if len(found) > 1:
        namespaces = ", ".join(release.namespace for release in found)
        raise K8sException(f"several namespaces have a release {name}: {namespaces}")
    for release in found:
        if not release.instance:
            release.instance = instance_name(cluster, name)
            request = AdoptRequest(
                name=release.instance, cluster=cluster, namespace=release.namespace, release=name
            )
            await call.run(call.client.connector.Adopt, request)
    return found[0] if found else None


async def require(call: Call, cluster: str, name: str, namespace: str | None = None) -> Release:
    release = await find(call, cluster, name, namespace)
    if not release:
        raise K8sException(f"cluster {cluster} has no release {name}")
    return release


async def latest(call: Call, release: Release) -> GetRevisionResponse:
    request = GetRevisionRequest(name=release.instance, revision=release.revision)
    found: GetRevisionResponse = await call.read(call.client.connector.GetRevision, request)
    return found


def has_labels(revision: GetRevisionResponse, labels: dict[str, str]) -> bool:
    carried = (from_struct(each)["metadata"].get("labels") or {} for each in revision.objects)
    return any(labels.keys() <= each.keys() for each in carried)


def as_listed(release: Release) -> Record:
    return {
        "name": release.name,
        "namespace": release.namespace,
        "revision": str(release.revision),
        "updated": f"{release.update_time.ToDatetime():%Y-%m-%d %H:%M:%S.%f} +0000 UTC",
        "status": release.status,
        "chart": f"{release.chart.name}-{release.chart.version}",
        "app_version": release.chart.app_version,
    }


def as_summary(release: Release, revision: Revision) -> Record:
    """The part of `helm status` that has neither values nor objects."""
    info = {
        "status": release.status,
        "description": _description(release, revision),
        "last_deployed": release.update_time.ToJsonString(),
    }
    where = {"name": release.name, "namespace": release.namespace}
    return {**where, "version": release.revision, "info": info}


def _description(release: Release, revision: Revision) -> str:
    if revision.state != REVISION_STATE_APPLIED:
        return revision.error_message or release.status
    if revision.restores:
        return f"Rollback to {revision.restores}"
    is_upgrade = revision.kind == REVISION_KIND_UPGRADE or revision.number > 1
    return "Upgrade complete" if is_upgrade else "Install complete"


def as_service(service: KubernetesService) -> Record:
    ports = []
    for port in service.ports:
        target = int(port.target_port) if port.target_port.isdigit() else port.target_port
        entry: dict[str, Any] = {"name": port.name, "nodePort": port.node_port, "port": port.port}
        entry |= {"protocol": port.protocol, "targetPort": target}
        ports.append({key: value for key, value in entry.items() if value})
    described: Record = {"name": service.name, "type": service.type, "ports": ports}
    described["cluster_ip"] = service.cluster_ip or None
    if service.type == "LoadBalancer":
        described["external_ip"] = list(service.external_addresses)
    return described
