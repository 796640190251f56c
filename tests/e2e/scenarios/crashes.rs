//! A killed server, at moments that its own events give.

use serde_json::{Value, json};

use super::Stage;
use crate::controllers::registration;
use crate::support::witness::{self, assert_seen};
use crate::support::{Proxy, Server, Trap, assert_mentions, eventually, merged, probe_bundle};

scenarios!(
    an_action_survives_a_kill_and_runs_once,
    an_action_whose_answer_is_lost_is_found,
    an_instances_life_survives_a_kill_at_each_stage
);

/// A server of its own, which the scenario may kill.
async fn victim(stage: &Stage) -> Server {
    Server::start(&["--juju-data", stage.juju_data.to_str().unwrap()]).await
}

/// Runs an operation, and kills the server as soon as it has reported each of `moments`.
async fn survive(server: &mut Server, rpc: &str, request: Value, moments: &[&str]) -> Value {
    let mut events = server.start(rpc, request).await;
    for moment in moments {
        events.until(moment).await;
        server.crash_and_restart().await;
        events = server.watch(&events.id, events.sequence).await;
    }
    events.end().await.success()
}

async fn an_action_survives_a_kill_and_runs_once(stage: &Stage) {
    let source = probe_bundle("applications: {db: {charm: ./probe, num_units: 1}}");
    let model = stage.instance_of("action", json!({"source": source})).await;
    let script =
        "echo >>runs; action-log before; sleep 3; action-log after; action-set runs=$(wc -l <runs)";
    let request = json!({"model": model, "application": "db", "action": "run", "parameters": {"script": script}});

    let server = &mut victim(stage).await;
    let outcome = survive(server, "RunAction", request, &[r#""text":"before""#]).await;
    assert_eq!(outcome["run_action"]["tasks"][0]["results"], json!({"runs": "1"}));
    let history = stage.call("ListActionHistory", json!({"model": model})).await;
    assert_eq!(history["tasks"].as_array().unwrap().len(), 1);
}

async fn an_action_whose_answer_is_lost_is_found(stage: &Stage) {
    const PADDING: usize = 30_000;
    let model = stage.model_with("applications: {db: {charm: ./probe, num_units: 1}}").await;
    let script = format!("echo >>runs; action-set runs=$(wc -l <runs) #{}", "x".repeat(PADDING));
    let request = json!({"model": model, "application": "db", "action": "run", "parameters": {"script": script}});

    let direct = registration(&stage.juju_data, "lossy");
    let proxy = Proxy::to(direct["endpoints"][0].as_str().unwrap()).await;
    let server = Server::start(&[]).await;
    server
        .succeed("RegisterController", merged(direct, json!({"endpoints": [proxy.address]})))
        .await;
    // An equal task that came before must not be taken for it.
    server.succeed("RunAction", request.clone()).await;
    // The traffic is encrypted, so the request is known by its size.
    proxy.set(Trap { is_the_request: |sent| sent.len() > PADDING, delivers_answer: false });
    let action = server.start("RunAction", request).await;
    eventually("the answer to be lost", async || proxy.is_down()).await;
    proxy.restore();

    let ended = action.end().await;
    assert_eq!(ended.success()["run_action"]["tasks"][0]["results"], json!({"runs": "2"}));
    assert_mentions(ended.log()[0], &["following task"]);
}

async fn an_instances_life_survives_a_kill_at_each_stage(stage: &Stage) {
    let (server, name) = (&mut victim(stage).await, stage.model_name("crash"));
    let request = |edition, units: u32| {
        let yaml = format!(
            "applications:
               db: {{charm: ./witness, num_units: {units}, options: {{value: v{edition}}}}}
               web: {{charm: ./witness, num_units: 1}}
relations: [['db:in', 'web:out']]"
        );
        json!({"name": name, "source": witness::bundle(&yaml, edition, ""), "wait": {"settle": "0s"}})
    };

    let moments = ["creating model", "deploying", "adding relation", "waiting for"];
    survive(server, "Install", request("1", 1), &moments).await;
    assert_seen(stage, &name, "db", 1, &["edition=1", "value=v1"]).await;

    let moments = ["refreshing", "configuring", "adding units", "waiting for"];
    let upgraded = survive(server, "Upgrade", request("2", 2), &moments).await;
    assert_eq!(upgraded["upgrade"]["instance"]["revision"], 2);
    assert_seen(stage, &name, "db", 2, &["edition=2", "value=v2"]).await;
    assert_eq!(server.call("GetInstanceStatus", json!({"name": name})).await["drift"], json!([]));

    survive(server, "Uninstall", json!({"name": name}), &["destroying model"]).await;
    assert_eq!(
        stage.call("CheckModels", json!({"models": [name]})).await["missing"],
        json!([name])
    );
}
