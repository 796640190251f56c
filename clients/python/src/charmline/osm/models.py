"""The models that hold a network service's charms."""

from collections.abc import Iterable

from charmline.osm.call import Call
from charmline.osm.errors import BadArgument, tolerating
from charmline.v1.cloud_service_pb2 import ListCloudsRequest
from charmline.v1.model_service_pb2 import (
    CheckModelsRequest,
    CreateModelRequest,
    DestroyModelRequest,
)


async def existing_models(call: Call, models: Iterable[str]) -> list[str]:
    request = CheckModelsRequest(models=list(dict.fromkeys(models)))
    return list((await call.read(call.client.models.CheckModels, request)).existing)


async def ensure_model(call: Call, model: str, *, kubernetes: bool, cloud: str | None) -> None:
    if not await existing_models(call, [model]):
        request = CreateModelRequest(model=model, cloud=await _cloud(call, kubernetes, cloud))
        await call.run(call.client.models.CreateModel, request)


async def destroy_model(call: Call, model: str, *, force: bool) -> None:
    """Succeeds if it is gone already."""
    request = DestroyModelRequest(model=model, force=force, destroy_storage=True)
    with tolerating("MODEL_NOT_FOUND"):
        await call.run(call.client.models.DestroyModel, request)


async def _cloud(call: Call, kubernetes: bool, configured: str | None) -> str:
    """The configured cloud, or else the one of the right kind that is most plainly OSM's own."""
    if configured:
        return configured
    clouds = await call.read_all(call.client.clouds.ListClouds, ListCloudsRequest(), "clouds")
    fitting = [cloud for cloud in clouds if (cloud.definition.type == "kubernetes") == kubernetes]
    own = [cloud for cloud in fitting if cloud.hosts_controller]
    not_for_kdus = [cloud for cloud in fitting if not cloud.is_cluster]
    for candidates in (own, not_for_kdus, fitting):
        if len(candidates) == 1:
            return str(candidates[0].name)
    key = "k8s_cloud" if kubernetes else "cloud"
    names = ", ".join(cloud.name for cloud in fitting) or "none"
    raise BadArgument("vca_config", f"set `{key}`; the controller's clouds of that kind: {names}")
