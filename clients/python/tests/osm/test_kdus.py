"""LCM's sequences for clusters and KDUs."""

import asyncio
import json
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

import charmline.aio
from charmline.osm import K8sException, K8sJujuConnector, RelationEndpoint
from charmline.v1.connector_service_pb2 import UninstallRequest
from charmline.v1.model_service_pb2 import CreateModelRequest, ListModelsRequest
from charmline.v1.operation_pb2 import OPERATION_STATE_CANCELLED
from charmline.v1.operation_service_pb2 import ListOperationsRequest

from . import live, rigs
from .stand_ins import BUNDLE, NS

CLOUD = live.KUBERNETES_CLOUD
KDU = f"edge-{NS}"


@pytest.fixture
def db_dict(db):
    return db.add_entry("K8s", {"kdu-instance": KDU, "k8scluster-type": "juju-bundle"})


@pytest.fixture
async def kdu(k8s, fs, db_dict):
    """The arguments that name a deployed KDU."""
    await k8s.install(CLOUD, fs.bundle(), KDU, db_dict=db_dict)
    return {"cluster_uuid": CLOUD, "kdu_instance": KDU}


@pytest.fixture
def kubeconfig(tmp_path):
    with rigs.kubernetes(tmp_path / "kubernetes") as file:
        yield file


def kubectl(kubeconfig, command):
    flags = ["--kubeconfig", kubeconfig, "--cache-dir", kubeconfig.parent / "cache"]
    return subprocess.check_output(["kubectl", *flags, *command.split()], text=True)


def overlay(**core):
    return {"overlay": {"applications": {"core": core}}}


async def models(client):
    listed = await client.call(client.models.ListModels, ListModelsRequest())
    return {model.name for model in listed.models if model.cloud != live.MACHINE_CLOUD}


@live.sandbox_only
async def test_a_cluster_is_added_serves_a_kdu_and_is_deleted(k8s, kubeconfig, client, fs, db_dict):
    cluster = "0c9a4f6e-3b1d-4e0a-9f55-7a2d8c1e6b30"
    added = await k8s.init_env(kubeconfig.read_text(), reuse_cluster_uuid=cluster)
    assert added == (cluster, True)
    assert "juju-credential-" in kubectl(kubeconfig, "get clusterroles")

    name = await k8s.install(
        cluster_uuid=cluster,
        kdu_model=fs.bundle(),
        atomic=True,
        timeout=6000,
        db_dict=db_dict,
        kdu_name="edge",
    )
    # Juju would make these, but the sandbox never contacts a cloud.
    kubectl(kubeconfig, f"create namespace {name}")
    kubectl(kubeconfig, f"-n {name} create service clusterip core --tcp 80:8080")
    kubectl(kubeconfig, f"-n {name} create service externalname mgmt --external-name m.example")
    core, mgmt = await k8s.get_services(cluster_uuid=cluster, kdu_instance=name, namespace=None)
    assert await k8s.get_service(cluster, "core", name) == core
    assert core.pop("cluster_ip").startswith("10.96.")
    port = {"name": "80-8080", "node_port": None, "port": 80, "protocol": "TCP"}
    assert core == {
        "name": "core",
        "type": "ClusterIP",
        "external_ip": None,
        "ports": [{**port, "target_port": 8080}],
    }
    assert mgmt["external_ip"] == ["m.example"]
    with pytest.raises(K8sException, match="it has core, mgmt"):
        await k8s.get_service(cluster, "cor", name)

    with pytest.raises(K8sException, match=name):
        await k8s.reset(cluster_uuid=cluster, uninstall_sw=True)
    assert await k8s.reset(cluster_uuid=cluster, force=True, uninstall_sw=True) is True
    assert await models(client) == set()
    assert "juju-credential-" not in kubectl(kubeconfig, "get clusterroles")
    assert await k8s.reset(cluster_uuid=cluster, uninstall_sw=True) is True


