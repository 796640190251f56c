"""KDUs as the server's instances, including those that OSM's own connector deployed."""

from typing import Any

from charmline import CharmlineError, from_struct
from charmline.osm.call import Call
from charmline.osm.errors import tolerating
from charmline.osm.exceptions import K8sException
from charmline.osm.lcm import Record
from charmline.osm.models import existing_models
from charmline.v1.cluster_service_pb2 import GetClusterRequest
from charmline.v1.connector_service_pb2 import (
    AdoptRequest,
    InstallRequest,
    ListInstancesRequest,
    UpgradeRequest,
)
from charmline.v1.inspection_pb2 import InspectedApplication
from charmline.v1.instance_pb2 import Instance, InstanceState
from charmline.v1.kubernetes_pb2 import KubernetesService
from charmline.v1.model_service_pb2 import ListModelsRequest


async def place_on_cluster(call: Call, request: InstallRequest, cluster_uuid: str) -> None:
    """A cluster that OSM's own connector added is just a cloud to the server."""
    if not cluster_uuid:
        raise K8sException("cluster_uuid must be given")
    with tolerating("CLUSTER_NOT_FOUND"):
        lookup = GetClusterRequest(name=cluster_uuid)
        if (await call.read(call.client.clusters.GetCluster, lookup)).cluster.HasField("cloud"):
            request.cluster = cluster_uuid
            return
    request.cloud = cluster_uuid


async def run_trusting(call: Call, method: Any, request: InstallRequest | UpgradeRequest) -> Any:
    """Consents to trust only once it is asked for, or a lone charm would get it unasked."""
    try:
        return await call.run(method, request)
    except CharmlineError as error:
        if error.reason != "TRUST_REQUIRED":
            raise
    request.trust = True
    return await call.run(method, request)


async def _instances(call: Call) -> list[Instance]:
    listing = call.client.connector.ListInstances
    return await call.read_all(listing, ListInstancesRequest(), "instances")


async def instances_on(call: Call, cluster_uuid: str) -> list[Instance]:
    """Goes by the models' cloud too, since an adopted instance may name no cluster."""
    models = await call.read_all(call.client.models.ListModels, ListModelsRequest(), "models")
    on_cloud = {model.uuid for model in models if model.cloud == cluster_uuid}
    return [
        instance
        for instance in await _instances(call)
        if instance.cluster == cluster_uuid or instance.model_uuid in on_cloud
    ]


async def adopt_if_older(call: Call, name: str, model: str) -> None:
    """Makes an instance of a KDU's model that the server did not install."""
    for instance in await _instances(call):
        if instance.name == name or model_of(instance) == model:
            return
    if not await existing_models(call, [model]):
        return
    if model != name:
        # Only a model that has the KDU's own name is sure to be that KDU's.
        raise K8sException(
            f"model {model} was not installed through charmline; if it is this KDU's, run "
            f"`charmline adopt {name} --model {model}`"
        )
    await call.run(call.client.connector.Adopt, AdoptRequest(name=name, model=model))


def model_of(instance: Instance) -> str:
    return instance.model.rpartition("/")[2]


def describe_instance(instance: Instance) -> Record:
    return {
        "name": instance.name,
        "namespace": model_of(instance),
        "revision": instance.revision,
        "status": InstanceState.Name(instance.state).removeprefix("INSTANCE_STATE_").lower(),
    }


def describe_application(application: InspectedApplication) -> Record:
    """As an entry of a bundle's `applications`."""
    entry: Record = {
        "charm": application.charm,
        "channel": application.channel,
        "base": application.base,
        "options": from_struct(application.options),
        "trust": application.trust,
    }
    entry = {key: value for key, value in entry.items() if value}
    if application.HasField("revision"):
        entry["revision"] = application.revision
    if application.HasField("units"):
        entry["scale"] = application.units
    return entry


def describe_service(service: KubernetesService) -> Record:
    return {
        "name": service.name,
        "type": service.type,
        "cluster_ip": service.cluster_ip or None,
        "external_ip": list(service.external_addresses) or None,
        "ports": [
            {
                "name": port.name or None,
                "node_port": port.node_port if port.HasField("node_port") else None,
                "port": port.port,
                "protocol": port.protocol,
                "target_port": _number_or_name(port.target_port),
            }
            for port in service.ports
        ],
    }


def _number_or_name(port: str) -> int | str:
    return int(port) if port.isdigit() else port
