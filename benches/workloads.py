"""The charm and the bundles that the rows deploy."""

import shutil
import uuid
from pathlib import Path

import yaml

from benches.run import ROOT, Run
from charmline.v1.source_pb2 import Source

CHARM = ROOT / "benches" / "charm"
APPLICATION = "trivial"
ACTION = "identify"


def local_bundle(run: Run, applications: int) -> Path:
    """A folder with a bundle of the trivial charm. No two are equal, so no upload is skipped."""
    folder = run.folder()
    charm = shutil.copytree(CHARM, folder / "charm")
    (charm / "version").write_text(str(uuid.uuid4()))
    (folder / "bundle.yaml").write_text(_bundle("./charm", applications))
    return folder


def placeholder_bundle(applications: int) -> Source:
    """A bundle of a store charm, for which the sandbox runs no code and downloads nothing."""
    return Source(bundle_yaml=_bundle("placeholder", applications))


def _bundle(charm: str, applications: int) -> str:
    entries = {f"app{index}": {"charm": charm, "num_units": 1} for index in range(applications)}
    return yaml.safe_dump({"applications": entries})
