"""Every service's stub, as an attribute of both clients."""

from __future__ import annotations

from typing import Any, Generic, Protocol, TypeVar, overload

import grpc

from charmline._channel import StubChannel
from charmline._token import Token
from charmline.v1 import (
    action_service_pb2_grpc,
    application_service_pb2_grpc,
    artifact_service_pb2_grpc,
    cloud_service_pb2_grpc,
    cluster_service_pb2_grpc,
    connector_service_pb2_grpc,
    controller_service_pb2_grpc,
    machine_service_pb2_grpc,
    model_service_pb2_grpc,
    operation_service_pb2_grpc,
    readiness_service_pb2_grpc,
    relation_service_pb2_grpc,
    repository_service_pb2_grpc,
    secret_service_pb2_grpc,
    server_service_pb2_grpc,
    space_service_pb2_grpc,
    storage_service_pb2_grpc,
    topology_service_pb2_grpc,
    unit_service_pb2_grpc,
)

_Channel = TypeVar("_Channel", grpc.Channel, grpc.aio.Channel)
_Sync = TypeVar("_Sync", covariant=True)
_Async = TypeVar("_Async", covariant=True)


class _StubClass(Protocol[_Sync, _Async]):
    @overload
    def __call__(self, channel: grpc.Channel) -> _Sync: ...
    @overload
    def __call__(self, channel: grpc.aio.Channel) -> _Async: ...


class _Stub(Generic[_Sync, _Async]):
    """Makes a stub on first use. Type checkers see the form that suits the client's channel."""

    def __init__(self, make: _StubClass[_Sync, _Async]) -> None:
        self._make = make

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, client: Services[grpc.Channel], owner: type) -> _Sync: ...
    @overload
    def __get__(self, client: Services[grpc.aio.Channel], owner: type) -> _Async: ...
    def __get__(self, client: Any, owner: type) -> Any:
        if client is None:
            return self
        return vars(client).setdefault(self._name, self._make(client._stub_channel))


class Services(Generic[_Channel]):
    actions = _Stub(action_service_pb2_grpc.ActionServiceStub)
    applications = _Stub(application_service_pb2_grpc.ApplicationServiceStub)
    artifacts = _Stub(artifact_service_pb2_grpc.ArtifactServiceStub)
    clouds = _Stub(cloud_service_pb2_grpc.CloudServiceStub)
    clusters = _Stub(cluster_service_pb2_grpc.ClusterServiceStub)
    connector = _Stub(connector_service_pb2_grpc.ConnectorServiceStub)
    controllers = _Stub(controller_service_pb2_grpc.ControllerServiceStub)
    machines = _Stub(machine_service_pb2_grpc.MachineServiceStub)
    models = _Stub(model_service_pb2_grpc.ModelServiceStub)
    operations = _Stub(operation_service_pb2_grpc.OperationServiceStub)
    readiness = _Stub(readiness_service_pb2_grpc.ReadinessServiceStub)
    relations = _Stub(relation_service_pb2_grpc.RelationServiceStub)
    repositories = _Stub(repository_service_pb2_grpc.RepositoryServiceStub)
    secrets = _Stub(secret_service_pb2_grpc.SecretServiceStub)
    server = _Stub(server_service_pb2_grpc.ServerServiceStub)
    spaces = _Stub(space_service_pb2_grpc.SpaceServiceStub)
    storage = _Stub(storage_service_pb2_grpc.StorageServiceStub)
    topologies = _Stub(topology_service_pb2_grpc.TopologyServiceStub)
    units = _Stub(unit_service_pb2_grpc.UnitServiceStub)

    def __init__(self, channel: _Channel, token: Token | None = None) -> None:
        self._channel: _Channel = channel
        self._stub_channel = StubChannel(channel, token)
