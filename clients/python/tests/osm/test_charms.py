"""LCM's sequences for proxy and native charms."""

import asyncio
import json
import re

import pytest
import yaml

from charmline.osm import (
    N2VCApplicationExists,
    N2VCBadArgumentsException,
    N2VCConnectionException,
    N2VCException,
    N2VCExecutionException,
    N2VCJujuConnector,
    N2VCNotFound,
    N2VCTimeoutException,
    RelationEndpoint,
)

from . import live, rigs
from .stand_ins import NS, VNF

NAMESPACE = f".{NS}.{VNF}-0"
NATIVE = {"vca_type": "native_charm"}


def add_vca(db, descriptor):
    entry = {"member-vnf-index": "1", "charm_name": "vnf", "ee_descriptor_id": descriptor}
    return db.add_entry("VCA", entry)


@pytest.fixture
def deploy(n2vc, db, fs):
    async def deploy(descriptor="proxy", namespace=NAMESPACE, **where):
        db_dict = add_vca(db, descriptor)
        ee_id, _ = await n2vc.create_execution_environment(
            namespace=namespace, db_dict=db_dict, **where
        )
        await n2vc.install_configuration_sw(
            ee_id=ee_id, artifact_path=fs.charm, db_dict=db_dict, **where
        )
        return ee_id

    return deploy


async def read(n2vc, model=NS, **where):
    statuses = await n2vc.get_status(f".{NS}", yaml_format=False, **where)
    await n2vc.update_vca_status(statuses, **where)
    return statuses[model]


async def test_a_proxy_charm_is_deployed_with_its_status_stored_at_each_write(client, db, fs):
    async def on_update_db(table, filter, path, updated_data):
        status = await n2vc.get_status(namespace="." + filter["_id"], yaml_format=False)
        db.set_one(table, filter, {"vcaStatus": status})

    vca_config = {"cloud": live.MACHINE_CLOUD}
    older = {"loop": None, "url": "", "username": "admin", "vca_config": vca_config}
    n2vc = N2VCJujuConnector(
        db=db, fs=fs, log=None, on_update_db=on_update_db, settle=live.SETTLE, **older
    )
    db_dict = add_vca(db, "Proxy_Charm_Number_1")
    db_dict["path"] += "."

    ee_id, credentials = await n2vc.create_execution_environment(NAMESPACE, db_dict)
    application = "proxy-charm-z0-z1-vnf"
    assert ee_id == db.entry("VCA")["ee_id"] == f"{NS}.{application}.0"
    assert re.fullmatch(r"[\d.]+", credentials["hostname"])
    assert await n2vc.create_execution_environment(NAMESPACE, db_dict, ee_id) == (
        ee_id,
        credentials,
    )

    await n2vc.install_configuration_sw(ee_id, fs.charm, db_dict, config={"state": "blocked"})
    assert (db.entry("VCA")["status"], db.entry("VCA")["VCA-status"]) == ("running", "blocked")
    assert await n2vc.get_ee_ssh_public__key(ee_id=ee_id, db_dict=db_dict) == "ssh-rsa AAAA"
    initial = {"state": "active", "ssh-password": 1234}
    assert await n2vc.exec_primitive(ee_id, "config", initial, db_dict) == "CONFIG OK"

    seen = set(zip(db.written("entity-type"), db.written("status"), strict=True))
    assert {(entity, "completed") for entity in ("machine", "unit", "action")} <= seen
    stored = db.tables["nsrs"][0]["vcaStatus"]
    assert stored[NS]["applications"][application]["status"]["status"] == "active"
    assert list(stored[NS]["machines"]) == ["0"]
    assert yaml.safe_load(await n2vc.get_status(f".{NS}")).keys() == {NS}
    configs = (await read(n2vc))["applications"][application]["configs"]
    assert configs["ssh-password"]["value"] == "1234"
    with pytest.raises(N2VCApplicationExists):
        await n2vc.install_configuration_sw(ee_id, fs.charm, db_dict)


