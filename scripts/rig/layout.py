"""Where things are in a rig's folder."""

from dataclasses import dataclass
from pathlib import Path

from .process import FirstProcess


@dataclass(frozen=True)
class Rig:
    folder: Path

    @staticmethod
    def at(folder: str) -> "Rig":
        return Rig(Path(folder).resolve())

    def __truediv__(self, path: str) -> Path:
        return self.folder / path

    @property
    def client_store(self) -> Path:
        return self / "juju"

    @property
    def model_config(self) -> Path:
        return self / "model-config.yaml"

    @property
    def version(self) -> str:
        return (self / "version").read_text()

    @property
    def is_juju_2(self) -> bool:
        return self.version.startswith("2.")

    @property
    def default_release(self) -> str:
        """Juju 2.9 supports no Ubuntu after 22.04."""
        return "22.04" if self.is_juju_2 else "24.04"

    @property
    def services(self) -> FirstProcess:
        return FirstProcess(self / "pid", ("rig.services", str(self.folder)))

    def host_folder(self, name: str) -> Path:
        return self / "hosts" / name

    def host_init(self, name: str) -> FirstProcess:
        return FirstProcess(self.host_folder(name) / "pid", (str(self / "init"), name))
