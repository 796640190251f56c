import asyncio
import hashlib
import random
import time
from pathlib import Path

import pytest
from grpc import StatusCode

import charmline.aio
from charmline import CharmlineError, _cursor, from_struct
from charmline.v1.action_service_pb2 import ListActionHistoryRequest
from charmline.v1.artifact_service_pb2 import GetArtifactRequest
from charmline.v1.model_service_pb2 import CreateModelRequest
from charmline.v1.operation_service_pb2 import GetOperationRequest, ListOperationsRequest
from charmline.v1.source_pb2 import Source
from charmline.v1.task_pb2 import TASK_STATE_FAILED

ROOT = Path(__file__).parents[3]
PROBE = ROOT / "tests/charms/probe"


def run(client, script, **fields):
    return client.run_action("lab", "probe", "run", {"script": script}, **fields)


def until(gate):
    """A script that holds its action until the test makes the file."""
    return f"until [ -e '{gate}' ]; do sleep 0.05; done"


def read_to_log(operation, text):
    events = []
    for event in operation:
        events.append(event)
        if event.log.text == text:
            return events
    pytest.fail(f"{text!r} was not logged")


def failure(work):
    with pytest.raises(CharmlineError) as caught:
        work()
    return caught.value


def test_scenario(connect, proxy, tmp_path):
    link = proxy()
    client = connect(link.address)

    source = Source(artifact=client.upload(PROBE))
    assert client.install("lab", source, settle=0).result().instance.name == "lab"

    live = run(client, f"action-log early; {until(tmp_path / 'seen')}; action-set answer=yes")
    read_to_log(live, "early")
    (tmp_path / "seen").touch()
    assert from_struct(live.result().tasks[0].results) == {"answer": "yes"}

    failing = run(client, "action-set so-far=half; action-fail 'out of ink'")
    error = failure(failing.result)
    assert (error.code, error.reason) == (StatusCode.FAILED_PRECONDITION, "ACTION_FAILED")
    assert error.operation_id == failing.id != ""
    [task] = error.result.tasks
    assert (task.state, task.message) == (TASK_STATE_FAILED, "out of ink")
    assert from_struct(task.results) == {"so-far": "half"}
    assert error.metadata["task_ids"] == task.id

    endless = run(client, f"action-log begun; {until(tmp_path / 'never')}")
    read_to_log(endless, "begun")
    endless.cancel()
    assert failure(endless.result).code == StatusCode.CANCELLED

    steps = "".join(f"action-log {word}; {until(tmp_path / word)}; " for word in ("one", "two"))
    cut = run(client, f"echo ran >>'{tmp_path}/runs'; {steps} action-log three")
    events = []
    for word in ("one", "two"):
        events += read_to_log(cut, word)
        link.cut()
        (tmp_path / word).touch()
    events += cut
    assert link.connections == 3
    assert [event.sequence for event in events] == list(range(1, len(events) + 1))
    assert [event.log.text for event in events if event.HasField("log")] == ["one", "two", "three"]
    assert cut.result().tasks[0].return_code == 0
    assert (tmp_path / "runs").read_text() == "ran\n"

    history = client.call(client.actions.ListActionHistory, ListActionHistoryRequest(model="lab"))
    assert len(history.tasks) == 4
    assert client.uninstall("lab").result().gone


def test_upgrade_and_rollback(connect, server, tmp_path):
    client = connect(server)
    overlay = tmp_path / "overlay.yaml"
    overlay.write_text("applications: {probe: {options: {failures: 7}}}", encoding="utf-16")

    def failures():
        return run(client, "config-get failures").result().tasks[0].stdout.strip()

    client.install("lab", client.source(PROBE, [overlay]), settle=0, timeout=60).result()
    assert failures() == "7"
    client.upgrade("lab", config={"probe": {"failures": 8}}, settle=0).result()
    assert failures() == "8"
    client.rollback("lab", settle=0).result()
    assert failures() == "7"
    client.upgrade("lab", PROBE, settle=0).result()
    assert failures() == "1000"


