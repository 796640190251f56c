//! Models, when something goes wrong.

use rustix::process::Signal;
use serde_json::json;
use tonic::Code;

use crate::sandbox::raw::Target;
use crate::support::streams::{end_of, until};
use crate::support::{Rig, assert_mentions, merged};

const DESTROY: &str = "ModelManager.DestroyModels";

async fn rig_with_lab(series: &str) -> (Rig, String) {
    let rig = Rig::new(series).await;
    let made = rig.succeed("CreateModel", json!({"model": "lab"})).await;
    (rig, made["create_model"]["model"]["uuid"].as_str().unwrap().to_owned())
}

#[tokio::test]
async fn a_stuck_teardown_lists_the_volume_and_a_forced_one_takes_over() {
    let (rig, uuid) = rig_with_lab("3.6").await;
    rig.fault("hold-volume", json!({"model": "lab", "message": "volume is in use"})).await;
    let undecided = rig.start("DestroyModel", json!({"model": "lab"})).await.end().await;
    undecided.failure(Code::FailedPrecondition, "STORAGE_DECISION_REQUIRED");
    assert_eq!(rig.sent(DESTROY), [json!({"models": [{"model-tag": format!("model-{uuid}")}]})]);

    let request = json!({"model": "lab", "destroy_storage": true});
    let limited = merged(request.clone(), json!({"options": {"progress_timeout": "3s"}}));
    let stuck = rig.start("DestroyModel", limited).await.end().await;
    let failure = stuck.failure(Code::DeadlineExceeded, "NO_PROGRESS");
    failure.mentions(&["still has volume 0", "volume is in use"]);
    let namesake = rig.refusal("CreateModel", json!({"model": "lab"})).await;
    namesake.is(Code::AlreadyExists, "MODEL_EXISTS").mentions(&["being destroyed"]);

    let mut plain = rig.start("DestroyModel", request.clone()).await;
    plain.until("still has volume 0").await;
    rig.refusal("DestroyModel", request.clone()).await.is(Code::Aborted, "OPERATION_CONFLICT");
    let forced = rig.start("DestroyModel", merged(request, json!({"force": true}))).await;
    plain.end().await.failure(Code::Aborted, "SUPERSEDED");
    rig.fault("release-volume", json!({"model": "lab"})).await;
    forced.end().await.success();
    assert!(rig.sent(DESTROY).iter().all(|sent| sent["models"][0].get("max-wait").is_none()));
    let again = rig.succeed("CreateModel", json!({"model": "lab"})).await;
    assert_eq!(again["create_model"]["created"], true);
}

#[tokio::test]
async fn every_pending_manual_machine_is_removed_first_and_no_other() {
    let (rig, uuid) = rig_with_lab("4.0").await;
    rig.fault("hold-machines", json!({})).await;
    rig.succeed("CreateMachine", json!({"model": "lab", "wait": {"skip": true}})).await;
    let mut socket =
        Target::of(rig.sandbox.juju_data()).log_in(&format!("/model/{uuid}/api")).await;
    let manual = ["manual:a", "manual:b"]
        .map(|id| json!({"jobs": ["JobHostUnits"], "instance-id": id, "nonce": id}));
    socket.ok("MachineManager.AddMachines", json!({"params": manual})).await;

    rig.succeed("DestroyModel", json!({"model": "lab", "wait": {"skip": true}})).await;
    assert_eq!(
        rig.sent("MachineManager.DestroyMachineWithParams"),
        [json!({"machine-tags": ["machine-1"]}), json!({"machine-tags": ["machine-2"]})]
    );
}

#[tokio::test]
async fn lost_access_is_not_taken_for_a_removal() {
    let rig = Rig::with_shop("3.6").await;
    let deny = async |request| {
        let refusal = json!({
            "request": request, "code": "unauthorized access", "message": "permission denied",
            "times": 100,
        });
        rig.fault("refuse", refusal).await;
    };
    deny(DESTROY).await;
    deny("ModelManager.ModelInfo").await;
    let ended = rig.start("Uninstall", json!({"name": "shop"})).await.end().await;
    ended
        .failure(Code::FailedPrecondition, "CONTROLLER_REFUSED")
        .mentions(&["lost access", "force"]);
    assert_eq!(rig.status("shop").await["instance"]["state"], "INSTANCE_STATE_INSTALLED");

    // After a try whose answer is lost, the same refusals are what a removed model looks like.
    rig.fault("refuse", json!({"request": DESTROY, "message": "", "times": 0})).await;
    rig.fault("drop-reply", json!({"request": DESTROY})).await;
    deny(DESTROY).await;
    assert_eq!(rig.succeed("Uninstall", json!({"name": "shop"})).await["uninstall"]["gone"], true);
}

