"""The floor: an open websocket, and only the calls that the work cannot do without."""

import itertools
import json
import ssl
import time
from collections.abc import Sequence
from typing import Any

import websocket

from benches.controller import Controller
from benches.run import PATIENCE, Run, check

_POLL_SECONDS = 0.01


class BareJuju:
    def __init__(self, run: Run, controller: Controller, model_uuid: str) -> None:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(cadata=controller.ca_certificate)
        self._socket = websocket.create_connection(
            f"wss://{controller.endpoint}/model/{model_uuid}/api",
            timeout=PATIENCE,
            sslopt={"context": tls, "server_hostname": "juju-apiserver"},
            # The library would check each byte in Python.
            skip_utf8_validation=True,
        )
        run.cleanup.callback(self._socket.close)
        self._ids = itertools.count(1)
        login = {"auth-tag": f"user-{controller.user}", "credentials": controller.password}
        welcome = self._call("Admin", 3, "Login", {**login, "client-version": "3.6.0"})
        self._newest = {facade["name"]: max(facade["versions"]) for facade in welcome["facades"]}

    def run_action(self, application: str, action: str) -> tuple[str, dict[str, Any]]:
        """The task's id and results."""
        actions = [{"receiver": f"{application}/leader", "name": action}]
        queued = self._call("Action", 7, "EnqueueOperation", {"actions": actions})
        return self._follow(queued)

    def exec(self, unit: str, script: str) -> str:
        """The script's output."""
        params = {"commands": script, "units": [unit], "timeout": 0, "parallel": True}
        _, results = self._follow(self._call("Action", 7, "Run", params))
        return str(results["stdout"])

    def status(self, configs_of: Sequence[str]) -> Any:
        """The model's status. The calls for these applications' configs are in flight with it."""
        first = self._send("Client", self._newest["Client"], "FullStatus", {"patterns": []})
        for name in configs_of:
            self._send("Application", self._newest["Application"], "Get", {"application": name})
        return dict(self._receive() for _ in range(1 + len(configs_of)))[first]

    def _follow(self, queued: Any) -> tuple[str, dict[str, Any]]:
        tag = queued["actions"][0]["action"]["tag"]
        deadline = time.monotonic() + PATIENCE
        while True:
            time.sleep(_POLL_SECONDS)
            task = self._call("Action", 7, "Actions", {"entities": [{"tag": tag}]})["results"][0]
            if task["status"] == "completed":
                return tag.removeprefix("action-"), task["output"]
            running = task["status"] in ("pending", "running")
            check(running and time.monotonic() < deadline, f"the action is {task['status']}")

    def _call(self, facade: str, version: int, method: str, params: object) -> Any:
        self._send(facade, version, method, params)
        return self._receive()[1]

    def _send(self, facade: str, version: int, method: str, params: object) -> int:
        id = next(self._ids)
        head = {"request-id": id, "type": facade, "version": version}
        self._socket.send(json.dumps({**head, "request": method, "params": params}))
        return id

    def _receive(self) -> tuple[int, Any]:
        reply = json.loads(self._socket.recv())
        check("error" not in reply, f"a call failed: {reply.get('error')}")
        return reply["request-id"], reply["response"]
