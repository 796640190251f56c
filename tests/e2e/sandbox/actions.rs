//! Actions, from the queue to their results.

use serde_json::{Value, json};

use super::raw::{BOTH_SERIES, start, text};

#[tokio::test]
async fn a_task_carries_its_results_output_log_and_failure_together() {
    for series in BOTH_SERIES {
        let (_sandbox, _, mut model) = start(series).await;
        model.deploy("probe", "probe", 1, json!({})).await;
        let specs = model.about("Action.ApplicationsCharmsActions", "application-probe").await;
        assert_eq!(specs["actions"]["run"]["params"]["required"], json!(["script"]));

        let script = r#"action-log one; action-set a.b=1 a.c="$(is-leader)" home="${HOME:-none}"
                        echo out; printf '\377\n' >&2; action-fail 'no good'"#;
        let tag = model.run_script(script).await;
        let task = model.task_when(&tag, "failed").await;
        assert_eq!(
            (&task["message"], &task["log"][0]["message"]),
            (&json!("no good"), &json!("one"))
        );
        let output = json!({
            "a": {"b": "1", "c": "True"},
            "home": "none",
            "return-code": 0,
            "stdout": "out\n",
            "stderr": "/wo=",
            "stderr-encoding": "base64",
        });
        assert_eq!(task["output"], output);

        let tag = model.run_script("exit 3").await;
        assert_eq!(model.task_when(&tag, "failed").await["message"], "exit status 3");
        let listed = model.about("Action.Operations", "operation-1").await["actions"][0].take();
        assert_eq!(listed["log"], task["log"]);
        assert_eq!(listed["output"] == task["output"], series == "3.6");
        let page =
            model.ok("Action.ListOperations", json!({"status": ["failed"], "limit": 1})).await;
        assert_eq!(page["truncated"], true);
        assert_eq!(page["results"][0]["actions"][0].get("output"), None);
    }
}

#[tokio::test]
async fn a_running_task_shows_its_log_and_only_4_0_fails_to_cancel_it() {
    for series in BOTH_SERIES {
        let (_sandbox, _, mut model) = start(series).await;
        model.deploy("probe", "probe", 1, json!({})).await;
        let running = model.run_script("action-log begun; sleep 600").await;
        let waiting = model.run_script("true").await;

        let mut progress = model.about("Action.WatchActionsProgress", &running).await;
        if progress.get("changes").is_none() {
            model.send("StringsWatcher.Next", json!({"id": progress["watcher-id"]})).await;
            progress = model.receive().await.unwrap()["response"].take();
        }
        let line: Value = serde_json::from_str(&text(&progress["changes"][0])).unwrap();
        assert_eq!(line["message"], "begun");

        if series == "4.0" {
            let refused = model.about("Action.Cancel", &running).await["error"].take();
            assert!(text(&refused["message"]).contains("cannot prepare statement"), "{refused}");
            assert_eq!(model.about("Action.Actions", &running).await["status"], "running");
            continue;
        }
        assert_eq!(model.about("Action.Cancel", &waiting).await["status"], "cancelled");
        assert_eq!(model.about("Action.Cancel", &running).await["status"], "aborting");
        assert_eq!(model.task_when(&running, "aborted").await["output"]["return-code"], -1);
        assert_eq!(model.about("Action.Cancel", &running).await["status"], "aborted");
    }
}

#[tokio::test]
async fn juju_3_refuses_bad_actions_one_by_one_and_allows_undeclared_parameters() {
    let (_sandbox, _, mut model) = start("3.6").await;
    model.deploy("probe", "probe", 1, json!({})).await;
    let actions = [
        json!({"receiver": "unit-probe-0", "name": "walk"}),
        json!({"receiver": "unit-probe-0", "name": "run", "parameters": {"script": 1}}),
        json!({"receiver": "unit-probe-0", "name": "run", "parameters": {"script": "", "x": 1}}),
    ];
    let queued = model.ok("Action.EnqueueOperation", json!({"actions": actions})).await;
    assert!(text(&queued["actions"][0]["error"]["message"]).contains("not defined"));
    assert!(text(&queued["actions"][1]["error"]["message"]).starts_with("validation failed"));
    model.task_when(&text(&queued["actions"][2]["action"]["tag"]), "completed").await;
}

#[tokio::test]
async fn juju_4_refuses_the_whole_call_and_fails_a_task_with_undeclared_parameters() {
    let (_sandbox, _, mut model) = start("4.0").await;
    model.deploy("probe", "probe", 1, json!({})).await;
    let action = |unit, name| json!({"receiver": format!("unit-{unit}-0"), "name": name});
    let requests = [
        (json!([action("probe", "walk")]), "not defined"),
        (json!([action("probe", "run"), action("probe", "walk")]), "same name"),
        (json!([action("probe", "run"), action("other", "run")]), "same application"),
    ];
    for (actions, complaint) in requests {
        let reply = model.call("Action.EnqueueOperation", json!({"actions": actions})).await;
        assert!(text(&reply["error"]).contains(complaint), "{reply}");
    }
    let tag = model.enqueue("probe/leader", "run", json!({"script": "", "x": 1})).await;
    assert!(text(&model.task_when(&tag, "failed").await["message"]).contains("validation failed"));
}

#[tokio::test]
async fn endless_output_is_cut_short_without_blocking_the_action() {
    let (_sandbox, _, mut model) = start("3.6").await;
    model.deploy("probe", "probe", 1, json!({})).await;
    let tag = model.run_script("yes 1234567 | head -c 20000000").await;
    assert_eq!(text(&model.task_when(&tag, "completed").await["output"]["stdout"]).len(), 4 << 20);
}

#[tokio::test]
async fn an_unfinished_last_line_is_lost_and_on_4_0_the_time_of_completion_too() {
    let (sandbox, _, mut model) = start("4.0").await;
    sandbox.control(json!({"command": "hold-actions"})).await;
    model.deploy("probe", "probe", 1, json!({})).await;
    let tag = model.run_script("echo kept; printf lost").await;
    model.unit_when_idle("probe/0", "active").await;
    model.task_when(&tag, "pending").await;
    sandbox.control(json!({"command": "release-actions"})).await;
    let task = model.task_when(&tag, "completed").await;
    assert_eq!(task["output"]["stdout"], "kept\n");
    assert_eq!(task["completed"], "0001-01-01T00:00:00Z");
}
