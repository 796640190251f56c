//! Decodes replies that other people's controllers gave. They are kept outside the project, and
//! found through `CHARMLINE_REFERENCE_DATA`.

use formats::values;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use testing::prerequisites;

use super::Task;
use super::facades::actions::{SPECS, Specs};
use super::facades::watching::Batch;
use super::status::Status;
use super::wire::{Bulk, Envelope};

fn capture<T: DeserializeOwned + Default>(name: &str) -> Option<T> {
    let text =
        std::fs::read_to_string(prerequisites::reference_data()?.join("juju/samples").join(name));
    Some(serde_json::from_str::<Envelope<T>>(&text.unwrap()).unwrap().open().unwrap())
}

#[test]
fn status_of_a_kubernetes_model() {
    let Some(status) = capture::<Status>("fullstatus-k8s-3.5.1.json") else { return };
    assert!(status.model.is_kubernetes());
    assert_eq!(
        (status.model.cloud(), status.applications.len(), status.relations.len()),
        ("microk8s", 3, 2)
    );

    let application = &status.applications["mysql-test-app"];
    assert_eq!((application.scale, application.revision()), (2, 62));
    assert_eq!(application.base().unwrap().to_string(), "ubuntu@22.04");
    assert!(application.is_alive());

    let units = status.units_of("mysql-test-app");
    assert_eq!(units.iter().map(|(_, unit)| unit.leader).collect::<Vec<_>>(), [true, false]);
    assert_eq!(units[1].1.address(), "10.1.121.190");
    assert_eq!(units[1].1.workload_status.status, "waiting");
    assert_eq!(units[1].1.agent_status.since.unwrap().subsec_nanosecond(), 923_901_864);
}

#[test]
fn first_batch_of_an_all_watcher() {
    let Some(batch) = capture::<Batch>("allwatcher-first-batch-2018.json") else { return };
    assert_eq!(batch.deltas[0].0, "relation");
    assert!(batch.deltas.iter().any(|(kind, ..)| kind == "unit") && batch.affects_status());
}

#[test]
fn action_schemas_check_parameters() {
    let Some(reply) = capture::<Bulk<Specs>>("charm-actions-2021.json") else { return };
    let actions = reply.only(SPECS).unwrap().actions;
    assert_eq!(actions.len(), 20);

    let check = |action: &str, given: serde_json::Value| {
        values::action_parameters(&actions[action].schema, serde_json::from_value(given).unwrap())
    };
    let profile = check("create-erasure-profile", json!({"name": "p", "coding-chunks": "3"}));
    assert_eq!(profile.unwrap()["coding-chunks"], json!(3));
    assert!(check("add-disk", json!({})).unwrap_err().to_string().contains("osd-devices"));
}

#[test]
fn tasks_of_an_operation() {
    #[derive(Default, Deserialize)]
    struct Operation {
        actions: Vec<Task>,
    }
    let Some(reply) = capture::<Bulk<Operation>>("list-operations-2021.json") else { return };
    let tasks = reply.only(SPECS).unwrap().actions;
    assert_eq!(tasks.iter().map(Task::id).collect::<Vec<_>>(), ["2", "3"]);
    assert!(
        tasks
            .iter()
            .all(|task| task.has_ended() && task.status == "completed" && task.completed.is_some())
    );
}