@live.sandbox_only
async def test_native_charms_share_an_enrolled_host_that_was_slow_to_boot(n2vc, db, fs, tmp_path):
    rigs.require_programs("ssh-keygen")
    first, second = add_vca(db, "native"), add_vca(db, "other")
    assert n2vc.get_public_key() == n2vc.get_public_key()
    with rigs.ssh_host(tmp_path / "host", n2vc.get_public_key(), booting=1) as credentials:
        register = n2vc.register_execution_environment
        ee_id, other = await asyncio.gather(
            register(namespace=NAMESPACE, credentials=credentials, db_dict=first),
            register(namespace=NAMESPACE, credentials=credentials, db_dict=second),
        )
    assert (ee_id, other) == (f"{NS}.native-z0-z1-vnf.0", f"{NS}.other-z0-z1-vnf.0")
    await n2vc.install_configuration_sw(ee_id, fs.charm, first, **NATIVE)
    await n2vc.install_configuration_sw(other, fs.charm, second, **NATIVE)
    assert await n2vc.exec_primitive(ee_id, "run", {"script": "true"}, **NATIVE)
    assert (await read(n2vc))["machines"]["0"]["instance-id"] == "manual:127.0.0.1"

    await n2vc.delete_execution_environment(ee_id)
    assert list((await read(n2vc))["applications"]) == ["other-z0-z1-vnf"]
    await n2vc.delete_execution_environment(other)
    assert await n2vc.get_status(f".{NS}", yaml_format=False) == {}


@live.rig_only
async def test_a_native_charms_host_reaches_the_controller_through_api_proxy(n2vc, db, fs):
    name = f"vnf-{live.RUN}"
    credentials = live.host(name)
    with live.api_proxy() as (proxy, controller):
        # Rules that divert come first, so this refuses only what would go straight there.
        live.on_host(name, f"iptables -A OUTPUT -p tcp -d {controller} -j REJECT")
        n2vc.vca_config = {"api_proxy": proxy}
        db_dict = add_vca(db, "native")
        ee_id = await n2vc.register_execution_environment(NAMESPACE, credentials, db_dict)
        await n2vc.install_configuration_sw(ee_id, fs.charm, db_dict, **NATIVE)
        results = await n2vc.exec_primitive(ee_id, "run", {"script": "hostname"}, **NATIVE)
        assert results["stdout"].strip() == name
        await n2vc.delete_execution_environment(ee_id, **NATIVE)
    assert await n2vc.get_status(f".{NS}", yaml_format=False) == {}


async def test_a_proxy_charm_gets_a_machine_of_its_own_base(n2vc, db, fs):
    db_dict = add_vca(db, "proxy")
    ee_id, _ = await n2vc.create_execution_environment(NAMESPACE, db_dict)
    default = (await read(n2vc))["machines"]["0"]["base"]["channel"]
    other = "20.04" if default.startswith("22.04") else "22.04"
    fs.write(f"{fs.charm}/manifest.yaml", f"bases: [{{name: ubuntu, channel: '{other}'}}]")
    with pytest.raises(N2VCBadArgumentsException, match="colour"):
        await n2vc.install_configuration_sw(ee_id, fs.charm, db_dict, config={"colour": "red"})
    assert list((await read(n2vc))["machines"]) == ["0"]

    await n2vc.install_configuration_sw(ee_id, fs.charm, db_dict)
    (machine,) = (await read(n2vc))["machines"].values()
    assert machine["base"]["channel"].startswith(other)
    assert await n2vc.exec_primitive(ee_id, "run", {"script": "true"})
    reused, _ = await n2vc.create_execution_environment(NAMESPACE, db_dict, ee_id)
    assert reused == f"{NS}.proxy-z0-z1-vnf.1"
    await n2vc.delete_execution_environment(ee_id)
    assert await n2vc.get_status(f".{NS}", yaml_format=False) == {}


