//! `ModelService`.

use serde_json::json;
use tonic::Code;

use super::Stage;
use crate::support::in_time;
use crate::support::streams::{end_of, until};

scenarios!(a_model_is_made_configured_and_destroyed, status_and_log_follow_a_workload);

async fn a_model_is_made_configured_and_destroyed(stage: &Stage) {
    let name = stage.model_name("ns");
    let longer = format!("{name}0");
    stage.at_the_end("DestroyModel", json!({"model": longer}));
    let request = json!({"model": name, "config": {"automatically-retry-hooks": false}});
    let (first, second) = tokio::join!(
        stage.succeed("CreateModel", request.clone()),
        stage.succeed("CreateModel", request.clone())
    );
    let (first, second) = (&first["create_model"], &second["create_model"]);
    assert_eq!(first["model"]["uuid"], second["model"]["uuid"]);
    assert_ne!(first["created"], second["created"]);
    let again = stage.succeed("CreateModel", request).await;
    assert_eq!(again["create_model"]["created"], false);
    let other = json!({"model": name, "config": {"automatically-retry-hooks": true}});
    let refusal = stage.refusal("CreateModel", other).await;
    refusal.is(Code::AlreadyExists, "MODEL_EXISTS").mentions(&["automatically-retry-hooks"]);
    let (cloud, region) = (&first["model"]["cloud"], &first["model"]["region"]);
    stage.succeed("CreateModel", json!({"model": longer, "cloud": cloud, "region": region})).await;

    let page = stage.call("ListModels", json!({"name_contains": name, "page_size": 1})).await;
    assert_eq!((&page["models"][0]["name"], &page["models"][0]["cloud"]), (&json!(name), cloud));
    let next = json!({"name_contains": name, "page_token": page["next_page_token"]});
    let page = stage.call("ListModels", next).await;
    assert_eq!(
        (&page["models"][0]["name"], &page["next_page_token"]),
        (&json!(longer), &json!(""))
    );

    let change = json!({
        "model": name, "config": {"extra-info": "a note"}, "reset_keys": ["automatically-retry-hooks"],
    });
    stage.succeed("SetModelConfig", change).await;
    let read = stage.call("GetModelConfig", json!({"model": name})).await;
    assert_eq!(read["config"]["automatically-retry-hooks"], true);
    assert_eq!(read["sources"]["extra-info"], "model");
    let as_text = json!({"model": name, "config": {"automatically-retry-hooks": "false"}});
    stage.succeed("SetModelConfig", as_text).await;
    let read = stage.call("GetModelConfig", json!({"model": name})).await;
    assert_eq!(read["config"]["automatically-retry-hooks"], false);

    let destroyed = stage.succeed("DestroyModel", json!({"model": name})).await;
    assert_eq!(destroyed["destroy_model"]["gone"], true);
    let checked = stage.call("CheckModels", json!({"models": [name, longer]})).await;
    assert_eq!(checked, json!({"existing": [longer], "missing": [name]}));
    for rpc in ["GetModelStatus", "DestroyModel"] {
        stage.refusal(rpc, json!({"model": name})).await.is(Code::NotFound, "MODEL_NOT_FOUND");
    }
}

async fn status_and_log_follow_a_workload(stage: &Stage) {
    let bundle = "applications: {db: {charm: ./probe, num_units: 1}, db-admin: {charm: ./probe, num_units: 1}}";
    let model = stage.model_with(bundle).await;
    let status = &stage.call("GetModelStatus", json!({"model": model})).await["status"];
    let ([db], [db_admin]) =
        (stage.units(&model, "db").await, stage.units(&model, "db-admin").await);
    if status["kubernetes"] == false {
        assert_eq!(status["machines"][0]["state"], "MACHINE_STATE_STARTED");
    }

    let open = async |rpc, request| stage.open(rpc, vec![request]).await.unwrap().into_inner();
    let mut statuses = open("WatchModelStatus", json!({"model": model})).await;
    until(&mut statuses, &db).await;
    let mut log =
        open("StreamModelLog", json!({"model": model, "follow": true, "backlog": 1})).await;
    let script = "juju-log -l ERROR 'out of disk'; status-set blocked 'needs space'";
    for application in ["db-admin", "db"] {
        let parameters = json!({"script": script});
        let run = json!({
            "model": model, "application": application, "action": "run", "parameters": parameters,
        });
        stage.succeed("RunAction", run).await;
    }
    until(&mut statuses, "needs space").await;
    assert_eq!(until(&mut log, "out of disk").await["record"]["source"], db_admin);
    assert_eq!(until(&mut log, "out of disk").await["record"]["source"], db);

    let errors = json!({"model": model, "sources": ["db"], "level": "LOG_LEVEL_ERROR"});
    let mut errors = open("StreamModelLog", errors).await;
    let record = &until(&mut errors, "out of disk").await["record"];
    assert_eq!((&record["source"], &record["level"]), (&json!(db), &json!("LOG_LEVEL_ERROR")));
    assert_eq!(in_time("the log's end", errors.message()).await.unwrap(), None);

    let refusal = stage.refusal("DestroyModel", json!({"model": model, "force": true})).await;
    refusal.is(Code::FailedPrecondition, "MODEL_IN_USE").mentions(&["Uninstall"]);
    stage.succeed("Uninstall", json!({"name": model})).await;
    assert_eq!(end_of(&mut statuses).await.code(), Code::NotFound);
}
