"""Points the tests at the real controller of `scripts/real-rig exec`, instead of the sandbox."""

import json
import os
import subprocess
import uuid
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

import pytest
import yaml

from charmline.v1.cluster_service_pb2 import AddClusterRequest, RemoveClusterRequest
from charmline.v1.connector_service_pb2 import ListInstancesRequest, UninstallRequest
from charmline.v1.model_service_pb2 import DestroyModelRequest, ListModelsRequest
from proxy import Proxy

RIG = os.environ.get("CHARMLINE_RIG")
JUJU_RIG = Path(__file__).parents[4] / "scripts/juju-rig"
OWN_ADDRESS = "10.36.0.1"

# What a run makes on a real controller bears this, or is on a cloud that does.
RUN = uuid.uuid4().hex[:8] if RIG else "5e1f0c1a"
CONTROLLER = MACHINE_CLOUD = "rig" if RIG else "sandbox"
KUBERNETES_CLOUD = f"k8s-{RUN}" if RIG else "sandbox-k8s"
SETTLE = None if RIG else 0

sandbox_only = pytest.mark.skipif(bool(RIG), reason="it needs the sandbox")
rig_only = pytest.mark.skipif(not RIG, reason="it needs a real controller")


def _stored(file):
    store = Path(os.environ["CHARMLINE_LIVE_JUJU_DATA"])
    return yaml.safe_load((store / file).read_text())["controllers"][CONTROLLER]


def server_flags(folder):
    details, account = _stored("controllers.yaml"), _stored("accounts.yaml")
    controller = {
        "name": CONTROLLER,
        "default": True,
        "endpoints": details["api-endpoints"],
        "ca_certificate": details["ca-cert"],
        "user": account["user"],
        "password": account["password"],
        "cloud": MACHINE_CLOUD,
        "model_config": json.loads(Path(os.environ["CHARMLINE_RIG_MODEL_CONFIG"]).read_text()),
    }
    config = folder / "server.yaml"
    config.write_text(yaml.safe_dump({"controllers": [controller]}))
    return ["--config", config, "--state-dir", folder / "state"]


def kubeconfig():
    file = os.environ.get("CHARMLINE_LIVE_KUBECONFIG") or pytest.skip("the rig has no node")
    return Path(file).read_text()


@asynccontextmanager
async def cluster(client):
    """Makes a cloud of the rig's node, like the one that the sandbox starts with."""
    add = AddClusterRequest(name=KUBERNETES_CLOUD, kubeconfig=kubeconfig())
    await client.follow(client.clusters.AddCluster, add).result()
    try:
        yield
    finally:
        await clean_up(client)
        remove = RemoveClusterRequest(name=KUBERNETES_CLOUD)
        await client.follow(client.clusters.RemoveCluster, remove).result()


async def clean_up(client):
    wholly = {"force": True, "destroy_storage": True}
    instances = await client.call(client.connector.ListInstances, ListInstancesRequest())
    for instance in instances.instances:
        uninstall = UninstallRequest(name=instance.name, **wholly)
        await client.follow(client.connector.Uninstall, uninstall).result()
    for model in (await client.call(client.models.ListModels, ListModelsRequest())).models:
        if RUN in model.name or RUN in model.cloud:
            destroy = DestroyModelRequest(model=model.name, **wholly)
            await client.follow(client.models.DestroyModel, destroy).result()


def host(name):
    """Starts a bare host, and gives LCM's credentials for it."""
    address = subprocess.check_output([JUJU_RIG, "host", RIG, name], text=True).strip()
    return {"hostname": address, "username": "ubuntu", "private_key_path": f"{RIG}/ssh_key"}


def on_host(name, script):
    return subprocess.check_output([JUJU_RIG, "shell", RIG, name, "sh", "-ec", script], text=True)


@contextmanager
def api_proxy():
    """Gives the address of a relay to the controller, and the controller's own IP address."""
    endpoint = _stored("controllers.yaml")["api-endpoints"][0]
    with closing(Proxy(endpoint, host=OWN_ADDRESS)) as proxy:
        yield proxy.address, endpoint.rpartition(":")[0]