async def test_an_upgrade_first_skips_each_hook_that_fails(n2vc, db, fs):
    dispatch = f"{fs.charm}/dispatch"
    fs.write(dispatch, "#!/bin/sh\nexit 1\n")
    ee_id, _ = await n2vc.create_execution_environment(NAMESPACE, None)
    failed = asyncio.Event()

    def on_update_db(table, filter, path, update):
        if "failed" in update.values():
            failed.set()

    n2vc.on_update_db = on_update_db
    install = n2vc.install_configuration_sw(ee_id, fs.charm, add_vca(db, "proxy"))
    installing = asyncio.create_task(install)
    await failed.wait()
    installing.cancel()
    await asyncio.wait([installing])

    # A failed hook that is run again, and not skipped, fails on this charm too.
    fs.write(dispatch, '#!/bin/sh\n[ "$JUJU_HOOK_NAME" != install ] && status-set active\n')
    await n2vc.upgrade_charm(ee_id=ee_id, path=fs.path + fs.charm)
    assert await n2vc.exec_primitive(ee_id, "run", {"script": "true"})


async def test_a_native_charm_scales_by_units_each_with_its_own_actions(n2vc, deploy):
    first, second = await asyncio.gather(deploy(**NATIVE), deploy(**NATIVE))
    whoami = {"script": 'action-set "unit=$JUJU_UNIT_NAME"'}
    units = [
        (await n2vc.exec_primitive(ee_id, "run", whoami, **NATIVE))["unit"]
        for ee_id in (first, second)
    ]
    assert sorted(units) == ["proxy-z0-z1-vnf/0", "proxy-z0-z1-vnf/1"]
    await n2vc.delete_execution_environment(first, scaling_in=True, **NATIVE)
    assert list((await read(n2vc))["applications"]["proxy-z0-z1-vnf"]["units"]) == units[1:]
    with pytest.raises(N2VCNotFound, match="no unit on machine"):
        await n2vc.exec_primitive(first, "run", whoami, **NATIVE)


@pytest.mark.usefixtures("kubernetes_cloud")
async def test_a_kubernetes_proxy_charm_is_deployed_with_its_environment(n2vc, db, fs):
    ee_id, credentials = await n2vc.create_execution_environment(
        namespace=f".{NS}",
        db_dict=db.add_entry("VCA", {"target_element": "ns", "charm_name": "5G core"}),
        config={"refusals": 2},
        artifact_path=fs.charm,
        vca_type="k8s_proxy_charm",
    )
    assert (ee_id, credentials) == (f"{NS}-k8s.z5g-core-ns.k8s", None)
    assert db.entry("VCA")["ee_id"] == ee_id
    assert await n2vc.exec_primitive(ee_id, "config", {}) == "CONFIG OK"
    status = await read(n2vc, f"{NS}-k8s")
    assert status["model"]["type"] == "caas"
    assert [each["status"] for each in status["executedActions"]] == ["failed"] * 2 + ["completed"]


async def test_charm_actions_and_their_failures(n2vc, deploy, db, fs):
    ee_id = await deploy()
    db_dict = add_vca(db, "progress")

    def run(primitive, params, total_timeout=1800):
        return n2vc.exec_primitive(
            ee_id=ee_id,
            primitive_name=primitive,
            params_dict=params,
            db_dict=db_dict,
            progress_timeout=600,
            total_timeout=total_timeout,
        )

    assert json.loads((await run("echo", {"count": "3"}))["given"]) == {"count": 3}
    assert await run("config", {"params": {"ssh-password": "007"}}) == "CONFIG OK"
    assert (await run("run", {"script": "config-get ssh-password"}))["stdout"] == "007\n"

    with pytest.raises(N2VCExecutionException, match="no route") as failed:
        await run("run", {"script": "action-fail 'no route'"})
    assert failed.value.primitive_name == "run"
    assert db.entry("VCA", 1)["status"] == "failed"
    n2vc.verify_attempts = 2
    with pytest.raises(N2VCExecutionException, match="login refused"):
        await run("config", {"refusals": 100})
    with pytest.raises(N2VCNotFound, match="get-ssh-public-key"):
        await run("missing", {})
    with pytest.raises(N2VCBadArgumentsException, match="colour"):
        await run("echo", {"colour": "red"})

    fs.write(f"{fs.charm}/release", "2\n")
    await n2vc.upgrade_charm(ee_id=ee_id, path=fs.path + fs.charm, timeout=600)
    assert (await run("run", {"script": "cat release"}))["stdout"] == "2\n"
    with pytest.raises(N2VCTimeoutException) as late:
        await run("run", {"script": "sleep 600"}, total_timeout=1)
    assert late.value.timeout == "total"


