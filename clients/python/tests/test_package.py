"""Installs the package outside the checkout, and runs the README's programs with it."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from readme import PROGRAMS

PACKAGE = Path(__file__).parents[1]
SHOP = PACKAGE.parents[1] / "examples/shop"

pytestmark = pytest.mark.timeout(600)


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def install(folder, requirement):
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", requirement)
    return python


def output(python, program, server):
    environment = os.environ | {"CHARMLINE_SERVER": server}
    return run(python, "-I", "-c", program, SHOP, env=environment, cwd=python.parent)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of the source distribution."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, PACKAGE)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    return install(tmp_path_factory.mktemp("venv"), wheel)


def test_wheel_is_typed(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {"charmline/py.typed", "charmline/v1/operation_pb2.pyi"} <= names


@pytest.mark.parametrize("program", PROGRAMS[:2], ids=["sync", "aio"])
def test_example(python, program, server):
    printed = output(python, program, server)
    assert printed.count("compressed") == 3
    assert printed.endswith("orders: 60000\n")


def test_example_of_other_rpcs(python, server):
    assert "spare" in output(python, PROGRAMS[2], server).split()


def test_install_from_git(server, tmp_path):
    # A repository of its own, so that changes are tested before they are committed.
    repository = tmp_path / "repository"
    shutil.copytree(PACKAGE, repository / "clients/python", ignore=shutil.ignore_patterns(".*"))
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, "init", "--quiet")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message", "Add the package")
    url = f"git+{repository.as_uri()}#subdirectory=clients/python"
    assert output(install(tmp_path / "venv", url), PROGRAMS[0], server).endswith("orders: 60000\n")