def test_refusals(connect, server):
    client = connect(server)
    error = failure(lambda: client.install("Not A Name", PROBE))
    assert (error.code, error.reason) == (StatusCode.INVALID_ARGUMENT, "INVALID_FIELD")
    assert (error.field, error.operation_id, error.result) == ("name", "", None)
    assert str(error) == f"{error.message} [INVALID_FIELD]"
    assert failure(lambda: client.watch("absent")).reason == "OPERATION_NOT_FOUND"
    with pytest.raises(TypeError, match="starts no operation"):
        client.follow(client.operations.GetOperation, GetOperationRequest())


def test_request_is_sent_again_if_its_first_event_is_lost(connect, proxy):
    link = proxy()
    link.lose = b"CreateModel"
    client = connect(link.address)
    request = CreateModelRequest(model="spare")
    assert client.follow(client.models.CreateModel, request).result().model.name == "spare"
    assert link.connections == 2
    assert request == CreateModelRequest(model="spare")
    [only] = client.call(client.operations.ListOperations, ListOperationsRequest()).operations
    assert only.request_id


def test_detach_and_watch(connect, server):
    client = connect(server)
    detached = client.install("lab", PROBE, settle=0, detach=True)
    assert [event.WhichOneof("body") for event in detached] == ["started"]
    assert detached.id in failure(detached.result).message

    events = list(client.watch(detached.id, after=1))
    assert [event.sequence for event in events] == list(range(2, len(events) + 2))
    at_the_end = client.watch(detached.id, after=events[-1].sequence)
    assert list(at_the_end) == []
    assert at_the_end.result() == events[-1].outcome.install
    assert failure(client.watch(detached.id, after=999).result).reason == "SEQUENCE_OUT_OF_RANGE"


def test_quiet_operation_outlasts_its_streams(connect, server, monkeypatch):
    monkeypatch.setattr(_cursor, "STREAM_TIMEOUT", 0.5)
    events = list(connect(server).install("lab", PROBE, settle=1.5))
    assert [event.sequence for event in events] == list(range(1, len(events) + 1))
    assert events[-1].outcome.install.instance.name == "lab"


def test_lost_server_is_given_up_only_after_the_deadline(connect, proxy, monkeypatch):
    monkeypatch.setattr(_cursor, "PATIENCE", 0)
    link = proxy()
    operation = connect(link.address).install("lab", PROBE, settle=60, timeout=2)
    deadline = next(operation).started.deadline.seconds
    link.refuse()
    error = failure(operation.result)
    assert time.time() > deadline
    assert (error.code, error.operation_id) == (StatusCode.UNAVAILABLE, operation.id)
    assert failure(operation.result) is error


def test_upload_is_chunked_and_not_repeated(connect, proxy):
    link = proxy()
    client = connect(link.address)
    content = random.Random(0).randbytes(9 << 20)
    digest = client.upload(content)
    assert digest == hashlib.sha256(content).hexdigest() == client.upload(content)
    assert len(content) < link.bytes_sent < 2 * len(content)
    stored = client.call(client.artifacts.GetArtifact, GetArtifactRequest(sha256=digest))
    assert stored.artifact.size == len(content)


async def test_cancelled_task_only_hangs_up(server, tmp_path):
    async with charmline.aio.connect(server) as client:
        await client.install("lab", PROBE, settle=0).result()
        operation = await run(client, until(tmp_path / "gate")).start()
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(operation.result(), 0.1)
        (tmp_path / "gate").touch()
        assert (await operation.result()).tasks[0].return_code == 0


async def test_one_task_cancels_while_another_starts(server):
    async with charmline.aio.connect(server) as client:
        operation = client.install("lab", PROBE, settle=60)
        error, _ = await asyncio.gather(
            operation.result(), operation.cancel(), return_exceptions=True
        )
        assert error.code == StatusCode.CANCELLED
