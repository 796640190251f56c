"""Builds the requests of the clients' shortcuts from native values."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, TypeVar

from google.protobuf.message import Message

from charmline._values import Seconds, to_duration, to_struct
from charmline.v1.connector_service_pb2 import NewModel, UpgradeAction
from charmline.v1.operation_pb2 import OperationOptions
from charmline.v1.source_pb2 import ApplicationParameters
from charmline.v1.status_pb2 import WaitOptions

_Request = TypeVar("_Request", bound=Message)


class _OperationFields(TypedDict, total=False):
    controller: str
    request_id: str
    timeout: Seconds
    progress_timeout: Seconds
    detach: bool


class _ChangeFields(_OperationFields, total=False):
    wait: WaitOptions
    settle: Seconds


class _DeploymentFields(_ChangeFields, total=False):
    config: Mapping[str, Mapping[str, object]]
    scale: Mapping[str, int]
    trust: bool
    atomic: bool
    dry_run: bool
    show_values: bool


class InstallFields(_DeploymentFields, total=False):
    model: str
    cloud: str
    cluster: str
    region: str
    credential: str
    model_config: Mapping[str, object]


class UpgradeFields(_DeploymentFields, total=False):
    prune: bool
    adopt: bool
    force: bool
    destroy_storage: bool
    converge: bool
    keep_parameters: bool
    expected_revision: int
    install_if_absent: bool
    new_model: NewModel
    before: Sequence[UpgradeAction]
    after: Sequence[UpgradeAction]


class RollbackFields(_ChangeFields, total=False):
    keep_applications: bool
    force: bool
    destroy_storage: bool
    dry_run: bool
    show_values: bool
    atomic: bool
    converge: bool
    expected_revision: int


class UninstallFields(_ChangeFields, total=False):
    force: bool
    destroy_storage: bool
    destroy_model: bool


class RunActionFields(_OperationFields, total=False):
    units: Sequence[str]


def build(kind: Callable[..., _Request], /, **fields: Any) -> _Request:
    """Moves the shorthands to where the request has them. The other fields go as they are."""
    if isinstance(fields.get("units"), str):
        raise TypeError("units is one name; give a list of names")
    for name in ("timeout", "progress_timeout", "settle"):
        if fields.get(name) is not None:
            fields[name] = to_duration(fields[name])

    if fields.get("model_config") is not None:
        fields["model_config"] = to_struct(fields["model_config"])

    names = ("request_id", "timeout", "progress_timeout", "detach")
    options = OperationOptions(**{name: fields.pop(name, None) for name in names})
    if (settle := fields.pop("settle", None)) is not None:
        wait = copy.deepcopy(fields.get("wait") or WaitOptions())
        wait.settle.CopyFrom(settle)
        fields["wait"] = wait

    config, scale = fields.pop("config", None) or {}, fields.pop("scale", None) or {}
    if config or scale:
        fields["parameters"] = {
            name: ApplicationParameters(
                config=to_struct(config.get(name, {})), scale=scale.get(name)
            )
            for name in {*config, *scale}
        }
    return kind(options=options, **fields)
