use serde_json::json;
use tonic::Code::FailedPrecondition;

use super::{Mishap, Site, parsed, scaling};
use crate::support::eventually;

const START: &str = "POST /policy/start";
const STOP: &str = "POST /policy/stop";

fn orders(site: &Site) -> Vec<String> {
    site.peers.calls().into_iter().filter(|call| call.contains("/policy/")).collect()
}

/// Crashes the server while `call` is unanswered, and has another's policy start meanwhile.
async fn crash_during(site: &mut Site, call: &str) {
    eventually(call, async || site.peers.has_had_its_mishaps()).await;
    site.peers.state().policy = Some("another's".into());
    site.peers.calls();
    site.server.crash_and_restart().await;
}

#[tokio::test]
async fn a_changed_policy_is_restarted_and_a_dropped_one_frees_the_slot() {
    let site = Site::start().await;
    let Site { server, peers, .. } = &site;
    server.succeed("DeployTopology", site.application("one", &[scaling("one", 3)])).await;
    server.succeed("UpdateTopology", site.application("one", &[scaling("one", 4)])).await;
    assert_eq!(orders(&site), [START, STOP, START]);
    let node = json!({
        "name": "one-vm",
        "orchestrator": "Occopus",
        "min_instances": "1",
        "max_instances": "{{MOST}}",
        "scaling_rule": "m_node_count = 1\n",
    });
    assert_eq!(
        parsed(peers.state().policy.as_ref().unwrap()),
        json!({"stack": "one", "scaling": {"nodes": [node]}, "data": {"constants": {"MOST": 4}}})
    );

    server.succeed("UpdateTopology", site.application("one", &[])).await;
    server.succeed("DeployTopology", site.application("two", &[scaling("two", 3)])).await;
    site.undeploy("one").await;
    assert_eq!(orders(&site), [STOP, START]);

    peers.arrange(STOP, Mishap::Answer(500, json!({"message": "busy"})));
    let ended = server.start("UndeployTopology", json!({"name": "two"})).await.end().await;
    ended.failure(FailedPrecondition, "ADAPTOR_FAILED").mentions(&["busy"]);
    site.undeploy("two").await;
    assert_eq!(peers.state().policy, None);
}

#[tokio::test]
async fn a_crash_during_a_start_never_leads_to_stopping_anothers_policy() {
    let mut site = Site::start().await;
    site.peers.arrange(START, Mishap::Ignored);
    let application = site.application("one", &[scaling("one", 3)]);
    let id = site.server.start("DeployTopology", application).await.id;
    crash_during(&mut site, START).await;

    let ended = site.server.watch(&id, 0).await.end().await;
    ended.failure(FailedPrecondition, "ADAPTOR_FAILED").mentions(&["may be another's"]);
    assert_eq!(orders(&site), [START]);
    assert_eq!(site.peers.state().policy.as_deref(), Some("another's"));
}

#[tokio::test]
async fn a_crash_during_a_stop_never_leads_to_stopping_anothers_policy() {
    let mut site = Site::start().await;
    site.server.succeed("DeployTopology", site.application("one", &[scaling("one", 3)])).await;
    site.peers.arrange(STOP, Mishap::AnswerLost);
    let id = site.server.start("UndeployTopology", json!({"name": "one"})).await.id;
    crash_during(&mut site, STOP).await;

    let ended = site.server.watch(&id, 0).await.end().await;
    ended.success();
    assert!(ended.log().iter().any(|line| line.contains("may be another's")));
    assert_eq!(orders(&site), [""; 0]);
}
