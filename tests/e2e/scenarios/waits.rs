//! What a wait can ask of a model, and the evidence that it brings when it fails.

use serde_json::{Value, json};
use tonic::Code;

use super::Stage;
use crate::support::{assert_mentions, edited_charm, eventually, merged};

scenarios!(
    a_model_is_waited_for_whole_and_by_state_message_and_expression,
    an_unwanted_state_ends_a_change_but_not_the_change_that_mends_it,
    a_failed_hook_is_diagnosed_before_it_is_undone,
);

/// A charm whose option `value` is its state, or else makes its hook fail.
const MOODY: &str = r#"#!/bin/sh
[ -z "${JUJU_ACTION_NAME:-}" ] || exec sleep 600
value=$(config-get value)
case $value in
    none) status-set active "serving as $JUJU_UNIT_NAME" ;;
    blocked | waiting) status-set "$value" "needs a setting" ;;
    *) echo "cannot log in with $value" >&2; exit 1 ;;
esac
"#;

fn bundle(applications: &str) -> Value {
    let charm = edited_charm("witness", &[("dispatch", MOODY)]);
    json!({"bundle_yaml": format!("applications: {{{applications}}}"), "files": {"./moody": {"data": charm}}})
}

const DB: &str = "db: {charm: ./moody, num_units: 1}";

async fn a_model_is_waited_for_whole_and_by_state_message_and_expression(stage: &Stage) {
    let outstanding = async |model: &str, target| {
        let target = merged(json!({"model": model}), target);
        stage.call("Check", json!({"targets": [{"juju": target}]})).await["outstanding"].to_string()
    };
    let empty = stage.model_name("empty");
    stage.succeed("CreateModel", json!({"model": empty})).await;
    assert_mentions(&outstanding(&empty, json!({"whole_model": true})).await, &["none yet"]);

    let source = bundle(&format!(
        "{DB}, spare: {{charm: ./moody, num_units: 1, options: {{value: blocked}}}}"
    ));
    let model =
        &stage.instance_of("waits", json!({"source": source, "wait": {"skip": true}})).await;
    let wait = async |flags: &[&str]| {
        stage.cli(&[&["wait", "--model", model, "--settle", "1s"], flags].concat()).await
    };
    for flags in [
        &["--all", "--app", "spare=blocked"][..],
        &["--app", "db", "--message", r"^serving as db/\d+$"],
        &[
            "--for",
            "cel=apps.spare.units.all(u, u.workload.raw_state == 'blocked') && size(machines) == 2",
        ],
    ] {
        let output = wait(flags).await;
        assert!(output.status.success(), "{flags:?}: {output:?}");
    }
    for (target, lacks) in [
        (json!({"whole_model": true}), "spare: 0 of 1 units ready"),
        (
            json!({"applications": [{"name": "db", "message": "^primary"}]}),
            "db: 0 of 1 units ready",
        ),
        (json!({"expressions": ["size(apps.db.units) == 2"]}), "== 2: false"),
        (json!({"expressions": ["apps.web.name == 'web'"]}), "`web` is not set"),
    ] {
        assert_mentions(&outstanding(model, target).await, &[lacks]);
    }
    let [spare] = stage.units(model, "spare").await;
    for asked in [&[][..], &["--for", "cel=size(machines) == 9"]] {
        let output =
            wait(&[asked, &["--fail-on", "blocked", "--error-grace", "1s"]].concat()).await;
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert!(
            complaint.starts_with(&format!("cause: {model}:{spare}: blocked (needs a setting)")),
            "{complaint}"
        );
        assert_mentions(&complaint, &["has been blocked for 1s", "[WORKLOAD_FAILED]"]);
    }
}

async fn an_unwanted_state_ends_a_change_but_not_the_change_that_mends_it(stage: &Stage) {
    let model = stage.instance_of("unwanted", json!({"source": bundle(DB)})).await;
    let db = json!({"model": model, "application": "db"});
    let set = async |value| {
        let wait =
            json!({"settle": "0s", "error_grace": "0s", "fail_on": ["WORKLOAD_STATE_BLOCKED"]});
        let request = merged(db.clone(), json!({"config": {"value": value}, "wait": wait}));
        stage.start("SetApplicationConfig", request).await.end().await
    };
    let ended = set("blocked").await;
    let failure = ended.failure(Code::FailedPrecondition, "WORKLOAD_FAILED");
    assert_eq!(failure.mentions(&["needs a setting"]).metadata["state"], "blocked");
    set("none").await.success();

    let action = stage.start("RunAction", merged(db, json!({"action": "report"}))).await;
    let status = async || stage.call("GetInstanceStatus", json!({"name": model})).await;
    eventually("the action to run", async || status().await.to_string().contains("running action"))
        .await;
    assert_eq!(status().await["outstanding"], json!([]));
    stage.call("CancelOperation", json!({"id": action.id})).await;
    action.end().await;
}

async fn a_failed_hook_is_diagnosed_before_it_is_undone(stage: &Stage) {
    let name = stage.instance_of("hook", json!({"source": bundle(DB)})).await;
    let [unit] = stage.units(&name, "db").await;
    let request = json!({
        "name": name, "atomic": true, "wait": {"settle": "0s", "error_grace": "3s"},
        "source": bundle("db: {charm: ./moody, num_units: 1, options: {value: hunter2-hunter2}}"),
    });
    let ended = stage.start("Upgrade", request).await.end().await;
    assert_eq!(
        ended.failure(Code::FailedPrecondition, "WORKLOAD_FAILED").metadata["undone"],
        "true"
    );
    let diagnosis = &ended.outcome["error"]["diagnosis"];
    let cause = &diagnosis["findings"][0];
    assert_eq!(
        (&cause["subject"], &cause["failed_hook"]),
        (&json!(unit), &json!("config-changed"))
    );
    assert_mentions(&cause["log"].to_string(), &["cannot log in with [redacted]"]);
    assert_mentions(&cause["history"].to_string(), &["running config-changed hook"]);
    assert_eq!(diagnosis["gaps"], json!([]));
    assert!(!json!(ended.events).to_string().contains("hunter2"), "{diagnosis}");
}
