use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};
use tonic::Code;

use super::{COUNTS, ENDPOINT, SECRET_KEY, STATE, Site, workers};
use crate::support::assert_mentions;

async fn site_with_shop() -> Site {
    let site = Site::new(json!({})).await;
    site.succeed("DeployTopology", workers("shop", 1, json!({}))).await;
    site
}

fn commands(site: &Site) -> Vec<Value> {
    site.calls().iter().map(|call| call["command"].clone()).collect()
}

#[tokio::test]
async fn applications_work_in_their_own_folders_with_credentials_only_in_the_environment() {
    let provider = json!({"max_retries": 1, "endpoints": {"sts": ENDPOINT}});
    let settings =
        json!({"environment": {"EXTRA": "1"}, "clouds": {"ec2": {"provider": provider}}});
    let site = Site::new(settings).await;
    let request = workers("shop", 2, json!({"endpoint": ENDPOINT}));
    let mut events = site.start("DeployTopology", request.clone()).await;
    let begun = events.until("Creating...").await;
    assert_eq!(begun["progress"]["subject"], r#"aws_instance.worker["1"]"#);
    let outputs = &events.end().await.success()["deploy_topology"]["topology"]["outputs"];
    assert_eq!(outputs["addresses"], json!(["192.0.2.1", "192.0.2.2"]));

    assert_eq!(
        site.read("shop", "main.tf.json")["provider"]["aws"],
        json!({"region": "eu-west-2", "max_retries": 1, "endpoints": {"ec2": ENDPOINT, "sts": ENDPOINT}})
    );
    let environment = &site.calls()[1]["environment"];
    assert_eq!(environment["AWS_SECRET_ACCESS_KEY"], SECRET_KEY);
    assert_eq!(environment["EXTRA"], "1");
    assert_eq!(environment.get("RUST_LOG"), None);
    assert_eq!(fs::metadata(site.work("shop")).unwrap().permissions().mode() & 0o077, 0);
    for file in fs::read_dir(site.work("shop")).unwrap().map(|entry| entry.unwrap().path()) {
        assert!(file.is_dir() || !fs::read_to_string(&file).unwrap().contains(SECRET_KEY));
    }

    site.succeed("UpdateTopology", request).await;
    assert_eq!(commands(&site), ["init", "apply"]);
    site.succeed("DeployTopology", workers("blog", 1, json!({}))).await;
    site.succeed("UndeployTopology", json!({"name": "shop"})).await;
    assert_eq!(commands(&site)[4..], ["init", "destroy"]);
    assert!(!site.work("shop").exists());
    assert_eq!(site.machines("blog").await, ["worker-1"]);
}

#[tokio::test]
async fn an_update_keeps_what_scaling_did_and_raises_it_to_a_new_minimum() {
    let site = site_with_shop().await;
    site.scale("shop", &["2", "5"]);
    site.succeed("UpdateTopology", workers("shop", 1, json!({"monitoring": true}))).await;
    assert_eq!(site.machines("shop").await, ["worker-2", "worker-5"]);
    site.succeed("UpdateTopology", workers("shop", 3, json!({}))).await;
    assert_eq!(site.read("shop", COUNTS), json!({"worker": ["2", "5", "1"]}));
}

#[tokio::test]
async fn a_held_lock_is_waited_for() {
    let site = site_with_shop().await;
    let lock = site.folder.path().join("locked");
    fs::write(&lock, "").unwrap();
    let mut events = site.start("UpdateTopology", workers("shop", 2, json!({}))).await;
    events.until("locked by another process").await;
    events.heartbeats(3).await;
    fs::remove_file(lock).unwrap();
    events.end().await.success();
    assert_eq!(site.machines("shop").await, ["worker-1", "worker-2"]);
}

#[tokio::test]
async fn a_failed_destroy_keeps_the_state_and_a_lost_folder_gets_it_back() {
    let site = site_with_shop().await;
    let state = site.read("shop", STATE);
    site.script(json!({"destroy": "fail"}));
    let ended = site.start("UndeployTopology", json!({"name": "shop"})).await.end().await;
    let failure = ended.failure(Code::FailedPrecondition, "TOOL_FAILED");
    failure.mentions(&["the cloud refused: it dislikes [redacted]"]);
    assert!(!format!("{:?} {}", ended.events, site.log()).contains(SECRET_KEY));
    assert_eq!(site.read("shop", STATE), state);

    fs::remove_dir_all(site.work("shop")).unwrap();
    site.script(json!({}));
    site.succeed("UndeployTopology", json!({"name": "shop"})).await;
    assert_eq!(site.calls().last().unwrap()["state"], state);
}

#[tokio::test]
async fn what_a_failed_or_cancelled_update_made_is_in_the_store() {
    let site = site_with_shop().await;
    site.script(json!({"apply": "fail"}));
    let ended = site.start("UpdateTopology", workers("shop", 2, json!({}))).await.end().await;
    ended.failure(Code::FailedPrecondition, "TOOL_FAILED");
    fs::remove_dir_all(site.work("shop")).unwrap();
    assert_eq!(site.machines("shop").await.len(), 2);

    site.script(json!({"apply": "hang"}));
    let mut events = site.start("UpdateTopology", workers("shop", 3, json!({}))).await;
    events.until("hanging").await;
    site.call("CancelOperation", json!({"id": events.id})).await;
    events.end().await.failure(Code::Cancelled, "CANCELLED");
    fs::remove_dir_all(site.work("shop")).unwrap();
    assert_eq!(site.machines("shop").await.len(), 3);
}

#[tokio::test]
async fn a_cancelled_deployment_lets_the_tool_write_its_state_and_destroys_what_is_in_it() {
    let site = Site::new(json!({})).await;
    site.script(json!({"apply": "hang"}));
    let mut events = site.start("DeployTopology", workers("shop", 1, json!({}))).await;
    events.until("hanging").await;
    site.call("CancelOperation", json!({"id": events.id})).await;
    events.end().await.failure(Code::Cancelled, "CANCELLED");
    assert_eq!(commands(&site), ["init", "apply", "init", "destroy"]);
    assert!(!site.work("shop").exists());
}

#[tokio::test]
async fn a_deployment_that_made_nothing_is_undone_without_the_tool() {
    let site = Site::new(json!({})).await;
    site.script(json!({"init": "fail"}));
    let ended = site.start("DeployTopology", workers("shop", 1, json!({}))).await.end().await;
    ended.failure(Code::FailedPrecondition, "TOOL_FAILED").mentions(&["no provider is available"]);
    assert_eq!(commands(&site), ["init"]);
    site.refusal("GetTopology", json!({"name": "shop"}))
        .await
        .is(Code::NotFound, "TOPOLOGY_NOT_FOUND");
}

#[tokio::test]
async fn machines_are_not_forgotten_by_a_move_nor_taken_from_another_owner() {
    let site = site_with_shop().await;
    let moved = workers("shop", 1, json!({"region_name": "eu-west-1"}));
    site.refusal("UpdateTopology", moved).await.is(Code::FailedPrecondition, "CHANGE_NOT_POSSIBLE");

    fs::create_dir(site.work("blog")).unwrap();
    fs::copy(site.work("shop").join(STATE), site.work("blog").join(STATE)).unwrap();
    let refusal = site.refusal("DeployTopology", workers("blog", 1, json!({}))).await;
    refusal.is(Code::FailedPrecondition, "TOPOLOGY_CONFLICT");
    assert_eq!(commands(&site), ["init", "apply"]);
}

#[tokio::test]
async fn what_a_killed_server_made_is_taken_back_into_the_state_unless_it_is_gone() {
    let mut site = Site::new(json!({})).await;
    let mut kill_during = async |name: &str, endings: Value| {
        site.script(json!({"apply": "hang"}));
        let mut events = site.start("DeployTopology", workers(name, 2, json!({}))).await;
        events.until("hanging").await;
        site.server.stop(Signal::KILL).await;
        fs::remove_dir_all(site.work(name)).unwrap();
        site.script(endings);
        site.server.restart().await;
        let ended = site.watch(&events.id, 0).await.end().await;
        (ended, site.calls().pop().unwrap())
    };
    let (ended, apply) = kill_during("shop", json!({})).await;
    ended.success();
    assert_mentions(&apply["state"].to_string(), &["worker-1", "worker-2"]);

    let (ended, apply) =
        kill_during("blog", json!({"import": "Cannot import non-existent remote object"})).await;
    ended.success();
    assert!(apply["state"].is_null());

    let (ended, _) = kill_during("wiki", json!({"import": "the cloud is away"})).await;
    ended
        .failure(Code::FailedPrecondition, "TOOL_FAILED")
        .mentions(&["worker-1", "the cloud is away"]);
    site.script(json!({}));
    site.succeed("UndeployTopology", json!({"name": "wiki"})).await;
    let destroy = site.calls().pop().unwrap();
    assert_eq!(destroy["command"], "destroy");
    assert_mentions(&destroy["state"].to_string(), &["worker-1", "worker-2"]);
}
