from contextlib import nullcontext

import pytest

import charmline.aio
from charmline.osm import K8sJujuConnector, N2VCJujuConnector

from . import live, rigs
from .stand_ins import NS, VNF, Database, FileSystem


@pytest.fixture
def db():
    db = Database()
    db.tables["nsrs"].append({"_id": NS, "_admin": {"deployed": {"K8s": [], "VCA": []}}})
    db.tables["vnfrs"].append({"_id": VNF, "member-vnf-index-ref": "1"})
    return db


@pytest.fixture
def fs(tmp_path):
    return FileSystem(tmp_path / "storage")


@pytest.fixture
def server_flags(server_flags, tmp_path):
    return live.server_flags(tmp_path) if live.RIG else server_flags


@pytest.fixture
async def client(server, monkeypatch):
    """Looks behind the connectors, which find the same server as they would in LCM."""
    monkeypatch.setenv("CHARMLINE_SERVER", server)
    async with charmline.aio.connect() as client:
        yield client
        if live.RIG:
            await live.clean_up(client)


@pytest.fixture
async def kubernetes_cloud(client):
    async with live.cluster(client) if live.RIG else nullcontext():
        yield


@pytest.fixture
def k8s(kubernetes_cloud, db, fs):
    return K8sJujuConnector(fs=fs, db=db, settle=live.SETTLE)


@pytest.fixture
def n2vc(client, db, fs, tmp_path):
    connector = N2VCJujuConnector(
        db=db, fs=fs, settle=live.SETTLE, private_key_path=tmp_path / "ssh/key"
    )
    connector.verify_interval = 0
    return connector


@pytest.fixture
async def east(client, tmp_path):
    """The `vca_id` of a second controller. It is Juju 2.9, which has metrics."""
    if live.RIG:
        pytest.skip("the rig has one controller")
    with rigs.controller(tmp_path / "east", "east", "2.9") as request:
        await client.follow(client.controllers.RegisterController, request).result()
        yield request.name


@pytest.fixture(scope="session")
def kubectl(tmp_path_factory):
    with rigs.kubernetes(tmp_path_factory.mktemp("plane")) as kubeconfig:
        yield rigs.Kubectl(kubeconfig)
