"""Writes an operation's progress where a `db_dict` says."""

import logging
import time
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from charmline.osm.lcm import Callback, Database, DbDict, Record, notify
from charmline.v1.operation_pb2 import OperationEvent


class N2VCDeploymentStatus(str, Enum):
    """The words that OSM keeps for the state of a machine, an application, a unit or an action."""

    PENDING = "pending"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    UNKNOWN = "unknown"


_WORKLOAD_WORDS = {
    "waiting": "running",
    "maintenance": "running",
    "blocked": "running",
    "active": "completed",
    "error": "failed",
}
_WORDS = {
    "machine": {"pending": "pending", "started": "completed", "error": "failed"},
    "application": _WORKLOAD_WORDS,
    "unit": _WORKLOAD_WORDS,
    "action": {
        "pending": "pending",
        "running": "running",
        "completed": "completed",
        "failed": "failed",
        "error": "failed",
    },
}


class EntityState(NamedTuple):
    """What Juju says of one thing."""

    entity_type: str
    vca_status: str
    message: str

    @classmethod
    def in_event(cls, event: OperationEvent) -> Iterator["EntityState"]:
        progress = event.progress
        match progress.WhichOneof("detail"):
            case "unit":
                yield cls("unit", progress.unit.workload.raw_state, progress.message)
            case "machine":
                yield cls("machine", progress.machine.raw_state, progress.message)
            case "task":
                yield cls("action", progress.task.raw_state, progress.message)
        for task in event.outcome.run_action.tasks:
            yield cls("action", task.raw_state, task.message or task.raw_state)

    @property
    def status(self) -> N2VCDeploymentStatus:
        return N2VCDeploymentStatus(_WORDS[self.entity_type].get(self.vca_status, "unknown"))


def write(db: Database, db_dict: DbDict, fields: Record) -> Record:
    """Sets fields under the `db_dict`'s path, and gives the update that it made."""
    path = db_dict["path"].rstrip(".")
    update = {f"{path}.{key}": value for key, value in fields.items()}
    db.set_one(db_dict["collection"], db_dict["filter"], update, fail_on_empty=True)
    return update


async def write_status(
    db: Database,
    db_dict: DbDict | None,
    fields: Record,
    on_update_db: Callback | None,
    log: logging.Logger,
) -> bool:
    """Writes and announces a status. A fault in either is no reason to abandon the work."""
    if not db_dict:
        return False
    try:
        update = write(db, db_dict, {**fields, "status-time": str(time.time())})
        if on_update_db:
            where = db_dict["collection"], db_dict["filter"], db_dict["path"]
            await notify(on_update_db, *where, update)
    except Exception as error:
        log.warning("Cannot record progress at %s: %s", db_dict.get("path"), error)
        return False
    return True