@live.rig_only
async def test_a_real_cluster_is_added_serves_a_kdu_and_is_deleted(k8s, client, fs, db_dict):
    cluster, _ = await k8s.init_env(live.kubeconfig(), reuse_cluster_uuid=NS)
    await k8s.install(cluster, fs.bundle(), KDU, db_dict=db_dict)
    services = await k8s.get_services(cluster, KDU)
    assert await k8s.get_service(cluster, "core", KDU) in services
    assert await k8s.reset(cluster, force=True, uninstall_sw=True) is True
    assert KDU not in await models(client)


@live.sandbox_only
async def test_reset_does_not_claim_to_remove_someone_elses_cloud(k8s):
    with pytest.raises(K8sException, match="juju remove-k8s"):
        await k8s.reset(CLOUD)


async def test_the_current_install_records_its_model_and_progress(k8s, db, fs, db_dict, client):
    updates = []

    async def on_update_db(cluster_uuid, kdu_instance, filter=None, vca_id=None):
        status = await k8s.status_kdu(cluster_uuid, kdu_instance, complete_status=True)
        updates.append({filter["_id"]: status})
        await k8s.update_vca_status(updates[-1], kdu_instance, vca_id=vca_id)

    k8s.on_update_db = on_update_db
    name = k8s.generate_kdu_instance_name(db_dict=db_dict, kdu_name="edge")
    params = overlay(scale=2, options={"refusals": 3})
    installed = await k8s.install(
        CLOUD, fs.bundle(), name, params=params, db_dict=db_dict, namespace="My_Project"
    )
    assert (name, installed) == (KDU, True)
    assert db.entry("K8s")["namespace"] == "my-project"
    assert db.entry("K8s")["operation"] == "install"
    assert (db.written("status")[0], db.written("status")[-1]) == ("running", "completed")
    assert any("core/1" in detail for detail in db.written("detailed-status"))
    (core,) = (update[NS]["applications"]["core"] for update in updates)
    assert core["units"]["core/1"]["workload-status"]["status"] == "active"
    assert (
        json.dumps([core["configs"]["refusals"][key] for key in ("default", "value")]) == "[0, 3]"
    )
    assert core["actions"]["run"] == "Runs a shell script."
    assert await k8s.instances_list(CLOUD) == [
        {"name": KDU, "namespace": "my-project", "revision": 1, "status": "installed"}
    ]
    assert await k8s.instances_list("another") == []

    assert await k8s.uninstall(cluster_uuid=CLOUD, kdu_instance=KDU) is True
    assert await models(client) == set()
    assert await k8s.uninstall(cluster_uuid=CLOUD, kdu_instance=KDU) is True


async def test_the_older_install_gives_the_name_and_calls_the_older_callback(k8s, db, fs, db_dict):
    calls = []
    k8s.on_update_db = lambda table, filter, path, update: calls.append((table, filter, update))
    kdu_name = "A_name_too_long_for_a_Kubernetes_namespace"
    name = await k8s.install(CLOUD, fs.bundle(), True, 600, None, db_dict, kdu_name)
    assert name == f"{kdu_name}-{NS}"
    assert await k8s.status_kdu(CLOUD, name) == {"core": {"status": "active"}}
    assert calls[-1] == ("nsrs", {"_id": NS}, db.writes[-1])


async def test_a_failed_install_takes_back_only_its_own(k8s, kdu, db, fs, db_dict, client):
    limit = 60 if live.RIG else 3
    stuck = overlay(options={"state": "waiting"})
    with pytest.raises(K8sException, match="core/0"):
        await k8s.install(CLOUD, fs.bundle(), "stuck", timeout=limit, params=stuck, db_dict=db_dict)
    assert db.entry("K8s")["status"] == "failed"
    with pytest.raises(K8sException, match=KDU):
        await k8s.install(CLOUD, fs.bundle(), "rival", namespace=KDU)
    assert await k8s.uninstall(CLOUD, "rival", namespace=KDU)
    assert await models(client) == {KDU}


