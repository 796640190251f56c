"""The charm and the bundles that the rows deploy."""

import json
import shutil
from pathlib import Path

from benches.run import ROOT, Run
from charmline.v1.source_pb2 import Source

CHARM = ROOT / "benches" / "charm"
APPLICATION = "trivial"
ACTION = "identify"


def packed_charm(run: Run, edition: int = 0, *, fails: bool = False) -> Path:
    """An archive of the trivial charm. If it `fails`, so does the upgrade to it."""
    charm = shutil.copytree(CHARM, run.folder() / "charm")
    (charm / "edition").write_text(str(edition))
    (charm / "fault").write_text("yes" if fails else "")
    archive = Path(shutil.make_archive(str(charm), "zip", charm))
    return archive.rename(archive.with_suffix(".charm"))


def one_machine_bundle(run: Run, applications: int) -> Path:
    """A folder with a bundle of the trivial charm, whose units all share a machine."""
    folder = run.folder()
    shutil.copytree(CHARM, folder / "charm")
    entry = {"charm": "./charm", "num_units": 1, "to": ["0"]}
    entries = {f"app{index}": entry for index in range(applications)}
    bundle = {"machines": {"0": {}}, "applications": entries}
    (folder / "bundle.yaml").write_text(json.dumps(bundle))
    return folder


def placeholder_bundle(applications: int) -> Source:
    """A bundle of a store charm, for which the sandbox runs no code and downloads nothing."""
    entry = {"charm": "placeholder", "num_units": 1}
    entries = {f"app{index}": entry for index in range(applications)}
    return Source(bundle_yaml=json.dumps({"applications": entries}))