async def test_relations_in_both_forms(n2vc, deploy):
    one, two = await asyncio.gather(deploy("one"), deploy("two"))
    await n2vc.add_relation(ee_id_1=one, ee_id_2=two, endpoint_1="out", endpoint_2="in")
    ends = RelationEndpoint(two, live.CONTROLLER, "out"), RelationEndpoint(one, None, "in")
    await n2vc.add_relation(*ends)
    status = await read(n2vc)
    assert (len(status["relations"]), status["offers"]) == (2, {})
    with pytest.raises(N2VCException, match="sideways"):
        await n2vc.add_relation(one, two, "out", "sideways")
    await n2vc.remove_relation(*ends)
    await n2vc.remove_relation(one, two, "out", "in")
    assert (await read(n2vc))["relations"] == []


async def test_terminating_removes_one_service_and_not_its_near_namesake(n2vc, k8s, deploy, db, fs):
    one, two, _ = await asyncio.gather(deploy("one"), deploy("two"), deploy(namespace=f".{NS}0"))
    await n2vc.install_k8s_proxy_charm("vnf", NAMESPACE, fs.charm, add_vca(db, "pod"))
    db_dict = db.add_entry("K8s", {"k8scluster-type": "juju-bundle"})
    kdu = await k8s.install(live.KUBERNETES_CLOUD, fs.bundle(), db_dict=db_dict, kdu_name="edge")
    spare, _ = await n2vc.create_execution_environment(NAMESPACE, None)
    assert (await n2vc.get_status(f".{NS}", False)).keys() == {NS, f"{NS}-k8s", kdu}

    await n2vc.deregister_execution_environments(spare)
    await n2vc.delete_execution_environment(one)
    status = await read(n2vc)
    assert (list(status["applications"]), len(status["machines"])) == (["two-z0-z1-vnf"], 1)
    for _ in range(2):
        await n2vc.delete_namespace(namespace=f".{NS}", total_timeout=600)
        await n2vc.delete_execution_environment(two)
        await k8s.uninstall(cluster_uuid=live.KUBERNETES_CLOUD, kdu_instance=kdu)
    assert await n2vc.get_status(f".{NS}", False) == {}
    assert (await n2vc.get_status(f".{NS}0", False)).keys() == {f"{NS}0"}


async def test_vca_id_selects_the_controller(n2vc, deploy, east):
    await n2vc.validate_vca(east)
    ee_id = await deploy(vca_id=east)
    await n2vc.exec_primitive(ee_id, "run", {"script": "true"}, vca_id=east)
    await n2vc.disconnect(east)
    assert await n2vc.get_status(f".{NS}", False) == {}
    assert (await read(n2vc, vca_id=east))["model"]["version"].startswith("2.9")
    metrics = await n2vc.get_metrics(NS, "proxy-z0-z1-vnf", vca_id=east)
    assert [(each["key"], each["value"]) for each in metrics["proxy-z0-z1-vnf/0"]] == [
        ("requests", "7")
    ]
    with pytest.raises(N2VCConnectionException, match="east"):
        await n2vc.delete_namespace(f".{NS}", vca_id="west")


async def test_bad_arguments_are_named_and_change_nothing(n2vc):
    calls = {
        "namespace": n2vc.create_execution_environment(NS, None),
        "ee_id": n2vc.exec_primitive("model.application", "run", {}),
        "credentials": n2vc.register_execution_environment(NAMESPACE, {"username": "u"}, None),
        "artifact_path": n2vc.install_k8s_proxy_charm("vnf", NAMESPACE, "missing", None),
        "provider": n2vc.add_relation(ee_id_1="a.b.0"),
    }
    for argument, call in calls.items():
        with pytest.raises(N2VCBadArgumentsException) as refused:
            await call
        assert refused.value.bad_args == [argument]
    assert await n2vc.get_status(f".{NS}", False) == {}