#[tokio::test]
async fn creation_reports_refusals_and_survives_a_crash() {
    let (mut rig, _) = rig_with_lab("2.9").await;
    let elsewhere =
        rig.refusal("CreateModel", json!({"model": "lab", "cloud": "sandbox-k8s"})).await;
    elsewhere.is(Code::AlreadyExists, "MODEL_EXISTS").mentions(&["its cloud is \"sandbox\""]);
    let unknown = rig.refusal("CreateModel", json!({"model": "new", "credential": "nope"})).await;
    assert_eq!(unknown.field.as_deref(), Some("credential"));
    let own = rig.refusal("DestroyModel", json!({"model": "controller"})).await;
    own.is(Code::FailedPrecondition, "MODEL_IN_USE");

    let create = "ModelManager.CreateModel";
    let request = json!({"model": "new", "config": {"http-proxy": "me:hunter2@proxy"}});
    rig.fault("refuse", json!({"request": create, "message": "bad proxy me:hunter2@proxy"})).await;
    let ended = rig.start("CreateModel", request.clone()).await.end().await;
    ended
        .failure(Code::FailedPrecondition, "CONTROLLER_REFUSED")
        .mentions(&["bad proxy [redacted]"]);

    rig.fault("hold", json!({"request": create})).await;
    let id = rig.start("CreateModel", request).await.id;
    rig.fault("await-held", json!({})).await;
    rig.server.crash_and_restart().await;
    let outcome = rig.watch(&id, 0).await.end().await.success();
    assert_eq!(outcome["create_model"]["model"]["name"], "new");
    assert_eq!(rig.sent(create).len(), 3);
}

#[tokio::test]
async fn streams_have_heartbeats_tell_of_outages_and_end_at_shutdown() {
    let (mut rig, _) = rig_with_lab("3.6").await;
    let follow = json!({"model": "lab", "follow": true});
    let open = async |rpc, request| rig.open(rpc, vec![request]).await.unwrap().into_inner();
    let mut statuses = open("WatchModelStatus", json!({"model": "lab"})).await;
    let mut log = open("StreamModelLog", follow.clone()).await;
    for expected in ["\"status\"", "heartbeat"] {
        until(&mut statuses, expected).await;
    }
    until(&mut log, "heartbeat").await;

    rig.fault("stop", json!({})).await;
    until(&mut statuses, "outage").await;
    assert_eq!(end_of(&mut log).await.code(), Code::Unavailable);
    rig.fault("start", json!({})).await;
    until(&mut statuses, "\"status\"").await;

    let mut log = open("StreamModelLog", follow).await;
    let (exit, statuses, log) =
        tokio::join!(rig.server.stop(Signal::TERM), end_of(&mut statuses), end_of(&mut log));
    assert!(exit.success());
    assert_eq!([statuses.code(), log.code()], [Code::Unavailable; 2]);
}

#[tokio::test]
async fn malformed_fields_are_refused_by_name() {
    let (rig, _) = rig_with_lab("3.6").await;
    let key = json!({"host": "127.0.0.1", "private_key": "x"});
    let login = |changes| merged(merged(key.clone(), json!({"trust_first_use": true})), changes);
    for (rpc, request, field) in [
        ("CreateModel", json!({"model": "lab-"}), "model"),
        ("CreateModel", json!({"config": {"name": "other"}}), "config"),
        ("SetModelConfig", json!({}), "config"),
        ("SetModelConfig", json!({"config": {"a": null}}), "config"),
        ("SetModelConfig", json!({"config": {"a": 1}, "reset_keys": ["a"]}), "reset_keys"),
        ("StreamModelLog", json!({"sources": ["db&level=x"]}), "sources"),
        ("CreateMachine", json!({"constraints": "memory=1G"}), "constraints"),
        ("CreateMachine", json!({"machine": "0", "constraints": "mem=1G"}), "constraints"),
        ("RemoveMachines", json!({"machines": []}), "machines"),
        ("RemoveMachines", json!({"machines": ["0-lxd-1"]}), "machines"),
        ("EnrolMachine", key.clone(), "host_key"),
        ("EnrolMachine", login(json!({"host": "a b"})), "host"),
        ("EnrolMachine", login(json!({"user": "-a"})), "user"),
        ("EnrolMachine", login(json!({"port": 65536})), "port"),
        ("EnrolMachine", login(json!({"api_proxy": "a b"})), "api_proxy"),
    ] {
        let refusal = rig.refusal(rpc, merged(json!({"model": "lab"}), request)).await;
        assert_eq!(
            refusal.is(Code::InvalidArgument, "INVALID_FIELD").field.as_deref(),
            Some(field)
        );
    }
}

#[tokio::test]
async fn the_command_line_manages_models_and_machines_and_shows_the_log() {
    let rig = Rig::with_shop("4.0").await;
    for (command, expected) in [
        ("models create lab extra-info=first", "Model admin/lab is on cloud sandbox."),
        ("models", "admin/shop"),
        ("models config lab extra-info=second", "is configured"),
        ("models config lab", "second"),
        ("machines lab create --constraints cores=2", "Machine 0 is started."),
        ("machines lab", "started"),
        ("models status lab", "MACHINE"),
        ("machines lab remove 0", "Removed machine 0."),
        ("models destroy lab", "Model admin/lab is gone."),
        ("logs shop db/1", "config-changed"),
    ] {
        assert_mentions(&rig.cli_ok(&command.split(' ').collect::<Vec<_>>()).await, &[expected]);
    }
    assert!(!rig.cli_ok(&["models", "list", "lab"]).await.contains("admin/"));
}
