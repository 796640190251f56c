"""Primitives, as Juju's actions and config."""

from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf.struct_pb2 import Struct

from charmline import from_struct, to_struct
from charmline.osm.call import Call
from charmline.osm.lcm import Record
from charmline.v1.action_service_pb2 import ListActionsRequest, RunActionRequest
from charmline.v1.task_pb2 import Task


async def run_action(
    call: Call,
    model: str,
    application: str,
    action: str,
    parameters: Mapping[str, Any] | None = None,
    units: Sequence[str] = (),
) -> Record:
    """Runs it on the leader or on one unit. The answer is never empty."""
    request = RunActionRequest(
        model=model,
        application=application,
        action=action,
        parameters=to_struct(parameters or {}),
        units=units,
    )
    result = await call.run(call.client.actions.RunAction, request)
    # LCM takes an empty result for a failure.
    return {"return-code": 0, **results_of(result.tasks[0])}


def results_of(task: Task) -> Record:
    """What the action set, beside its output, as Juju gives them."""
    results: Record = dict(from_struct(task.results))
    if task.HasField("return_code"):
        results["return-code"] = task.return_code
    output = {"stdout": task.stdout, "stderr": task.stderr}
    return results | {stream: text for stream, text in output.items() if text}


async def defined_actions(call: Call, model: str, application: str) -> dict[str, str]:
    """Descriptions by name."""
    request = ListActionsRequest(model=model, application=application)
    actions = await call.read_all(call.client.actions.ListActions, request, "actions")
    return {action.name: action.description for action in actions}


def to_config(config: Mapping[str, Any] | None) -> Struct:
    """Sends values as text, which fits any option: a descriptor's `1234` may be a password."""
    return to_struct({key: _as_text(value) for key, value in (config or {}).items()})


def _as_text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value
