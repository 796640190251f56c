//! No reply makes the client panic, as it is decoded or as what was decoded is read.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use testing::{confined, for_each_seed, mutate};

use super::facades::actions::Specs;
use super::facades::watching::Batch;
use super::login::Login;
use super::status::Status;
use super::wire::{Bulk, Envelope, Wrapped};
use super::{ApplicationConfig, LogRecord, ModelSummary, Offer, Secret, Task};

const TIME: &str = "2024-05-01T10:00:00.123456789Z";

fn decode<T: DeserializeOwned + Default>(reply: &[u8]) -> Option<T> {
    let envelope: Envelope<T> = serde_json::from_slice(reply).ok()?;
    envelope.redirect();
    envelope.open().ok()
}

fn survives<T: DeserializeOwned + Default>(response: Value, read: impl Fn(T)) {
    let valid = json!({"request-id": 1, "response": response});
    read(decode(valid.to_string().as_bytes()).unwrap());
    for_each_seed(1000, |dice| {
        let reply = if dice.one_in(4) {
            mutate::bytes(dice, valid.to_string().as_bytes())
        } else {
            mutate::tree(dice, &valid).to_string().into()
        };
        decode(&reply).map(&read).is_some()
    });
}

#[test]
fn status() {
    let state = json!({"status": "error", "info": "hook failed", "since": TIME, "life": "alive"});
    let base = json!({"name": "ubuntu", "channel": "24.04/stable"});
    let unit = json!({"agent-status": state, "machine": "0/lxd/1", "subordinates": {"log/0": {}}});
    let response = json!({
        "model": {"name": "shop", "type": "iaas", "cloud-tag": "cloud-lxd"},
        "applications": {
            "db": {
                "charm": "ch:amd64/noble/db-12", "charm-channel": "2/stable", "base": base, "int": 2,
                "units": {"db/0": unit, "db/10": {"leader": true}}, "exposed": true,
                "exposed-endpoints": {"": {"expose-to-cidrs": ["10.0.0.0/8"]}},
            },
            "log": {"charm": "local:log-0", "charm-rev": 0, "subordinate-to": ["db"]},
        },
        "machines": {"0": {"instance-status": state, "base": base, "containers": {"0/lxd/1": {}}}},
        "relations": [{"id": 1, "endpoints": [{"application": "db", "name": "out"}]}],
        "offers": {"sql": {"endpoints": {"out": {"name": "out"}}, "total-connected-count": 1}},
        "remote-applications": {"far": {"offer-url": "a/b.c", "endpoints": null}},
    });
    survives(response, |status: Status| {
        for (name, it) in &status.applications {
            drop((
                status.units_of(name),
                it.base(),
                it.on_charmhub(),
                it.exposure(),
                it.revision(),
            ));
        }
        for (id, it) in status.all_machines() {
            drop((status.occupants(id), it.base(), it.fault(), it.manual_host()));
        }
    });
}

#[test]
fn tasks() {
    let task = json!({
        "action": {"tag": "action-2", "name": "run", "receiver": "unit-my-db-0"},
        "status": "completed", "completed": TIME, "log": [{"message": "hi", "timestamp": TIME}],
        "output": {"Code": "0", "stdout": "/w==", "stdout-encoding": "base64", "a": {"b": 1}},
    });
    let response = json!({"results": [task, {"error": {"message": "no", "code": "not found"}}]});
    survives(response, |tasks: Bulk<Task>| {
        for task in tasks.all().flatten() {
            drop((task.id(), task.unit(), task.has_ended(), task.output()));
        }
    });
}

#[test]
fn action_schemas() {
    let count = json!({"type": "integer", "minimum": 1, "default": 2});
    let properties = json!({"count": count, "name": {"type": "string", "pattern": "^a+$"}});
    let schema = json!({"type": "object", "properties": properties, "required": ["name"]});
    survives(json!({"actions": {"run": {"params": schema}}}), |specs: Specs| {
        for spec in specs.actions.values() {
            let given = serde_json::from_value(json!({"count": "3", "name": "a"})).unwrap();
            formats::values::action_parameters(&spec.schema, given).ok();
        }
    });
}

#[test]
fn models() {
    let model = json!({
        "name": "shop", "owner-tag": "user-bob@external", "cloud-tag": "cloud-k8s", "life": "alive",
        "cloud-credential-tag": "cloudcred-k8s_bob@external_my%5fkey", "status": {"since": TIME},
    });
    survives(json!({"results": [{"result": model}]}), |models: Bulk<Wrapped<ModelSummary>>| {
        for Wrapped { result: model } in models.all().flatten() {
            drop((model.full_name(), model.cloud(), model.credential_name()));
        }
    });
}

#[test]
fn logins_deltas_config_offers_secrets_and_log_records() {
    type All = (Login, Batch, ApplicationConfig, Offer, Secret, LogRecord);
    let response = json!([
        {"facades": [{"name": "Client", "versions": [6, 8]}], "servers": [[{"port": 17070}], null]},
        {"deltas": [["unit", "change", {"name": "db/0"}]]},
        {"config": {"port": {"type": "int", "value": 80}}, "constraints": {"mem": 4096, "tags": ["a"]}},
        {"offer-url": "a/b.c", "connections": [{"relation-id": 1, "source-model-tag": "model-1"}]},
        {"latest-revision": 2, "create-time": TIME, "access": [{"target-tag": "application-db"}]},
        {"tag": "unit-db-0", "ts": TIME, "msg": "hello"},
    ]);
    survives(response, |(_, batch, config, offer, secret, _): All| {
        let models: Vec<_> =
            offer.connections.iter().map(|connection| connection.model_uuid()).collect();
        drop((batch.affects_status(), config.constraints, models, secret.readers().count()));
    });
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    confined(|| {
        let nested = |open: &str| format!("{}{{}}{}", open.repeat(100_000), "}}".repeat(100_000));
        let machine = nested(r#"{"containers": {"0": "#);
        let reply = |key| format!(r#"{{"response": {{"{key}": {{"0": {machine}}}}}}}"#);
        assert!(decode::<Status>(reply("machines").as_bytes()).is_none());
        assert!(decode::<Task>(reply("output").as_bytes()).is_none());
        assert!(decode::<Status>(reply("ignored").as_bytes()).is_some());
    });
}
