"""A model's status, in the shapes that LCM stores as `vcaStatus`."""

from google.protobuf.json_format import MessageToDict

from charmline import from_struct
from charmline.osm.actions import defined_actions, results_of
from charmline.osm.call import Call
from charmline.osm.errors import BadArgument, tolerating
from charmline.osm.lcm import Record
from charmline.v1.action_service_pb2 import ListActionHistoryRequest
from charmline.v1.application_service_pb2 import GetApplicationConfigRequest
from charmline.v1.model_service_pb2 import GetModelStatusRequest
from charmline.v1.status_pb2 import (
    AgentStatus,
    ApplicationStatus,
    MachineStatus,
    ModelStatus,
    UnitStatus,
    WorkloadStatus,
)


async def read_model(call: Call, model: str) -> ModelStatus:
    response = await call.read(
        call.client.models.GetModelStatus, GetModelStatusRequest(model=model)
    )
    status: ModelStatus = response.status
    return status


async def read_application(call: Call, model: str, name: str) -> ApplicationStatus:
    applications = {each.name: each for each in (await read_model(call, model)).applications}
    if name not in applications:
        known = ", ".join(applications) or "none"
        raise BadArgument("application", f"model {model} has no {name!r}; it has {known}")
    return applications[name]


def full_status(model: ModelStatus) -> Record:
    """The status under the keys of Juju's own FullStatus."""
    return {
        "model": {
            "name": model.name,
            "type": "caas" if model.kubernetes else "iaas",
            "cloud-tag": f"cloud-{model.cloud}",
            "region": model.region,
            "version": model.juju_version,
        },
        "machines": {machine.id: _machine(machine) for machine in model.machines},
        "applications": {each.name: _application(each) for each in model.applications},
        "relations": [
            {
                "id": relation.id,
                "key": " ".join(relation.endpoints),
                "interface": relation.interface,
                "endpoints": [_endpoint(end) for end in relation.endpoints],
                "status": {"status": relation.raw_state},
            }
            for relation in model.relations
        ],
        "offers": {
            offer.name: {
                "offer-name": offer.name,
                "application-name": offer.application,
                "total-connected-count": offer.connection_count,
                "active-connected-count": offer.active_connection_count,
            }
            for offer in model.offers
        },
        "remote-applications": {
            remote.name: {"offer-url": remote.url, "status": _state(remote.status)}
            for remote in model.consumed_offers
        },
    }


def _machine(machine: MachineStatus) -> Record:
    return {
        "id": machine.id,
        "agent-status": {"status": machine.raw_state, "info": machine.message},
        "instance-status": {"status": machine.instance_state, "info": machine.instance_message},
        "instance-id": machine.instance_id,
        "dns-name": next(iter(machine.addresses), ""),
        "ip-addresses": list(machine.addresses),
        "base": _base(machine.base),
        "constraints": machine.constraints,
        "hardware": machine.hardware,
    }


def _application(application: ApplicationStatus) -> Record:
    return {
        "charm": application.charm.url,
        "charm-channel": application.charm.channel,
        "charm-rev": application.charm.revision,
        "base": _base(application.charm.base),
        "status": _state(application.status),
        "workload-version": application.workload_version,
        "public-address": application.address,
        "units": {unit.name: _unit(unit) for unit in application.units},
    }


def _unit(unit: UnitStatus) -> Record:
    return {
        "agent-status": _state(unit.agent),
        "workload-status": _state(unit.workload),
        "leader": unit.leader,
        "machine": unit.machine,
        "public-address" if unit.machine else "address": unit.address,
    }


def _state(state: WorkloadStatus | AgentStatus) -> Record:
    since = state.since.ToJsonString() if state.HasField("since") else None
    return {"status": state.raw_state, "info": state.message, "since": since}


def _base(base: str) -> Record:
    name, _, channel = base.partition("@")
    return {"name": name, "channel": channel}


def _endpoint(endpoint: str) -> Record:
    application, _, name = endpoint.partition(":")
    return {"application": application, "name": name}


async def add_details(call: Call, model: str, status: Record) -> None:
    """Adds `executedActions` to a model's status, and `configs` and `actions` to applications."""
    tasks = await call.read_all(
        call.client.actions.ListActionHistory, ListActionHistoryRequest(model=model), "tasks"
    )
    status["executedActions"] = [
        {**results_of(task), "id": task.id, "action": task.action, "status": task.raw_state}
        for task in reversed(tasks)
    ]
    for name, application in status.get("applications", {}).items():
        # It may have been removed since LCM read the status.
        with tolerating("APPLICATION_NOT_FOUND"):
            application["configs"] = await _configs(call, model, name)
            application["actions"] = await defined_actions(call, model, name)


async def _configs(call: Call, model: str, application: str) -> Record:
    config = await call.read(
        call.client.applications.GetApplicationConfig,
        GetApplicationConfigRequest(model=model, application=application),
    )
    values = from_struct(config.config)
    configs = {}
    for name, option in config.options.items():
        entry = {"type": option.type, "description": option.description, "source": option.source}
        if option.HasField("default_value"):
            default = MessageToDict(option)["defaultValue"]
            entry["default"] = int(default) if option.type == "int" else default
        if name in values:
            entry["value"] = values[name]
        configs[name] = entry
    return configs
