"""OSM's identifiers, and the names that they get in Juju."""

import hashlib
import re
from dataclasses import dataclass

from charmline.osm.errors import BadArgument

KUBERNETES_MACHINE = "k8s"
_LONGEST_MODEL_NAME = 63


@dataclass(frozen=True)
class Namespace:
    """`[<nsi id>].<ns id>[.<vnf id>[.<vdu id>-<index>]]`."""

    ns: str
    vnf: str = ""
    vdu: str = ""

    @classmethod
    def parse(cls, namespace: str) -> "Namespace":
        parts = (namespace or "").split(".", 3)
        if len(parts) < 2 or not parts[1]:
            form = "[<nsi id>].<ns id>[.<vnf id>[.<vdu id>-<index>]]"
            raise BadArgument("namespace", f"{namespace!r} is not written {form}")
        return cls(*parts[1:])

    @property
    def machine_model(self) -> str:
        return model_name(self.ns)

    @property
    def kubernetes_model(self) -> str:
        return model_name(f"{self.ns}-k8s")


@dataclass(frozen=True)
class Environment:
    """An execution environment. Its text is the `ee_id`."""

    model: str
    application: str
    machine: str

    @classmethod
    def parse(cls, ee_id: str | None) -> "Environment":
        parts = (ee_id or "").split(".")
        if len(parts) != 3 or not all(parts):
            raise BadArgument("ee_id", f"{ee_id!r} is not written <model>.<application>.<machine>")
        return cls(*parts)

    @property
    def on_machine(self) -> bool:
        return self.machine != KUBERNETES_MACHINE

    def __str__(self) -> str:
        return f"{self.model}.{self.application}.{self.machine}"


def model_name(name: str) -> str:
    """A name for a model or an instance. A long one keeps a digest, and so stays unique."""
    name = re.sub("[_ ]", "-", name).lower()
    if len(name) <= _LONGEST_MODEL_NAME:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:12]
    return f"{name[: _LONGEST_MODEL_NAME - len(digest) - 1]}-{digest}"


def application_name(*parts: str) -> str:
    """Juju wants a letter first, and one in each part between hyphens."""
    words = re.findall("[a-z0-9]+", "-".join(parts).lower())
    name = "-".join(f"z{word}" if word.isdigit() else word for word in words)
    return f"z{name}" if name[:1].isdigit() else name
