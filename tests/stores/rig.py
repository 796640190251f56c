"""The processes that a store is made with, and calls to the server in protobuf JSON."""

import json
import os
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from typing import Any

import charmline
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.message import Message

Json = dict[str, Any]

BINARY = os.environ["CHARMLINE_BIN"]
ROOT = Path(__file__).parents[2]


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


@contextmanager
def charmline_process(
    *arguments: str | Path, log: Path | None = None
) -> Iterator[subprocess.Popen[str]]:
    command = [BINARY, *arguments]
    environment = {"PATH": os.environ["PATH"], "RUST_LOG": "info" if log else "error"}
    with (
        log.open("w") if log else nullcontext() as stderr,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=stderr, text=True, env=environment
        ) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def greeting(process: subprocess.Popen[str]) -> str:
    line = process.stdout.readline() if process.stdout else ""
    if not line:
        raise RuntimeError(f"{process.args!r} did not start")
    return line


class Sandbox:
    def __init__(self, juju_data: Path) -> None:
        self.juju_data = juju_data

    def control(self, command: str, **arguments: object) -> None:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(60)
            connection.connect(str(self.juju_data / "sandbox.sock"))
            connection.sendall(
                f"{json.dumps(arguments | {'command': command})}\n".encode()
            )
            if problem := json.loads(connection.makefile().readline()).get("error"):
                raise RuntimeError(f"{command}: {problem}")


@contextmanager
def sandbox(juju_data: Path) -> Iterator[Sandbox]:
    with charmline_process("sandbox", "--juju-data", juju_data) as process:
        greeting(process)
        yield Sandbox(juju_data)


class Server:
    def __init__(self, client: charmline.Client) -> None:
        self.client = client

    def call(self, rpc: str, **fields: object) -> Json:
        return as_json(self.client.call(*self._prepare(rpc, fields)))

    def start(self, rpc: str, **fields: object) -> charmline.Operation[Any]:
        return self.client.follow(*self._prepare(rpc, fields))

    def succeed(self, rpc: str, **fields: object) -> None:
        self.start(rpc, **fields).result()

    def stream(self, rpc: str, **fields: object) -> Iterator[Json]:
        """An operation's events up to its outcome, without heartbeats."""
        method, request = self._prepare(rpc, fields)
        for event in map(as_json, method(request, timeout=120)):
            if "heartbeat" not in event:
                yield event
            if "outcome" in event:
                return

    def _prepare(self, rpc: str, fields: Json) -> tuple[Any, Any]:
        names = (name for name in dir(self.client) if not name.startswith("_"))
        stubs = (getattr(self.client, name) for name in names)
        [stub] = (stub for stub in stubs if hasattr(stub, rpc))
        service = f"charmline.v1.{type(stub).__name__.removesuffix('Stub')}"
        method = descriptor_pool.Default().FindMethodByName(f"{service}.{rpc}")
        request = message_factory.GetMessageClass(method.input_type)()
        return getattr(stub, rpc), json_format.ParseDict(fields, request)


def as_json(message: Message) -> Json:
    return json_format.MessageToDict(
        message,
        preserving_proto_field_name=True,
        always_print_fields_with_no_presence=True,
    )


@contextmanager
def server(*flags: str | Path, log: Path | None = None) -> Iterator[Server]:
    """It ends with a crash, which leaves its operations exactly where they are."""
    with charmline_process(
        "serve", "--listen", "127.0.0.1:0", *flags, log=log
    ) as process:
        with charmline.connect(greeting(process).split()[-1]) as client:
            yield Server(client)
        process.kill()


@contextmanager
def kubernetes(folder: Path) -> Iterator[Path]:
    """Gives its kubeconfig. It has the storage class `disks`."""
    kubeconfig = run(ROOT / "scripts/kube-rig", "up", folder).strip()
    try:
        disks = folder / "disks.yaml"
        disks.write_text(
            "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disks}, "
            "provisioner: none}"
        )
        kubectl = [
            "kubectl",
            f"--kubeconfig={kubeconfig}",
            f"--cache-dir={folder}/cache",
        ]
        run(*kubectl, "create", "--validate=false", "--filename", disks)
        yield Path(kubeconfig)
    finally:
        run(ROOT / "scripts/kube-rig", "down", folder)


@contextmanager
def postgres(folder: Path) -> Iterator[str]:
    """Gives the URL of an empty database."""
    folder.mkdir()
    run(ROOT / "scripts/postgres-rig", "start", folder, "5432")
    try:
        yield "postgres://charmline@127.0.0.1:5432/postgres"
    finally:
        run(ROOT / "scripts/postgres-rig", "stop", folder, "5432")


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *_: object) -> None:
        pass


@contextmanager
def web(folder: Path) -> Iterator[str]:
    """Serves a folder, and gives its URL."""
    files = partial(QuietFiles, directory=str(folder))
    with HTTPServer(("127.0.0.1", 0), files) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()
