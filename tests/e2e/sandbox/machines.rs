//! Machines from the cloud, and machines that the user brings.

use serde_json::{Value, json};
use tokio::process::Command;

use super::raw::{ALL_SERIES, Socket, start, text};

async fn add_machine(model: &mut Socket, mut machine: Value) -> String {
    machine["jobs"] = json!(["JobHostUnits"]);
    machine["base"] = json!({"name": "ubuntu", "channel": "24.04"});
    let added = model.ok("MachineManager.AddMachines", json!({"params": [machine]})).await;
    text(&added["machines"][0]["machine"])
}

async fn add_manual_machine(model: &mut Socket) -> String {
    let hardware = json!({"arch": "amd64", "cpu-cores": 2});
    let host =
        json!({"instance-id": "manual:h", "nonce": "n", "hardware-characteristics": hardware});
    add_machine(model, host).await
}

async fn destroy_machine(model: &mut Socket, id: &str, force: bool) -> Value {
    let asked = json!({"machine-tags": [format!("machine-{id}")], "force": force, "max-wait": 0});
    model.first("MachineManager.DestroyMachineWithParams", asked).await
}

async fn machine(model: &mut Socket, id: &str) -> Value {
    model.ok("Client.FullStatus", json!({})).await["machines"][id].take()
}

#[tokio::test]
async fn a_manual_machine_starts_when_its_script_has_run() {
    for series in ALL_SERIES {
        let (_sandbox, _, mut model) = start(series).await;
        let id = add_manual_machine(&mut model).await;
        let placement = json!([{"scope": "#", "directive": id}]);
        let probe = json!({"application": "probe", "num-units": 1, "placement": placement});
        assert_eq!(model.try_deploy("probe", probe).await, json!({}));
        let asked = json!({"machine-id": id, "nonce": "n"});
        let script = text(&model.ok("MachineManager.ProvisioningScript", asked).await["script"]);
        assert_eq!(machine(&mut model, &id).await["agent-status"]["status"], "pending");

        assert!(
            Command::new("bash").args(["-c", &script]).output().await.unwrap().status.success()
        );
        assert_eq!(model.unit_when_idle("probe/0", "active").await["machine"], id);
        assert_eq!(machine(&mut model, &id).await["hardware"], "arch=amd64 cores=2");

        let refused = destroy_machine(&mut model, &id, false).await;
        let code = if series == "4.0" { "" } else { "machine has assigned units" };
        assert_eq!(refused["error"]["code"], code);
        model.ok("Application.DestroyUnit", json!({"units": [{"unit-tag": "unit-probe-0"}]})).await;
        model.status_when(|it| it["machines"] == json!({})).await;
    }
}

#[tokio::test]
async fn only_force_removes_a_manual_machine_that_never_started() {
    let (_sandbox, _, mut model) = start("3.6").await;
    let id = add_manual_machine(&mut model).await;
    destroy_machine(&mut model, &id, false).await;
    assert_eq!(machine(&mut model, &id).await["agent-status"]["life"], "dying");
    destroy_machine(&mut model, &id, true).await;
    assert_eq!(machine(&mut model, &id).await, Value::Null);
}

#[tokio::test]
async fn the_cloud_can_be_slow_or_fail() {
    let (sandbox, _, mut model) = start("4.0").await;
    sandbox.control(json!({"command": "hold-machines"})).await;
    let id = add_machine(&mut model, json!({"constraints": {"mem": 4096}})).await;
    assert_eq!(machine(&mut model, &id).await["instance-id"], "pending");
    sandbox.control(json!({"command": "release-machines"})).await;
    let started = machine(&mut model, &id).await;
    assert_eq!(started["agent-status"]["status"], "started");
    assert_eq!(started["constraints"], "mem=4096M");

    sandbox.control(json!({"command": "fail-machines", "message": "no quota"})).await;
    let id = add_machine(&mut model, json!({})).await;
    assert_eq!(machine(&mut model, &id).await["instance-status"]["info"], "no quota");
}
