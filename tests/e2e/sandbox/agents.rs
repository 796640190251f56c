//! What agents say of their work, and when they hear of a change.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::raw::{ALL_SERIES, history_request, start};
use super::store::from_store;

#[tokio::test]
async fn every_hook_of_a_placeholder_is_in_its_history() {
    for series in ALL_SERIES {
        let (_sandbox, _, mut model) = start(series).await;
        for name in ["app", "db"] {
            let mut application = from_store(&mut model, name, "stable", None).await;
            (application["application"], application["num-units"]) = (json!(name), json!(1));
            model.ok("Application.Deploy", json!({"applications": [application]})).await;
        }
        let before = model.unit_when_idle("app/0", "active").await;
        model.until_hook_ran("app/0", "install", 1).await;

        model.configure("app", json!({"colour": "red"})).await;
        model.until_hook_ran("app/0", "config-changed", 2).await;
        let after = model.unit_when_idle("app/0", "active").await;
        assert_ne!(before["agent-status"]["since"], after["agent-status"]["since"]);

        let seen = model.agent_history("app/0").await.len();
        model.configure("app", json!({"colour": "red"})).await;
        let relation = json!({"endpoints": ["app:db", "db:db"]});
        model.ok("Application.AddRelation", relation.clone()).await;
        model.until_hook_ran("app/0", "db-relation-changed", 1).await;
        model.ok("Application.DestroyRelation", relation).await;
        model.until_hook_ran("app/0", "db-relation-broken", 1).await;
        let mut history = model.agent_history("app/0").await.split_off(seen);
        history.retain(|entry| entry != "idle");
        let expected = [
            "running db-relation-created hook",
            "running db-relation-joined hook for db/0",
            "running db-relation-changed hook for db/0",
            "running db-relation-departed hook for db/0",
            "running db-relation-broken hook",
        ];
        assert_eq!(history, expected);
    }
}

#[tokio::test]
async fn history_has_a_failed_hook_as_the_agents_error_and_is_cut_to_size() {
    for series in ALL_SERIES {
        let (_sandbox, _, mut model) = start(series).await;
        model.deploy("probe", "probe", 1, json!({"fail-in": "start"})).await;
        model.unit_when_idle("probe/0", "error").await;
        let mut request = history_request("probe/0", "unit");
        request["requests"][0]["filter"]["size"] = json!(1);
        let statuses =
            model.first("Client.StatusHistory", request).await["history"]["statuses"].take();
        assert_eq!(statuses.as_array().unwrap().len(), 1);
        assert_eq!([&statuses[0]["kind"], &statuses[0]["status"]], ["juju-unit", "error"]);
        assert_eq!(statuses[0]["data"], json!({"hook": "start"}));
    }
}

#[tokio::test]
async fn an_agent_that_is_told_late_runs_actions_on_the_old_charm_and_4_0_does_not_show_it() {
    for (series, shown) in [("3.6", "local:probe-0"), ("4.0", "")] {
        let (sandbox, _, mut model) = start(series).await;
        model.deploy("probe", "probe", 1, json!({})).await;
        model.unit_when_idle("probe/0", "active").await;
        let seen = model.agent_history("probe/0").await.len();
        sandbox.control(json!({"command": "delay-hooks", "millis": 600_000})).await;
        let url = model.add_charm("probe").await;
        let refresh =
            json!({"application": "probe", "charm-url": url, "charm-origin": {"source": "local"}});
        model.ok("Application.SetCharm", refresh).await;
        let task = model.run_script("true").await;
        model.task_when(&task, "completed").await;
        assert_eq!(model.unit_when_idle("probe/0", "active").await["charm"], shown);
        assert_eq!(model.agent_history("probe/0").await[seen..], ["running action run", "idle"]);

        sandbox.control(json!({"command": "delay-hooks", "millis": 0})).await;
        model.until_hook_ran("probe/0", "upgrade-charm", 1).await;
    }
}

#[tokio::test]
async fn a_lost_agent_fails_its_action_and_carries_on_when_it_is_back() {
    let (sandbox, _, mut model) = start("3.6").await;
    model.deploy("probe", "probe", 1, json!({})).await;
    model.unit_when_idle("probe/0", "active").await;
    let task = model.run_script("sleep 600").await;
    model.task_when(&task, "running").await;
    sandbox.control(json!({"command": "lose-agents"})).await;
    model.task_when(&task, "failed").await;
    let unit = model.applications_when(|_| true).await["probe"]["units"]["probe/0"].take();
    assert_eq!(
        [&unit["agent-status"]["status"], &unit["workload-status"]["status"]],
        ["lost", "unknown"]
    );
    sandbox.control(json!({"command": "restore-agents"})).await;
    model.unit_when_idle("probe/0", "active").await;
}

#[tokio::test]
async fn a_quiet_models_status_changes_its_order_and_an_applications_time() {
    let (_sandbox, _, mut model) = start("4.0").await;
    for name in ["a", "b", "c"] {
        model.deploy_placeholder(name, 2).await;
    }
    for far in ["b", "c"] {
        model.ok("Application.AddRelation", json!({"endpoints": ["a", far]})).await;
    }
    for unit in ["a/0", "a/1"] {
        model.unit_when_idle(unit, "active").await;
    }
    let (mut firsts, mut times) = (HashSet::<Value>::new(), HashSet::new());
    for _ in 0..60 {
        let mut status = model.status_when(|_| true).await;
        firsts.insert(status["relations"][0]["id"].take());
        times.insert(status["applications"]["a"]["status"]["since"].take());
    }
    assert_eq!((firsts.len(), times.len()), (2, 2));
}

#[tokio::test]
async fn the_history_of_4_0_can_lag_behind_its_status() {
    let (sandbox, _, mut model) = start("4.0").await;
    sandbox.control(json!({"command": "delay-history", "millis": 600_000})).await;
    model.deploy_placeholder("app", 1).await;
    model.unit_when_idle("app/0", "active").await;
    assert!(model.agent_history("app/0").await.is_empty());
    sandbox.control(json!({"command": "delay-history", "millis": 0})).await;
    model.until_hook_ran("app/0", "start", 1).await;
}
