"""A controller that the `juju` command is logged in to."""

from pathlib import Path
from typing import Any

import yaml


class Controller:
    def __init__(self, juju_data: Path) -> None:
        self.juju_data = juju_data
        controller, account = self._stored("controllers.yaml"), self._stored("accounts.yaml")
        self.endpoint: str = controller["api-endpoints"][0]
        self.ca_certificate: str = controller["ca-cert"]
        self.user: str = account["user"]
        self.password: str = account["password"]

    def _stored(self, file: str) -> Any:
        (only,) = yaml.safe_load((self.juju_data / file).read_text())["controllers"].values()
        return only
