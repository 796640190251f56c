"""Fixtures for testing charms: a server, a temporary model, and the evidence when a test fails."""

from __future__ import annotations

import json
import os
import subprocess
import uuid
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import pytest
from google.protobuf.text_format import MessageToString

from charmline import CharmlineError, Client, connect

if TYPE_CHECKING:
    from pluggy import Result

_GREETING = "charmline is listening on "
_START_LIMIT = 60
_EVIDENCE_LIMIT = 30
_LOG_LINES = 200

_MODELS = pytest.StashKey[dict[str, tuple[Client, str]]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("charmline").addoption
    add("--charmline-juju", action="store_true", help="use your Juju controller, not the sandbox")
    add("--charmline-server", metavar="ADDRESS", help="use a server that is already running")
    add("--charmline-model-config", metavar="FILE", help="a JSON object of config for each model")
    add("--charmline-keep-models", action="store_true", help="do not destroy the models")


@pytest.fixture(scope="session")
def charmline_server(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[str]:
    """The address of a server. It runs the program in CHARMLINE_BIN, or else `charmline`."""
    if address := pytestconfig.getoption("--charmline-server"):
        yield address
        return
    folder = tmp_path_factory.mktemp("charmline")
    command = [os.environ.get("CHARMLINE_BIN", "charmline"), "serve", "--listen", "127.0.0.1:0"]
    if pytestconfig.getoption("--charmline-juju"):
        command += ["--juju-data", _juju_data(), "--state-dir", str(folder / "state")]
    else:
        command += ["--sandbox"]
    with (folder / "log").open("wb") as log, _start(command, log.fileno()) as process:
        assert process.stdout is not None
        with ThreadPoolExecutor(1) as reader:
            try:
                greeting = reader.submit(process.stdout.readline).result(_START_LIMIT)
                if not greeting.startswith(_GREETING):
                    cause = (folder / "log").read_text(errors="replace")
                    pytest.fail(f"charmline did not start:\n{cause}", pytrace=False)
                yield greeting.removeprefix(_GREETING).strip()
            finally:
                process.terminate()


@pytest.fixture(scope="session")
def charmline_client(charmline_server: str) -> Iterator[Client]:
    """A client of that server."""
    with connect(charmline_server) as client:
        yield client


@pytest.fixture(scope="module")
def charmline_model(charmline_client: Client, request: pytest.FixtureRequest) -> Iterator[str]:
    """The name of a model for this file's tests. It is destroyed after them, storage and all."""
    name, path = (
        f"test-{uuid.uuid4().hex[:8]}",
        request.config.getoption("--charmline-model-config"),
    )
    config = json.loads(Path(path).read_bytes()) if path else None
    charmline_client.create_model(name, config=config).result()
    models = request.config.stash.setdefault(_MODELS, {})
    models[request.node.nodeid] = charmline_client, name
    yield name
    del models[request.node.nodeid]
    if not request.config.getoption("--charmline-keep-models"):
        charmline_client.destroy_model(name, destroy_storage=True, force=True).result()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Result[pytest.TestReport], None]:
    report = (yield).get_result()
    if not report.failed:
        return
    error = call.excinfo and call.excinfo.value
    if isinstance(error, CharmlineError) and error.diagnosis:
        report.sections.append(
            ("charmline diagnosis", MessageToString(error.diagnosis, as_utf8=True))
        )
    if found := item.config.stash.get(_MODELS, {}).get(item.nodeid.partition("::")[0]):
        client, model = found
        for title, read in (("units", _units), ("log", _log)):
            report.sections.append(
                (f"charmline {title} of {model}", _evidence(read, client, model))
            )


def _juju_data() -> str:
    shared = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share"
    return os.environ.get("JUJU_DATA") or str(Path(shared, "juju"))


def _start(command: list[str], log: int) -> subprocess.Popen[str]:
    try:
        # Its own session spares the server a Ctrl-C, so that the models are still destroyed.
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, start_new_session=True
        )
    except FileNotFoundError:
        pytest.fail(f"{command[0]} is not installed; put it on PATH, or set CHARMLINE_BIN", False)


def _evidence(read: Callable[[Client, str], Iterator[str]], client: Client, model: str) -> str:
    try:
        return "\n".join(read(client, model))
    except CharmlineError as error:
        return f"It could not be read: {error}"


def _units(client: Client, model: str) -> Iterator[str]:
    for application in client.get_model_status(model, timeout=_EVIDENCE_LIMIT).status.applications:
        for unit in application.units:
            workload, agent = unit.workload, unit.agent
            yield f"{unit.name} {workload.raw_state} {agent.raw_state} {workload.message}"


def _log(client: Client, model: str) -> Iterator[str]:
    for reply in client.stream_model_log(model, backlog=_LOG_LINES, timeout=_EVIDENCE_LIMIT):
        if reply.HasField("record"):
            it = reply.record
            yield f"{it.time.ToDatetime():%H:%M:%S} {it.source} {it.raw_level} {it.text}"
