import pytest

import charmline.aio
from charmline.osm import K8sJujuConnector, N2VCJujuConnector

from . import rigs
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
async def client(server, monkeypatch):
    """Looks behind the connectors, which find the same server as they would in LCM."""
    monkeypatch.setenv("CHARMLINE_SERVER", server)
    async with charmline.aio.connect() as client:
        yield client


@pytest.fixture
def k8s(client, db, fs):
    return K8sJujuConnector(fs=fs, db=db, settle=0)


@pytest.fixture
def n2vc(client, db, fs, tmp_path):
    connector = N2VCJujuConnector(db=db, fs=fs, settle=0, private_key_path=tmp_path / "ssh/key")
    connector.verify_interval = 0
    return connector


@pytest.fixture
async def east(client, tmp_path):
    """The `vca_id` of a second controller. It is Juju 2.9, which has metrics."""
    with rigs.controller(tmp_path / "east", "east", "2.9") as request:
        await client.follow(client.controllers.RegisterController, request).result()
        yield request.name
