//! An instance's life, with an action, a wait and the operations that they make.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use sha2::{Digest, Sha256};
use tonic::Code;

use super::Stage;
use crate::support::witness::{self, assert_seen};
use crate::support::{assert_mentions, charm_folder, merged, probe_bundle, zip_of_folder};

scenarios!(
    routine_changes_keep_the_units_that_there_are,
    an_uploaded_charm_is_installed_used_and_removed,
    an_instance_is_upgraded_rolled_back_forgotten_and_adopted
);

async fn an_uploaded_charm_is_installed_used_and_removed(stage: &Stage) {
    let zip = zip_of_folder(&charm_folder("probe"));
    let sha256 = hex::encode(Sha256::digest(BASE64_STANDARD.decode(&zip).unwrap()));
    stage.call("UploadArtifact", json!({"chunk": zip, "sha256": sha256})).await;
    stage.call("GetArtifact", json!({"sha256": sha256})).await;

    let name = stage.unique("instance");
    stage.at_the_end("Uninstall", json!({"name": name, "force": true}));
    let source = json!({"artifact": sha256});
    stage
        .succeed("Install", json!({"name": name, "source": source, "wait": {"settle": "1s"}}))
        .await;
    assert_eq!(stage.call("GetInstanceStatus", json!({"name": name})).await["ready"], true);
    assert_mentions(&stage.call("ListInstances", json!({})).await.to_string(), &[&name]);

    let run = async |script: &str| {
        let parameters = json!({"script": script});
        let request = json!({
            "model": name, "application": "probe", "action": "run", "parameters": parameters,
        });
        stage.start("RunAction", request).await
    };
    let ended = run("action-log hi; action-set a.b=1; echo out; status-set blocked stuck")
        .await
        .end()
        .await;
    ended.success();
    assert_eq!((ended.log(), &ended.task()["results"]), (vec!["hi"], &json!({"a": {"b": "1"}})));
    assert_eq!(
        (&ended.task()["stdout"], &ended.task()["return_code"]),
        (&json!("out\n"), &json!(0))
    );

    let probe =
        json!({"model": name, "applications": [{"name": "probe"}], "wait": {"settle": "0s"}});
    let targets = json!({"targets": [{"juju": probe}]});
    assert_eq!(stage.call("Check", targets.clone()).await["ready"], false);
    let mut wait = stage.start("Wait", targets).await;
    wait.until("blocked (stuck)").await;
    run("status-set active").await.end().await.success();
    wait.end().await.success();

    let mut endless = run("sleep 40").await;
    endless.until("TASK_STATE_RUNNING").await;
    let id = json!({"id": endless.id});
    stage.call("CancelOperation", id.clone()).await;
    let ended = stage.start("WatchOperation", id.clone()).await.end().await;
    let failure = ended.failure(Code::Cancelled, "CANCELLED");
    let cancelled = stage.call("GetOperation", id).await["operation"].take();
    let state = &cancelled["outcome"]["run_action"]["tasks"][0]["state"];
    if stage.major_version(&name).await == 4 {
        // Juju 4.0.15 cannot cancel a task, and the caller must hear that it still runs.
        failure.mentions(&["Stopping the action failed", "is still running"]);
        assert_eq!(
            (state, &*failure.metadata["still_running"]),
            (&json!("TASK_STATE_RUNNING"), "true")
        );
    } else {
        assert_eq!(state, "TASK_STATE_ABORTED");
    }
    assert_eq!(stage.call("ListOperations", json!({})).await["operations"][0]["id"], endless.id);

    assert_eq!(stage.succeed("Uninstall", json!({"name": name})).await["uninstall"]["gone"], true);
}

async fn an_instance_is_upgraded_rolled_back_forgotten_and_adopted(stage: &Stage) {
    let name = stage.model_with("applications: {db: {charm: ./probe, num_units: 1}}").await;
    let source =
        probe_bundle("applications: {db: {charm: ./probe, num_units: 2, options: {failures: 7}}}");
    assert_eq!(
        stage.call("Inspect", json!({"source": source})).await["applications"][0]["units"],
        2
    );
    let failures = async || {
        let config =
            stage.call("GetApplicationConfig", json!({"model": name, "application": "db"}));
        config.await["config"]["failures"].take()
    };
    let (named, wait) = (json!({"name": name}), json!({"settle": "0s"}));
    stage.succeed("Upgrade", json!({"name": name, "source": source, "wait": wait})).await;
    assert_eq!(failures().await, 7.0);
    stage.succeed("Rollback", json!({"name": name, "wait": wait})).await;
    assert_eq!(failures().await, 1000.0);
    assert_eq!(stage.call("ListRevisions", named.clone()).await["current"], 3);
    stage
        .refusal("ListInstanceServices", named.clone())
        .await
        .is(Code::NotFound, "CLUSTER_NOT_FOUND");

    stage
        .at_the_end("DestroyModel", json!({"model": name, "force": true, "destroy_storage": true}));
    stage.at_the_end("Uninstall", json!({"name": name, "force": true, "destroy_model": true}));
    stage.succeed("Uninstall", json!({"name": name, "destroy_model": false})).await;
    stage.succeed("Adopt", named.clone()).await;
    let status = stage.call("GetInstanceStatus", named).await;
    assert_eq!(
        json!([status["ready"], status["drift"], status["drift_error"]]),
        json!([true, [], ""])
    );
}

async fn routine_changes_keep_the_units_that_there_are(stage: &Stage) {
    let name = stage.unique("routine");
    stage.at_the_end("Uninstall", json!({"name": name, "force": true}));
    let change = async |rpc, more| {
        stage.succeed(rpc, merged(json!({"name": name, "wait": {"settle": "0s"}}), more)).await
    };
    let lone = |edition| json!({"source": {"archive": witness::charm(edition, "")}});
    let config = json!({"update-status-hook-interval": "7m"});
    let first = json!({"install_if_absent": true, "new_model": {"model_config": config}});
    change("Upgrade", merged(lone("1"), first)).await;
    let config = stage.call("GetModelConfig", json!({"model": name})).await;
    assert!(config.to_string().contains("7m"), "{config}");

    let more = json!({"model": name, "application": "witness", "by": 1, "wait": {"settle": "0s"}});
    stage.succeed("ScaleApplication", more).await;
    let report = json!([{"application": "witness", "action": "report"}]);
    change("Upgrade", merged(lone("2"), json!({"before": report, "after": report}))).await;
    assert_seen(stage, &name, "witness", 2, &["edition=2"]).await;
    let tasks = stage.call("ListActionHistory", json!({"model": name})).await["tasks"].take();
    let seen =
        [1, 0].map(|task| tasks[task]["results"]["seen"].as_str().unwrap().split(' ').next());
    assert_eq!(seen, [Some("edition=1"), Some("edition=2")]);

    change("Rollback", json!({})).await;
    assert_seen(stage, &name, "witness", 2, &["edition=1"]).await;
    change("Upgrade", json!({"converge": true})).await;
    assert_seen(stage, &name, "witness", 1, &["edition=1"]).await;
}
