//! Containers: placing units in them, and what their removal leaves.

use serde_json::{Value, json};

use super::raw::{ALL_SERIES, Socket, start};

async fn add_machine(model: &mut Socket, mut machine: Value) -> Value {
    machine["jobs"] = json!(["JobHostUnits"]);
    let added = model.ok("MachineManager.AddMachines", json!({"params": [machine]}));
    added.await["machines"][0].take()
}

async fn destroy_machine(model: &mut Socket, id: &str, force: bool) -> Value {
    let asked = json!({"machine-tags": [format!("machine-{id}")], "force": force});
    model.first("MachineManager.DestroyMachineWithParams", asked).await
}

fn on(scope: &str, directive: &str) -> Value {
    json!({"scope": scope, "directive": directive})
}

/// Each host with its containers.
fn layout(status: &Value) -> Value {
    let hosts = status["machines"].as_object().unwrap().iter();
    hosts
        .map(|(id, it)| (id, json!(Vec::from_iter(it["containers"].as_object().unwrap().keys()))))
        .collect()
}

#[tokio::test]
async fn a_container_goes_with_its_last_unit_and_its_host_stays() {
    for series in ALL_SERIES {
        let (_sandbox, _, mut model) = start(series).await;
        model.deploy("probe", "probe", 1, json!({})).await;
        for place in [on("lxd", "0"), on("lxd", ""), on("#", "0/lxd/0")] {
            let more = json!({"application": "probe", "num-units": 1, "placement": [place]});
            model.ok("Application.AddUnits", more).await;
        }
        for (unit, id) in [("probe/1", "0/lxd/0"), ("probe/2", "1/lxd/0"), ("probe/3", "0/lxd/0")] {
            assert_eq!(model.unit_when_idle(unit, "active").await["machine"], id);
        }

        let units = ["0", "1", "2"].map(|it| json!({"unit-tag": format!("unit-probe-{it}")}));
        model.ok("Application.DestroyUnit", json!({"units": units})).await;
        let count = |it: &Value| it["applications"]["probe"]["units"].as_object().unwrap().len();
        let status = model.status_when(|it| count(it) == 1).await;
        assert_eq!(layout(&status), json!({"0": ["0/lxd/0"], "1": []}));

        let refused = destroy_machine(&mut model, "0", false).await;
        let code = if series == "4.0" { "" } else { "machine is hosting containers" };
        assert_eq!(refused["error"]["code"], code);
        let forced = destroy_machine(&mut model, "0", true).await;
        let container = &forced["info"]["destroyed-containers"][0]["info"];
        assert_eq!(container["destroyed-units"], json!([{"tag": "unit-probe-3"}]));
        model.status_when(|it| layout(it) == json!({"1": []})).await;
    }
}

#[tokio::test]
async fn containers_are_added_by_type_or_by_placement() {
    for series in ALL_SERIES {
        let (_sandbox, _, mut model) = start(series).await;
        let added = add_machine(&mut model, json!({"container-type": "lxd"})).await;
        assert_eq!(added["machine"], "0/lxd/0");
        assert!(destroy_machine(&mut model, "0-lxd-0", false).await["error"].is_null());
        let added = add_machine(&mut model, json!({"placement": on("lxd", "0")})).await;
        assert_eq!(added["machine"], "0/lxd/1");

        let kvm = add_machine(&mut model, json!({"container-type": "kvm", "parent-id": "0"})).await;
        assert_eq!(kvm["machine"], if series == "4.0" { "" } else { "0/kvm/0" });
        let lost = add_machine(&mut model, json!({"placement": on("lxd", "7")})).await;
        assert_eq!(lost["error"]["code"], "not found");
    }
}

#[tokio::test]
async fn the_store_deploys_beside_a_pending_machine_but_not_on_it() {
    let (sandbox, _, mut model) = start("3.6").await;
    sandbox.control(json!({"command": "hold-machines"})).await;
    add_machine(&mut model, json!({"base": {"name": "ubuntu", "channel": "20.04"}})).await;
    let mut deploy = async |name: &str, placement: Value| {
        let asked = json!({"Args": [{"CharmName": name, "Placement": [placement]}]});
        model.ok("Application.DeployFromRepository", asked).await["Results"][0].take()
    };
    let early = deploy("db", on("#", "0")).await;
    assert_eq!(
        early["Errors"][0]["message"],
        "machine \"0\" not started, please retry when started"
    );
    assert_eq!(deploy("web", on("lxd", "0")).await["Info"]["base"]["channel"], "24.04");

    sandbox.control(json!({"command": "release-machines"})).await;
    assert_eq!(deploy("db", on("#", "0")).await["Info"]["base"]["channel"], "20.04");
    assert_eq!(model.unit_when_idle("web/0", "active").await["machine"], "0/lxd/0");
}