async def test_actions_get_only_their_own_parameters_and_never_an_empty_result(k8s, kdu):
    def run(primitive, **params):
        params["application-name"] = "core"
        return k8s.exec_primitive(**kdu, primitive_name=primitive, params=params, timeout=600)

    routes = yaml.safe_dump(["a", {"b": 1}], default_flow_style=True)
    given = await run("echo", count=3, model_name="x", routes=routes)
    assert json.loads(given["given"]) == {
        "count": 3,
        "model_name": "x",
        "routes": ["a", {"b": 1}],
    }
    assert await run("run", script="true") == {"return-code": 0}
    with pytest.raises(K8sException, match="disk full"):
        await run("run", script="action-fail 'disk full'")
    with pytest.raises(K8sException, match="application-name"):
        await k8s.exec_primitive(**kdu, primitive_name="run", params={})

    status = {NS: yaml.safe_load(await k8s.status_kdu(CLOUD, KDU, True, yaml_format=True))}
    await k8s.update_vca_status(status, KDU)
    history = [(each["action"], each["status"]) for each in status[NS]["executedActions"]]
    assert history == [("echo", "completed"), ("run", "completed"), ("run", "failed")]


async def test_upgrade_rollback_and_scale(k8s, kdu, fs, db_dict):
    count = partial(k8s.get_scale_count, "core", KDU)
    bigger = fs.bundle(BUNDLE.replace("scale: 1", "scale: 2"), "bigger.yaml")
    assert (
        await k8s.upgrade(**kdu, kdu_model=bigger, atomic=True, timeout=600, db_dict=db_dict) == 2
    )
    assert await count() == 2
    assert await k8s.rollback(**kdu, db_dict=db_dict) == 3
    assert await count() == 1

    as_text = yaml.safe_dump(overlay(scale=2, options={"state": "blocked"})["overlay"])
    assert await k8s.upgrade(**kdu, params={"overlay": as_text}) == 4
    status = await k8s.status_kdu(**kdu, complete_status=True)
    assert (
        status["applications"]["core"]["units"]["core/0"]["workload-status"]["status"] == "blocked"
    )
    with pytest.raises(K8sException, match=r"core\.channel"):
        await k8s.upgrade(**kdu, params=overlay(channel="edge"))

    assert await k8s.scale(KDU, await count() + 1, "core") is True
    assert await count() == 3
    with pytest.raises(K8sException, match="it has core"):
        await k8s.get_scale_count("cor", KDU)
    assert "core" in await k8s.upgrade_charm(f"{KDU}.core.k8s", fs.path + fs.charm)


@pytest.mark.parametrize("status", ["running", None], ids=["running", "before-it-has-an-id"])
async def test_cancelling_a_call_cancels_its_operation(k8s, kdu, db_dict, client, status):
    reached = asyncio.Event()
    if status:
        k8s.on_update_db = lambda table, filter, path, update: reached.set()
    else:

        def connect():
            spied = charmline.aio.connect()
            follow = spied.follow
            spied.follow = lambda *args: reached.set() or follow(*args)
            return spied

        k8s = K8sJujuConnector(db=k8s.db, connect=connect)
    params = {"application-name": "core", "script": "sleep 600"}
    call = asyncio.create_task(
        k8s.exec_primitive(**kdu, primitive_name="run", params=params, db_dict=db_dict)
    )
    await reached.wait()
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    listed = await client.call(client.operations.ListOperations, ListOperationsRequest())
    states = [each.state for each in listed.operations if each.kind == "RunAction"]
    assert states == [OPERATION_STATE_CANCELLED]


async def test_kdus_are_related_across_models_and_controllers(k8s, kdu, fs, east):
    await k8s.install(CLOUD, fs.bundle(), "near")
    await k8s.install(CLOUD, fs.bundle(), KDU, vca_id=east)
    requirer = RelationEndpoint(f"{KDU}.core", None, "in")
    await k8s.add_relation(RelationEndpoint("near.core", None, "out"), requirer)
    for _ in range(2):
        await k8s.add_relation(RelationEndpoint(f"{KDU}.core", east, "out"), requirer)
    status = await k8s.status_kdu(**kdu, complete_status=True)
    urls = {remote["offer-url"] for remote in status["remote-applications"].values()}
    assert urls == {"admin/near.core-out", f"east:admin/{KDU}.core-out"}
    assert len(status["relations"]) == 2


