//! Limits hold under load, and cost follows the work.

use std::fs::File;
use std::io::{self, Read};

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::Instant;
use tonic::Code;
use zip::write::SimpleFileOptions;

use crate::support::sandbox::Sandbox;
use crate::support::{
    Gate, Grpc, Probes, Rig, Server, charmline, eventually, merged, report, size_from,
};

fn endless_wait(step: &str) -> Value {
    let target = json!({"juju": {"model": "shop", "applications": [{"name": "never"}]}});
    json!({"steps": [{"name": step, "targets": [target]}], "options": {"detach": true}})
}

/// A script that prints this many bytes, in whole lines of a hundred.
fn printing(bytes: usize) -> String {
    format!("yes $(printf %099d 0) | head -c {bytes}")
}

#[tokio::test]
async fn a_burst_gets_no_more_than_the_limit_and_leaves_room_to_cancel_and_remove() {
    let rig = Rig::with_flags("3.6", &["--max-running-operations", "50"]).await;
    rig.install_shop().await;
    let burst = (0..400).map(|_| rig.try_call("Wait", vec![endless_wait("")]));
    let admitted: Vec<Value> = join_all(burst).await.into_iter().flatten().collect();
    assert_eq!(admitted.len(), 50);
    rig.call("CancelOperation", json!({"id": admitted[0]["operation_id"]})).await;
    eventually("the slot", async || rig.try_call("Wait", vec![endless_wait("")]).await.is_ok())
        .await;
    rig.succeed("Uninstall", json!({"name": "shop"})).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn installs_of_a_large_charm_hold_none_of_it_in_memory() {
    let (rig, mebibytes) = (Rig::new("3.6").await, size_from("CHARMLINE_LARGE_CHARM_MIB", 40));
    let charm = tempfile::NamedTempFile::new().unwrap();
    let mut zip = zip::ZipWriter::new(File::create(&charm).unwrap());
    let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let padding = io::repeat(0).take((mebibytes as u64) << 20);
    let files: [(_, Box<dyn Read>); 3] = [
        ("metadata.yaml", Box::new(&b"name: big"[..])),
        ("dispatch", Box::new(&b"#!/bin/sh"[..])),
        ("padding", Box::new(padding)),
    ];
    for (name, mut content) in files {
        zip.start_file(name, options.unix_permissions(0o755)).unwrap();
        io::copy(&mut content, &mut zip).unwrap();
    }
    zip.finish().unwrap();

    let (before, path) = (rig.mebibytes("VmRSS"), charm.path().to_str().unwrap());
    let install = async |name: &str| {
        // A large charm may outlast the usual patience.
        let mut command = charmline();
        command.args(["install", name, path, "--scale", "big=0", "--no-wait", "--timeout", "10m"]);
        let output = command.args(["--server", &rig.address]).output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    install("first").await;
    join_all(["a", "b", "c", "d", "e", "f"].map(install)).await;
    let added = rig.mebibytes("VmHWM") - before;
    report(format_args!("Six installs of a {mebibytes} MiB charm added {added} MiB."));
    assert!(added < 100);
}

#[tokio::test]
async fn the_limit_for_an_artifact_can_be_set_and_a_stated_size_is_refused_at_once() {
    let server = Server::start(&["--max-artifact-mib", "1000"]).await;
    server.call("UploadArtifact", json!({"chunk": "AAAA", "size": 3})).await;
    let refusal =
        server.refusal("UploadArtifact", json!({"chunk": "AAAA", "size": 1001 << 20})).await;
    refusal
        .is(Code::ResourceExhausted, "LIMIT_EXCEEDED")
        .mentions(&["1000 MiB", "--max-artifact-mib"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn outputs_that_pass_the_limit_of_one_reply_together_all_arrive_and_harm_nobody() {
    let rig = Rig::new("3.6").await;
    let bundle = "applications: {db: {charm: ./probe, num_units: 21}}";
    rig.install("shop", bundle, json!({})).await.end().await.success();
    let (gate, others_gate) = (Gate::new(), Gate::new());
    let mut other = rig.script(&others_gate.pass(), json!({"units": ["db/20"]})).await;
    other.until("TASK_STATE_RUNNING").await;

    let units = Vec::from_iter((0..20).map(|number| format!("db/{number}")));
    let script = format!("{}; {}", gate.pass(), printing(3_500_000));
    let action = rig.script(&script, json!({"units": units})).await;
    eventually("all of them to run", async || gate.arrivals() == 20).await;
    // One reading is held back until all have ended, so that the next has every output.
    rig.fault("hold", json!({"request": "Action.Actions"})).await;
    rig.fault("await-held", json!({})).await;
    gate.open();
    let stranger = Server::start(&["--juju-data", rig.sandbox.juju_data().to_str().unwrap()]).await;
    stranger
        .succeed("RunAction", merged(Rig::script_request("true"), json!({"units": units})))
        .await;
    rig.fault("release", json!({})).await;

    let tasks = action.end().await.success()["run_action"]["tasks"].take();
    let sizes = tasks.as_array().unwrap().iter().map(|task| task["stdout"].as_str().unwrap().len());
    assert_eq!(Vec::from_iter(sizes), [3_500_000; 20]);
    others_gate.open();
    let other = other.end().await;
    other.success();
    assert!(!json!(other.events).to_string().contains("unavailable"));
}

#[tokio::test]
async fn queued_actions_share_their_calls() {
    let rig = Rig::with_shop("3.6").await;
    rig.fault("hold-actions", json!({})).await;
    let mut actions = join_all((0..100).map(|_| rig.script("true", json!({})))).await;
    for action in &mut actions {
        action.until("TASK_STATE_PENDING").await;
    }
    // Polling is at its slowest after four seconds.
    let mut clock = rig.watch(&actions[0].id, 0).await;
    clock.heartbeats(45).await;
    let (began, before) = (Instant::now(), rig.sent("Action.Actions").len());
    clock.heartbeats(20).await;
    let rate = (rig.sent("Action.Actions").len() - before) as f64 / began.elapsed().as_secs_f64();
    report(format_args!("100 queued actions made {rate:.0} calls a second."));
    assert!(rate < 20.0);
}

#[tokio::test]
async fn reading_more_models_than_there_are_descriptors_leaves_the_server_well() {
    let sandbox = Sandbox::start("3.6").await;
    let juju_data = ["--juju-data", sandbox.juju_data().to_str().unwrap()];
    let limited = ["sh", "-c", r#"ulimit -n 128 && exec "$0" "$@""#];
    let server = Server::start_under(&limited, &[juju_data, Probes::FLAGS].concat()).await;
    for number in 0..150 {
        let model = json!({"model": format!("m{number}")});
        server.succeed("CreateModel", model.clone()).await;
        server.call("GetModelStatus", model).await;
    }
    assert_eq!(Probes::in_log(|| server.log()).await.status("/livez").await, 200);
}

#[tokio::test]
async fn a_long_name_or_list_is_refused_before_it_is_decoded() {
    let rig = Rig::with_shop("3.6").await;
    let refusal = rig.refusal("Wait", endless_wait(&"x".repeat(5 << 20))).await;
    refusal.is(Code::InvalidArgument, "INVALID_FIELD").mentions(&["limit of 4096 bytes"]);
    assert_eq!(refusal.field.unwrap(), "steps.name");

    let before = rig.mebibytes("VmHWM");
    let refusal =
        rig.refusal("Check", json!({"targets": vec![json!({"juju": {}}); 500_000]})).await;
    refusal
        .is(Code::InvalidArgument, "INVALID_FIELD")
        .mentions(&["targets", "limit of 10000 items"]);
    assert!(rig.mebibytes("VmHWM") < before + 20);

    let steps = vec![endless_wait(&"x".repeat(4096))["steps"][0].take(); 10];
    rig.call("Wait", json!({"steps": steps, "options": {"detach": true}})).await;
    let listed = rig.call("ListOperations", json!({})).await;
    assert!(listed["operations"][0].to_string().len() < 5000);
}

#[tokio::test(flavor = "multi_thread")]
async fn readers_that_never_read_hold_none_of_a_large_outcome_and_still_get_it() {
    const SIZE: usize = 4_000_000;
    let rig = Rig::new("3.6").await;
    let bundle = "applications: {db: {charm: ./probe, num_units: 10}}";
    rig.install("shop", bundle, json!({})).await.end().await.success();
    let units = Vec::from_iter((0..10).map(|number| format!("db/{number}")));
    let id = rig.script(&printing(SIZE), json!({"units": units})).await.end().await.id;
    let (before, mut stalled) = (rig.mebibytes("VmRSS"), Vec::new());
    for _ in 0..6 {
        stalled.push(Grpc::to(&rig.address).watch(&id, 0).await);
    }
    let scratch_files = || {
        let open = std::fs::read_dir(format!("/proc/{}/fd", rig.pid())).unwrap().flatten();
        open.filter_map(|file| file.path().read_link().ok())
            .filter(|to| to.to_string_lossy().ends_with("(deleted)"))
            .count()
    };
    eventually("the outcomes to leave memory", async || {
        scratch_files() == 6 && rig.mebibytes("VmRSS") < before + 38
    })
    .await;
    let ended = stalled.pop().unwrap().end().await;
    assert_eq!(ended.outcome["run_action"]["tasks"][9]["stdout"].as_str().unwrap().len(), SIZE);
    drop(stalled);
    eventually("the scratch files to go", async || scratch_files() == 0).await;
}
