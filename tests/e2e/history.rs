//! A model's action history.

use serde_json::{Value, json};
use tonic::Code;

use crate::support::Rig;

async fn history(rig: &Rig, token: &Value) -> Value {
    rig.call("ListActionHistory", json!({"model": "shop", "page_token": token})).await
}

#[tokio::test]
async fn the_history_of_many_applications_is_read_on_one_connection() {
    let (rig, names) = (Rig::new("3.6").await, ["one", "two", "three", "four"]);
    let applications: Value =
        names.iter().map(|&name| (name, json!({"charm": "./probe", "num_units": 1}))).collect();
    let bundle = json!({"applications": applications}).to_string();
    rig.install("shop", &bundle, json!({})).await.end().await.success();
    for name in names {
        rig.succeed("RunAction", json!({"model": "shop", "application": name, "action": "typed"}))
            .await;
    }

    let before = (rig.fault("stats", json!({})).await, rig.sent("Action.Actions").len());
    assert_eq!(history(&rig, &json!("")).await["tasks"].as_array().unwrap().len(), names.len());
    let after = rig.fault("stats", json!({})).await;
    assert_eq!(after["connections_opened"], before.0["connections_opened"]);
    assert_eq!(rig.sent("Action.ListOperations").len(), 1);
    assert_eq!(rig.sent("Action.Actions").len(), before.1 + 1);
}

#[tokio::test]
async fn large_outputs_end_a_page_early_and_none_is_lost() {
    let rig = Rig::with_shop("4.0").await;
    for _ in 0..3 {
        rig.succeed("RunAction", Rig::script_request("yes | head -c 1200000")).await;
    }
    let lengths = |page: &Value| -> Vec<usize> {
        let tasks = page["tasks"].as_array().unwrap().iter();
        tasks.map(|task| task["stdout"].as_str().unwrap().len()).collect()
    };
    let first = history(&rig, &json!("")).await;
    let second = history(&rig, &first["next_page_token"]).await;
    assert_eq!((lengths(&first), lengths(&second)), (vec![1_200_000; 2], vec![1_200_000]));
    assert_eq!(second["next_page_token"], "");
}

#[tokio::test]
async fn an_action_killed_by_a_signal_is_no_success() {
    let rig = Rig::with_shop("3.6").await;
    let ended = rig.script("kill -KILL $$", json!({})).await.end().await;
    ended.failure(Code::FailedPrecondition, "ACTION_FAILED");
    assert_eq!(history(&rig, &json!("")).await["tasks"][0]["state"], "TASK_STATE_FAILED");
}

#[tokio::test]
async fn a_history_whose_tasks_cannot_be_read_is_an_error_and_not_a_list_of_failures() {
    let rig = Rig::with_shop("4.0").await;
    rig.succeed("RunAction", Rig::script_request("true")).await;
    let fault = json!({"request": "Action.Actions", "message": "database is locked", "code": ""});
    rig.fault("refuse", fault).await;
    (rig.refusal("ListActionHistory", json!({"model": "shop"})).await)
        .is(Code::Unavailable, "CONTROLLER_UNREACHABLE")
        .mentions(&["database is locked"]);
    assert_eq!(history(&rig, &json!("")).await["tasks"][0]["state"], "TASK_STATE_COMPLETED");
}
