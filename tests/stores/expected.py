"""The calls that a test makes on a store, each with what its replies must hold.

`begins_with` lists a call's first replies, and `ends_with` is its last.
"""

from itertools import islice

from contents import PROMPT, REPEATED_ACTION
from rig import Json, Sandbox, Server

ALL = {"page_size": 500}


def read_back(server: Server, stored_events: dict[str, int]) -> Json:
    """The controller must be away, so that no running operation changes a record yet."""
    calls: list[Json] = []

    def read(rpc: str, **request: object) -> Json:
        reply = server.call(rpc, **request)
        reply.get("controller", {}).pop("health", None)
        calls.append({"rpc": rpc, "request": request, "begins_with": [reply]})
        return reply

    def follow(rpc: str, count: int | None, **request: object) -> None:
        events = list(islice(server.stream(rpc, **request), count))
        calls.append({"rpc": rpc, "request": request, "begins_with": events})

    for name in ["jaas", "lab", "own"]:
        read("GetController", name=name)
    read("ListClusters")
    read("ListRepositories")
    for topology in read("ListTopologies")["topologies"]:
        read("GetTopology", name=topology["name"])
    read("QueryTopology", name="workers")
    instances = {it["name"]: it for it in read("ListInstances")["instances"]}
    artifacts = set()
    # A chart's revisions are read from its cluster, which no test has.
    for name in (name for name, it in instances.items() if not it.get("release")):
        for revision in read("ListRevisions", name=name)["revisions"]:
            artifacts.update(revision["artifacts"])
    for sha256 in sorted(artifacts):
        read("GetArtifact", sha256=sha256)
    for state in ["SUCCEEDED", "FAILED", "CANCELLED"]:
        read("ListOperations", state=f"OPERATION_STATE_{state}", **ALL)
    for id, count in stored_events.items():
        follow("WatchOperation", count, id=id)
    follow("RunAction", None, **REPEATED_ACTION)

    models = [
        {"name": it, "uuid": instances[it]["model_uuid"]} for it in ["shop", "halfway"]
    ]
    return {"while_the_controller_is_away": calls, "empty_models": models}


def ending_of(outcome: Json) -> Json:
    """As much of an outcome as is the same whenever and wherever its operation ends."""
    if not (error := outcome.get("error")):
        return {result: {} for result in outcome}
    undone = {key: value for key, value in error["metadata"].items() if key == "undone"}
    return {"error": {"reason": error["reason"], "metadata": undone}}


def carry_on(server: Server, sandbox: Sandbox, models: list[Json]) -> list[Json]:
    """Brings back a controller that has only these models, and nothing in them."""
    calls: list[Json] = []

    def finish(rpc: str, **request: object) -> str:
        *_, last = server.stream(rpc, **request)
        outcome = last["outcome"]
        ending, error = ending_of(outcome), outcome.get("error")
        calls.append({"rpc": rpc, "request": request, "ends_with": {"outcome": ending}})
        return f"{error['reason']}: {error['message']}" if error else ""

    running = server.call("ListOperations", state="OPERATION_STATE_RUNNING")[
        "operations"
    ]
    for model in models:
        sandbox.control("adopt-model", **model)
    sandbox.control("start")
    for operation in running:
        problem = finish("WatchOperation", id=operation["id"])
        if problem.startswith("INTERNAL") or (
            problem and operation["kind"] == "Install"
        ):
            raise RuntimeError(f"{operation['kind']} was not taken up: {problem}")

    # No call shows a revision's values or an artifact's bytes, but a rollback deploys them.
    if problem := finish("Rollback", name="shop", revision=2, wait=PROMPT):
        raise RuntimeError(f"the rollback failed: {problem}")
    request = {"model": "shop", "application": "db"}
    config = server.call("GetApplicationConfig", **request)
    return [
        *calls,
        {"rpc": "GetApplicationConfig", "request": request, "begins_with": [config]},
    ]
