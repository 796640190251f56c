import os
import subprocess
import sys
from pathlib import Path

import charmline

PACKAGE = Path(__file__).parents[1]
SUITE = """
def test_broken(charmline_client, charmline_model):
    wait = {"error_grace": 0}
    charmline_client.deploy_application(charmline_model, "db", "charm", wait=wait).result()
"""


def run_suite(folder, *flags, **environment):
    (folder / "charm").mkdir()
    (folder / "charm/metadata.yaml").write_text("{name: db, summary: x, description: x}")
    (folder / "charm/manifest.yaml").write_text("bases: [{name: ubuntu, channel: '24.04'}]")
    (folder / "charm/dispatch").write_text("#!/bin/sh\njuju-log 'the disk is full'\nexit 1\n")
    (folder / "charm/dispatch").chmod(0o755)
    (folder / "test_it.py").write_text(SUITE)
    environment = os.environ | {"PYTHONPATH": str(PACKAGE / "src")} | environment
    command = [sys.executable, "-m", "pytest", "-p", "charmline.pytest_plugin", *flags]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True
    ).stdout


def test_a_failure_shows_the_evidence_and_leaves_no_model(server, tmp_path):
    shown = run_suite(tmp_path, "--charmline-server", server)
    diagnosis, units, log = shown.split("--- charmline ")[1:]
    assert 'failed_hook: "install"' in diagnosis
    assert "db/0 error" in units
    assert "the disk is full" in log
    with charmline.connect(server) as client:
        assert [model.name for model in client.list_models().models] == ["controller"]


def test_a_server_that_cannot_start_says_why(tmp_path):
    shown = run_suite(tmp_path, "--charmline-juju", JUJU_DATA=str(tmp_path / "absent"))
    assert "charmline did not start" in shown
    assert "absent" in shown
