"""Relations between execution environments, in one model or across models and controllers."""

import hashlib
from dataclasses import dataclass
from typing import Protocol

from charmline.osm.call import Call
from charmline.osm.names import application_name
from charmline.v1.controller_service_pb2 import GetControllerRequest
from charmline.v1.relation_service_pb2 import (
    AddRelationRequest,
    ConsumeOfferRequest,
    CreateOfferRequest,
    RemoveRelationRequest,
)
from charmline.v1.status_pb2 import WaitOptions


class Endpoint(Protocol):
    """What the connectors read of a RelationEndpoint, which may be OSM's own."""

    @property
    def model_name(self) -> str: ...

    @property
    def vca_id(self) -> str | None: ...

    @property
    def endpoint(self) -> str: ...


@dataclass(frozen=True)
class RelationEndpoint:
    """One end of a relation. A KDU's `ee_id` may be just `<model>.<application>`."""

    ee_id: str
    vca_id: str | None
    endpoint_name: str

    @property
    def model_name(self) -> str:
        return self.ee_id.partition(".")[0]

    @property
    def application_name(self) -> str:
        return self.ee_id.partition(".")[2].partition(".")[0]

    @property
    def endpoint(self) -> str:
        return f"{self.application_name}:{self.endpoint_name}"


async def relate(call: Call, provider: Endpoint, requirer: Endpoint, wait: WaitOptions) -> None:
    near = provider.endpoint
    if offer := await _Offer.between(call, provider, requirer):
        await offer.make_and_consume(call)
        near = offer.endpoint
    request = AddRelationRequest(
        model=requirer.model_name, endpoints=[near, requirer.endpoint], wait=wait
    )
    await call.on(requirer.vca_id).run(call.client.relations.AddRelation, request)


async def unrelate(call: Call, provider: Endpoint, requirer: Endpoint) -> None:
    """Leaves an offer in place, as other relations may use it."""
    offer = await _Offer.between(call, provider, requirer)
    near = offer.endpoint if offer else provider.endpoint
    request = RemoveRelationRequest(model=requirer.model_name, endpoints=[near, requirer.endpoint])
    await call.on(requirer.vca_id).run(call.client.relations.RemoveRelation, request)


@dataclass(frozen=True)
class _Offer:
    """The provider's endpoint, as offered to the requirer's model."""

    controller: str
    model: str
    application: str
    endpoint_name: str
    requirer: Endpoint

    @classmethod
    async def between(cls, call: Call, provider: Endpoint, requirer: Endpoint) -> "_Offer | None":
        # The default controller may be named by one end, and implied by the other.
        controller = await _controller_name(call, provider.vca_id)
        same_controller = controller == await _controller_name(call, requirer.vca_id)
        if same_controller and provider.model_name == requirer.model_name:
            return None
        application, _, endpoint_name = provider.endpoint.partition(":")
        return cls(controller, provider.model_name, application, endpoint_name, requirer)

    @property
    def name(self) -> str:
        return application_name(self.application, self.endpoint_name)

    @property
    def consumed_name(self) -> str:
        """Two KDUs of one bundle make offers of the same name, so this has their origin too."""
        origin = hashlib.sha256(f"{self.controller}:{self.model}".encode()).hexdigest()[:8]
        return application_name(self.name, origin)

    @property
    def endpoint(self) -> str:
        return f"{self.consumed_name}:{self.endpoint_name}"

    async def make_and_consume(self, call: Call) -> None:
        relations = call.client.relations
        offering = CreateOfferRequest(
            model=self.model,
            application=self.application,
            endpoints=[self.endpoint_name],
            name=self.name,
        )
        made = await call.on(self.controller).run(relations.CreateOffer, offering)
        consuming = ConsumeOfferRequest(
            model=self.requirer.model_name,
            url=f"{self.controller}:{made.offer.url}",
            application=self.consumed_name,
        )
        await call.on(self.requirer.vca_id).run(relations.ConsumeOffer, consuming)


async def _controller_name(call: Call, vca_id: str | None) -> str:
    if vca_id:
        return vca_id
    response = await call.read(call.client.controllers.GetController, GetControllerRequest())
    return str(response.controller.name)