async def test_kdus_are_related_across_models(k8s, kdu, fs):
    await k8s.install(CLOUD, fs.bundle(), f"near-{NS}")
    provider = RelationEndpoint(f"near-{NS}.core", None, "out")
    await k8s.add_relation(provider, RelationEndpoint(f"{KDU}.core", None, "in"))
    assert len((await k8s.status_kdu(**kdu, complete_status=True))["relations"]) == 1


async def test_a_kdu_from_before_the_change_is_adopted(k8s, kdu, client):
    forget = UninstallRequest(name=KDU, destroy_model=False)
    await client.follow(client.connector.Uninstall, forget).result()
    theirs = CreateModelRequest(model="theirs", cloud=CLOUD)
    await client.follow(client.models.CreateModel, theirs).result()
    assert await k8s.upgrade(**kdu, params=overlay(scale=2)) == 2
    assert await k8s.uninstall(**kdu)
    with pytest.raises(K8sException, match="charmline adopt"):
        await k8s.uninstall(CLOUD, "mine", namespace="theirs")
    assert await models(client) == {"theirs"}


async def test_a_bundle_brings_files_from_its_package_and_from_nowhere_else(k8s, fs):
    fs.write("foreign", "not the package's")
    fs.bundle("blocked", "state.txt")
    params = overlay(options={"state": "include-file://../../../foreign"})
    with pytest.raises(K8sException, match="outside the package"):
        await k8s.install(CLOUD, fs.bundle(), KDU, params=params)
    params = overlay(trust=True, options={"state": "include-file://state.txt"})
    await k8s.install(CLOUD, fs.bundle(), KDU, params=params)
    status = await k8s.status_kdu(CLOUD, KDU, complete_status=True)
    assert (
        status["applications"]["core"]["units"]["core/0"]["workload-status"]["status"] == "blocked"
    )


async def test_an_overlay_may_drop_a_local_charm(k8s, fs):
    applications = {"core": None, "db": {"charm": "postgresql-k8s", "scale": 1}}
    await k8s.install(CLOUD, fs.bundle(), KDU, params={"overlay": {"applications": applications}})
    assert await k8s.status_kdu(CLOUD, KDU) == {"db": {"status": "active"}}


async def test_repositories_and_inspection(k8s, fs):
    applications = {"db": {"charm": "ch:postgresql-k8s", "channel": "14/edge", "scale": 1}}
    bundle = fs.bundle(yaml.safe_dump({"bundle": "kubernetes", "applications": applications}))
    assert await k8s.help_kdu(bundle) is None
    fs.bundle("Read me.", "README.md")
    assert await k8s.help_kdu(bundle) == "Read me."
    assert await k8s.inspect_kdu(bundle) == applications

    files = partial(SimpleHTTPRequestHandler, directory=Path(bundle).parent)
    with rigs.in_thread(ThreadingHTTPServer(("127.0.0.1", 0), files)) as port:
        url = f"http://127.0.0.1:{port}/"
        await k8s.repo_add("current", url)
        await k8s.repo_add(CLOUD, "base", f"{url}other/", "chart")
        await k8s.synchronize_repos(CLOUD, "current")
        assert await k8s.inspect_kdu("bundle.yaml", repo_url=url) == applications
        assert await k8s.help_kdu(f"{url}bundle.yaml") == "Read me."
        assert await k8s.install(CLOUD, f"{url}bundle.yaml", KDU) is True
    await k8s.repo_remove(CLOUD, "base")
    assert await k8s.repo_list() == [{"name": "current", "url": url}]
    await k8s.repo_remove("current")
    assert await k8s.repo_list(CLOUD) == []


def test_credentials_come_decrypted_from_osms_record(db):
    db.tables["k8sclusters"].append({"_id": "c1", "credentials": {"password": "c1:open"}})
    assert K8sJujuConnector(db=db).get_credentials("c1") == "password: open\n"
