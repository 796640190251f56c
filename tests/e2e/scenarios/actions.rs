//! Listing actions, running them, and reading their history.

use serde_json::{Value, json};
use tonic::Code;

use super::Stage;
use crate::support::merged;

scenarios!(actions_are_listed_run_and_found_in_the_history);

async fn actions_are_listed_run_and_found_in_the_history(stage: &Stage) {
    let bundle = "applications: {db: {charm: ./probe, num_units: 2}, my-web: {charm: ./probe, num_units: 1}}";
    let model = stage.model_with(bundle).await;

    let listed = stage.call("ListActions", json!({"model": model, "application": "db"})).await;
    let names: Value =
        listed["actions"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect();
    assert_eq!(names, json!(["namesakes", "run", "typed"]));
    let run = &listed["actions"][1];
    assert_eq!(run["description"], "Run a shell script.");
    assert_eq!(run["schema"]["properties"]["script"]["type"], "string");
    assert_eq!(run["schema"]["required"], json!(["script"]));
    for rpc in ["ListActions", "ListActionHistory"] {
        let refusal = stage.refusal(rpc, json!({"model": model, "application": "cache"})).await;
        refusal.is(Code::NotFound, "APPLICATION_NOT_FOUND").mentions(&["db, my-web"]);
    }

    let [one, other] = stage.units(&model, "db").await;
    let script =
        format!(r#"echo "$JUJU_UNIT_NAME"; action-set answer=42; [ "$JUJU_UNIT_NAME" = {one} ]"#);
    let mut tasks = Vec::new();
    for request in [
        json!({
            "application": "db", "action": "run", "units": [one, other],
            "parameters": {"script": script},
        }),
        json!({"application": "my-web", "action": "typed", "parameters": {"count": 1}}),
    ] {
        let ended =
            stage.start("RunAction", merged(request, json!({"model": model}))).await.end().await;
        tasks.extend(ended.outcome["run_action"]["tasks"].as_array().unwrap().clone());
    }
    let [completed, failed, typed] = &tasks[..] else { panic!("{tasks:?}") };
    assert_eq!((&failed["stdout"], &failed["action"]), (&json!(other + "\n"), &json!("run")));

    let history = async |request| {
        stage.call("ListActionHistory", merged(request, json!({"model": model}))).await
    };
    for (filter, expected) in [
        (json!({}), json!([typed, failed, completed])),
        (json!({"application": "db"}), json!([failed, completed])),
        (json!({"application": "db", "units": [one]}), json!([completed])),
        (json!({"actions": ["typed"]}), json!([typed])),
        (json!({"states": ["TASK_STATE_COMPLETED"]}), json!([typed, completed])),
        (json!({"application": "my-web", "actions": ["run"]}), json!([])),
    ] {
        assert_eq!(history(filter.clone()).await["tasks"], expected, "{filter}");
    }

    // A page may end inside one run, and a newer task does not shift the next page.
    let first = history(json!({"page_size": 2})).await;
    assert_eq!(first["tasks"], json!([typed, failed]));
    stage
        .succeed("RunAction", json!({"model": model, "application": "db", "action": "typed"}))
        .await;
    let second = history(json!({"page_size": 2, "page_token": first["next_page_token"]})).await;
    assert_eq!(second, json!({"tasks": [completed], "next_page_token": ""}));
}
