//! User secrets are written once, and their values go nowhere but to Juju.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tonic::Code;

use crate::support::sandbox::Sandbox;
use crate::support::{Rig, Server, merged};

const MARK: &str = "s3cret-mark";

fn create(name: &str) -> Value {
    json!({"model": "shop", "name": name, "content": {"text": {"password": MARK}}})
}

fn update(name: &str, value: &str) -> Value {
    json!({"model": "shop", "secret": name, "content": {"text": {"password": value}}})
}

#[tokio::test]
async fn crashes_and_lost_calls_make_no_second_secret_or_revision() {
    for series in ["3.6", "4.0"] {
        let mut rig = Rig::with_shop(series).await;
        rig.crash_during("Secrets.CreateSecrets", "CreateSecret", create("crash")).await.success();
        let change = update("crash", "next");
        rig.crash_during("Secrets.UpdateSecrets", "UpdateSecret", change).await.success();
        for fault in ["drop-reply", "drop-request"] {
            rig.fault(fault, json!({"request": "Secrets.CreateSecrets"})).await;
            rig.succeed("CreateSecret", create(fault)).await;
            rig.fault(fault, json!({"request": "Secrets.UpdateSecrets"})).await;
            rig.succeed("UpdateSecret", update(fault, "next")).await;
        }
        let listed = rig.call("ListSecrets", json!({"model": "shop"})).await;
        let secrets = listed["secrets"].as_array().unwrap().iter();
        let revisions: Value = secrets.map(|it| json!([it["name"], it["revision"]])).collect();
        assert_eq!(revisions, json!([["crash", 2], ["drop-reply", 2], ["drop-request", 2]]));
        assert_eq!(rig.sent("Secrets.CreateSecrets").len(), 3);
        assert_eq!(rig.sent("Secrets.UpdateSecrets").len(), 3);

        let remove = json!({"model": "shop", "secret": "crash"});
        rig.crash_during("Secrets.RemoveSecrets", "RemoveSecret", remove).await.success();
    }
}

#[tokio::test]
async fn values_reach_no_reply_error_event_log_or_file() {
    let sandbox = Sandbox::start("3.6").await;
    let flags = ["--juju-data", sandbox.juju_data().to_str().unwrap()];
    let rig = Rig { server: Server::start_logging("trace", &flags).await, sandbox };
    rig.install_shop().await;
    let encoded = BASE64_STANDARD.encode(MARK);
    let mut said = Vec::new();

    for (rpc, request, method) in [
        ("CreateSecret", create("login"), "Secrets.CreateSecrets"),
        ("UpdateSecret", update("login", MARK), "Secrets.UpdateSecrets"),
    ] {
        // A back end may quote a value in a passing error as well as in a lasting one.
        for code in ["try again", ""] {
            let message = format!("cannot store {MARK} ({encoded})");
            rig.fault("refuse", json!({"request": method, "message": message, "code": code})).await;
        }
        let refused = rig.start(rpc, request.clone()).await.end().await;
        refused
            .failure(Code::FailedPrecondition, "CONTROLLER_REFUSED")
            .mentions(&["cannot store [redacted] ([redacted])"]);
        let accepted = rig.start(rpc, request).await.end().await;
        accepted.success();
        said.push(json!([refused.events, accepted.events]).to_string());
    }
    for content in [
        json!({"text": {format!("password={MARK}"): ""}}),
        json!({"binary": {"password": encoded}}),
        json!({"text": {"large": MARK.repeat(100_000)}}),
    ] {
        let request = merged(create("bad"), json!({"content": content}));
        let refusal = rig.refusal("CreateSecret", request).await;
        said.push(format!("{:?}", refusal.is(Code::InvalidArgument, "INVALID_FIELD")));
    }
    said.push(rig.call("ListSecrets", json!({"model": "shop"})).await.to_string());
    said.push(rig.call("ListOperations", json!({})).await.to_string());
    assert!(rig.sent("Secrets.ListSecrets").iter().all(|call| call["show-secrets"] == false));

    assert!(rig.log().contains("CreateSecrets"), "the log is not at trace level");
    said.push(rig.log());
    for file in fs::read_dir(rig.state_dir()).unwrap() {
        said.push(String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap()).into_owned());
    }
    for text in said {
        let leak = text.lines().find(|line| line.contains(MARK) || line.contains(&encoded));
        assert_eq!(leak, None);
    }
}
