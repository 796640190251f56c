"""A sandbox controller in a process of its own."""

import json
import socket
from collections import Counter
from typing import Any

import yaml

from benches.processes import Process
from benches.run import PATIENCE, Run, check


class Sandbox:
    def __init__(self, run: Run, series: str = "3.6", *, record: bool = False) -> None:
        """Recording slows every call, so it is for counting and never for timing."""
        folder = run.folder()
        self.juju_data = folder / "juju"
        self._record, self._counted = folder / "calls.jsonl", 0
        flags = ["--juju-data", str(self.juju_data), "--series", series]
        if record:
            flags += ["--record", str(self._record)]
        self.process = Process(run, run.binary, "sandbox", *flags)
        self.process.read_until("listens on")

        controller, account = self._stored("controllers.yaml"), self._stored("accounts.yaml")
        self.endpoint: str = controller["api-endpoints"][0]
        self.ca_certificate: str = controller["ca-cert"]
        self.user: str = account["user"]
        self.password: str = account["password"]

    def control(self, command: str, **keys: object) -> dict[str, Any]:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(PATIENCE)
            connection.connect(str(self.juju_data / "sandbox.sock"))
            connection.sendall(json.dumps({"command": command, **keys}).encode() + b"\n")
            answer: dict[str, Any] = json.loads(connection.makefile().readline())
        check("error" not in answer, f"the sandbox refused {command}: {answer}")
        return answer

    def connections_opened(self) -> int:
        return int(self.control("stats")["connections_opened"])

    def take_calls(self) -> Counter[str]:
        """The calls recorded since the last time, by `Facade.Method`."""
        with self._record.open("rb") as record:
            record.seek(self._counted)
            lines = [line for line in record if line.endswith(b"\n")]
        self._counted += sum(map(len, lines))
        requests = (json.loads(line)["request"] for line in lines)
        return Counter(f"{it['type']}.{it['request']}" for it in requests)

    def _stored(self, file: str) -> Any:
        return yaml.safe_load((self.juju_data / file).read_text())["controllers"]["sandbox"]


def list_calls(calls: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in calls.most_common()) or "no calls"
