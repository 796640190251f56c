import shutil
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement


def vendor(name, folder):
    """Copies an installed package and what it needs, as `charmcraft pack` would download them."""
    package = distribution(name)
    for file in package.files:
        if ".." not in file.parts and file.suffix not in (".pyc", ".so"):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file.locate(), folder / file)
    for needed in map(Requirement, package.requires or ()):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            vendor(needed.name, folder)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Gives the folder of one of the charms, with `ops` inside it."""

    def build(name):
        folder = tmp_path_factory.mktemp("charm") / name
        shutil.copytree(Path(__file__).parents[1] / name, folder)
        vendor("ops", folder / "venv")
        return folder

    return build
