"""A real Kubernetes control plane, and objects whose readiness the benchmark decides."""

import http.client
import json
import ssl
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlsplit

import yaml

from benches.processes import Process
from benches.run import PATIENCE, ROOT, BenchError, Run, check

_RIG = ROOT / "scripts" / "kube-rig"
_GROUP = "bench.example"
KIND = f"probes.{_GROUP}"
OBJECTS = f"/apis/{_GROUP}/v1/namespaces/default/probes"
_DEFINITION = {
    "metadata": {"name": KIND},
    "spec": {
        "group": _GROUP,
        "scope": "Namespaced",
        "names": {"plural": "probes", "kind": "Probe"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}


class Cluster:
    def __init__(self, run: Run) -> None:
        self._run, self._folder = run, run.folder()
        run.cleanup.callback(self._down)
        Process(run, _RIG, "up", self._folder).finish()
        self.kubeconfig = self._folder / "kubeconfig"

        config = yaml.safe_load(self.kubeconfig.read_text())
        self._address: str = urlsplit(config["clusters"][0]["cluster"]["server"]).netloc
        pki = self._folder / "pki"
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(pki / "ca.crt")
        self._tls.load_cert_chain(pki / "admin.crt", pki / "admin.key")
        self._api = run.cleanup.enter_context(closing(self.connect()))

        self._send("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", _DEFINITION)
        self.reply()
        self._retry(lambda: self.create("first"))

    def connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self._address, context=self._tls, timeout=PATIENCE)

    def create(self, name: str, labels: dict[str, str] | None = None) -> str:
        """Makes an object with no status, and gives its resource version."""
        metadata = {"name": name, "labels": labels}
        body = {"apiVersion": f"{_GROUP}/v1", "kind": "Probe", "metadata": metadata}
        self._send("POST", OBJECTS, body)
        return str(self.reply()["metadata"]["resourceVersion"])

    def write(self, method: str, path: str, body: object) -> None:
        self._send(method, path, body)
        self.reply()

    def send_status(self, name: str, *, ready: bool, reason: str = "Done") -> None:
        """Starts a write. `reply` must follow."""
        condition = {"type": "Ready", "status": str(ready), "reason": reason, "message": reason}
        self._send("PATCH", f"{OBJECTS}/{name}/status", {"status": {"conditions": [condition]}})

    def set_status(self, name: str, *, ready: bool, reason: str = "Done") -> None:
        self.send_status(name, ready=ready, reason=reason)
        self.reply()

    def reply(self) -> Any:
        response = self._api.getresponse()
        body = response.read()
        check(response.status < 300, f"the API server answered {response.status}: {body!r}")
        return json.loads(body)

    def outage(self, seconds: int) -> None:
        """Kills the API server, starts it after that long, and returns once it takes a write."""
        settings = {"KUBE_RIG_SIGNAL": "KILL", "KUBE_RIG_DOWNTIME": str(seconds)}
        self.set_status("first", ready=False)
        Process(self._run, _RIG, "restart-apiserver", self._folder, environment=settings)
        # Nothing is owed on this idle connection, so the read ends when the server dies.
        with suppress(ConnectionError, ssl.SSLError):
            self._api.sock.recv(1)
        self._retry(lambda: self.set_status("first", ready=True))

    def _send(self, method: str, path: str, body: object) -> None:
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        self._api.request(method, path, json.dumps(body).encode(), {"Content-Type": media})

    def _retry(self, write: Callable[[], object]) -> None:
        """An API server gives no sign that it has begun to serve a kind."""
        deadline = time.monotonic() + PATIENCE
        while True:
            self._api.close()
            try:
                write()
            except (OSError, http.client.HTTPException, BenchError):
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
            else:
                return

    def _down(self) -> None:
        with self._run.scope() as run:
            Process(run, _RIG, "down", self._folder).finish()
