"""A sandbox controller in a process of its own."""

import json
import socket

from benches.controller import Controller
from benches.processes import Process
from benches.run import PATIENCE, Run, check


class Sandbox(Controller):
    def __init__(self, run: Run) -> None:
        juju_data = run.folder() / "juju"
        Process(run, run.binary, "sandbox", "--juju-data", juju_data).read_until("listens on")
        super().__init__(juju_data)

    def control(self, command: str, **keys: object) -> None:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(PATIENCE)
            connection.connect(str(self.juju_data / "sandbox.sock"))
            connection.sendall(json.dumps({"command": command, **keys}).encode() + b"\n")
            answer = json.loads(connection.makefile().readline())
        check("error" not in answer, f"the sandbox refused {command}: {answer}")
