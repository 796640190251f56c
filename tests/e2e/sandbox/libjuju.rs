//! Canonical's own libraries against the sandbox: python-libjuju above it, and ops inside it.

use std::ffi::OsStr;

use serde_json::{Value, json};
use tokio::process::Command;

use super::raw::{BOTH_SERIES, start};
use crate::support::sandbox::Sandbox;
use crate::support::{charm_folder, python_has};

const DRIVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/libjuju_driver.py");
const PREPARE: &str = r#"
import asyncio, sys
from juju.controller import Controller

async def main():
    async with Controller() as controller:
        model = await controller.add_model("shop", config={"authorized-keys": ""})
        await model.deploy(sys.argv[1], "web", config={"failures": 2})
        await model.deploy(sys.argv[1], "db")
        await model.integrate("web:in", "db")
        await model.wait_for_idle(status="active", idle_period=0, check_freq=0.1)
        await model.disconnect()

asyncio.run(asyncio.wait_for(main(), 120))
"#;

const READ_BACK: &str = r#"
import asyncio, json
from juju.controller import Controller

async def main():
    async with Controller() as controller:
        model = await controller.get_model("test")
        await model.create_offer("db:out")
        await model.block_until(lambda: model.application_offers, wait_period=0.05)
        print(json.dumps({
            "machines": {id: it.agent_status for id, it in model.machines.items()},
            "offers": [it.offer_url for it in (await model.list_offers()).results],
            "watched": [it.offer_name for it in model.application_offers.values()],
        }))
        await model.disconnect()

asyncio.run(asyncio.wait_for(main(), 120))
"#;

const FURNISH: &str = r#"
import asyncio, json
from juju.client import client
from juju.model import Model

async def main():
    model = Model()
    await model.connect("test")
    db = model.applications["db"]
    host = await model.add_machine()
    container = await model.add_machine(f"lxd:{host.id}")
    await db.add_unit(2, to=[container.id, "lxd"])
    await db.set_constraints({"mem": 2048})
    await db.expose()
    for entity in (db, container):
        await entity.set_annotations({"x": "1", "y": "2"})
        await entity.set_annotations({"x": ""})
    await model.wait_for_idle(status="active", idle_period=0, check_freq=0.1)
    status = await model.get_status()
    resources = await client.ResourcesFacade.from_connection(model.connection()).ListResources(
        entities=[client.Entity(db.tag)]
    )
    print(json.dumps({
        "units": {unit.name: unit.machine.id for unit in db.units},
        "nested": {id: sorted(it.containers) for id, it in status.machines.items()},
        "annotations": [await db.get_annotations(), await container.get_annotations()],
        "memory": (await db.get_constraints())["mem"],
        "exposed": status.applications["db"].exposed_endpoints[""].expose_to_cidrs,
        "resources": {it.name: it.unknown_fields["revision"] for it in resources.results[0].resources},
    }))
    await model.disconnect()

asyncio.run(asyncio.wait_for(main(), 120))
"#;

async fn python(sandbox: &Sandbox, arguments: &[&OsStr]) -> Vec<u8> {
    let mut python = Command::new("python3");
    let output =
        python.args(arguments).env("JUJU_DATA", sandbox.juju_data()).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[tokio::test]
async fn python_libjuju_builds_a_model_reads_it_back_and_runs_an_action() {
    if !python_has("juju") || !python_has("ops") {
        return;
    }
    let sandbox = Sandbox::start("3.6").await;
    python(&sandbox, &["-c".as_ref(), PREPARE.as_ref(), charm_folder("probe").as_ref()]).await;
    let greeter = charm_folder("ops-greeter");
    let arguments = [DRIVER.as_ref(), "shop".as_ref(), greeter.as_ref(), "greet".as_ref()];
    let report: Value = serde_json::from_slice(&python(&sandbox, &arguments).await).unwrap();

    let active = json!({"workload-status": "active"});
    let started = json!({"base": "ubuntu@24.04", "status": "started"});
    let seen = json!({
        "applications": {
            "db": {"config": {"failures": 1000}, "units": {"db/0": active}},
            "web": {"config": {"failures": 2}, "units": {"web/0": active}},
        },
        "relations": [["db:out", "web:in"]],
        "machines": {"0": started, "1": started},
        "offers": {},
    });
    assert_eq!(report["seen"], seen);
    assert_eq!(report["action"]["status"], "completed");
    assert_eq!(report["action"]["results"]["greeting"], "Hello, world!");
}

#[tokio::test]
async fn a_charm_written_on_ops_runs_on_both_series() {
    if !python_has("ops") {
        return;
    }
    for series in BOTH_SERIES {
        let (_sandbox, _, mut model) = start(series).await;
        model.deploy("ops-greeter", "greeter", 2, json!({"greeting": "Ahoy"})).await;
        model.unit_when_idle("greeter/1", "active").await;
        let unit = model.unit_when_idle("greeter/0", "active").await;
        assert_eq!(unit["workload-version"], "1.0");
        assert_eq!(unit["opened-ports"], json!(["8080/tcp"]));

        let tag = model.enqueue("greeter/leader", "greet", json!({"name": "Ada"})).await;
        let task = model.task_when(&tag, "completed").await;
        assert_eq!(task["log"][0]["message"], "greeting Ada");
        assert_eq!(task["output"]["greeting"], "Ahoy, Ada!");
        assert_eq!(task["output"]["counts"], json!({"greeted": "1", "friends": "1"}));
    }
}

#[tokio::test]
async fn python_libjuju_reads_machines_and_offers() {
    if !python_has("juju") {
        return;
    }
    let (sandbox, _, mut model) = start("3.6").await;
    model.deploy("probe", "db", 1, json!({})).await;
    let seen = python(&sandbox, &["-c".as_ref(), READ_BACK.as_ref()]).await;
    let expected =
        json!({"machines": {"0": "started"}, "offers": ["admin/test.db"], "watched": ["db"]});
    assert_eq!(serde_json::from_slice::<Value>(&seen).unwrap(), expected);
}

#[tokio::test]
async fn python_libjuju_places_units_in_containers_and_annotates_them() {
    if !python_has("juju") {
        return;
    }
    let (sandbox, _, mut model) = start("3.6").await;
    let db = json!({"Args": [{"CharmName": "db", "num-units": 0, "resources": {"image": "7"}}]});
    model.ok("Application.DeployFromRepository", db).await;
    let seen = python(&sandbox, &["-c".as_ref(), FURNISH.as_ref()]).await;
    let expected = json!({
        "units": {"db/0": "0/lxd/0", "db/1": "1/lxd/0"},
        "nested": {"0": ["0/lxd/0"], "1": ["1/lxd/0"]},
        "annotations": [{"y": "2"}, {"y": "2"}],
        "memory": 2048,
        "exposed": ["0.0.0.0/0", "::/0"],
        "resources": {"image": 7},
    });
    assert_eq!(serde_json::from_slice::<Value>(&seen).unwrap(), expected);
}
