"""The real controller of the rig that this process runs in."""

import base64
import http.client
import os
import re
import ssl
import uuid
from collections import Counter
from contextlib import closing
from pathlib import Path

from benches.controller import Controller
from benches.processes import Process
from benches.run import PATIENCE, Run, UnavailableError, check
from benches.server import Server

_CALLS = re.compile(r'request_duration_seconds_count\{.*facade="(\w+)",method="(\w+)".*\} (\S+)')
_CPU = re.compile(r"^process_cpu_seconds_total (\S+)", re.MULTILINE)


def is_in_rig() -> bool:
    return "CHARMLINE_RIG" in os.environ


class Rig(Controller):
    def __init__(self, run: Run) -> None:
        if not is_in_rig():
            raise UnavailableError("it needs a real controller, which --real FOLDER starts")
        super().__init__(Path(os.environ["CHARMLINE_LIVE_JUJU_DATA"]))
        self._run = run
        self.version = self.juju("version").partition("-")[0]
        self.series = self.version.rpartition(".")[0]

    @property
    def suits_libjuju(self) -> bool:
        return self.version.startswith("3.")

    def juju(self, *arguments: str | Path) -> str:
        environment = {"JUJU_DATA": str(self.juju_data)}
        return Process(self._run, "juju", *arguments, environment=environment).finish()

    def install(self, server: Server, source: Path) -> str:
        """Makes an instance that lasts as long as the run, and gives its name."""
        name = f"bench-{uuid.uuid4().hex[:8]}"
        self._run.cleanup.callback(server.uninstall, name)
        server.install(name, source)
        return name

    def load(self) -> tuple[Counter[str], float]:
        """The calls that it has served, by `Facade.Method`, and its seconds of CPU."""
        tls = ssl.create_default_context(cadata=self.ca_certificate)
        tls.check_hostname = False
        login = base64.b64encode(f"user-{self.user}:{self.password}".encode()).decode()
        connection = http.client.HTTPSConnection(self.endpoint, context=tls, timeout=PATIENCE)
        with closing(connection):
            headers = {"Authorization": f"Basic {login}"}
            connection.request("GET", "/introspection/metrics", headers=headers)
            metrics = connection.getresponse().read().decode()
        calls: Counter[str] = Counter()
        for facade, method, count in _CALLS.findall(metrics):
            calls[f"{facade}.{method}"] += int(float(count))
        check(calls, f"the controller gave no metrics: {metrics[:200]}")
        return calls, float(_CPU.findall(metrics)[0])
