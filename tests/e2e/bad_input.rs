//! Bad input gets a specific status, and changes nothing.

use serde_json::{Value, json};
use tonic::Code;

use crate::support::sandbox::Sandbox;
use crate::support::{Rig, Server, edited_store, merged, probe_bundle, zip_of};

on_each_series!(
    a_bad_action_is_refused_with_what_would_work,
    a_controller_that_cannot_be_used_is_named_as_the_cause
);

async fn assert_nothing_stored(server: &Server) {
    assert_eq!(server.call("ListOperations", json!({})).await["operations"], json!([]));
    assert_eq!(server.call("ListInstances", json!({})).await["instances"], json!([]));
}

#[tokio::test]
async fn a_bad_source_is_refused_with_its_cause() {
    let rig = Rig::new("3.6").await;
    let application =
        |fields: &str| probe_bundle(&format!("applications: {{db: {{charm: ./probe, {fields}}}}}"));
    let charm = |extra: (&str, &str)| {
        json!({
            "archive": zip_of(&[("metadata.yaml", "name: a"), ("dispatch", ""), extra]),
        })
    };
    let cases: [(Value, &[&str]); 12] = [
        (probe_bundle("applications:\n  db:\n    charm: db\n   scale: 1\n"), &["line 4"]),
        (probe_bundle("applications:\n  a: {charm: a}\n  db: [b]\n"), &["line 3", "db"]),
        (probe_bundle(""), &["empty"]),
        (
            probe_bundle("applications: {db: {charm: db}}\nrelations: [[db, wbe]]"),
            &["\"wbe\"", "it has: db"],
        ),
        (
            probe_bundle(
                "applications: {db: {charm: ./probe}, b: {charm: b}}\nrelations: [['db:uot', b]]",
            ),
            &["\"uot\"", "in, out"],
        ),
        (application("options: {failrues: 1}"), &["\"failrues\"", "fail-in, failures"]),
        (application("options: {failures: many}"), &["\"failures\" must be a whole number"]),
        (application("base: ubuntu@18.04"), &["ubuntu@18.04", "ubuntu@24.04"]),
        (application("plan: gold"), &["`plan` is not supported"]),
        (json!({"bundle_yaml": "applications: {db: {charm: /etc}}"}), &["/etc", "not sent"]),
        (charm(("../../escape", "")), &["\"../../escape\" leaves"]),
        (charm(("actions.yaml", "a: [")), &["actions.yaml", "line"]),
    ];
    for (source, parts) in cases {
        let refusal = rig.refusal("Install", json!({"name": "shop", "source": source})).await;
        assert_eq!(
            refusal.is(Code::InvalidArgument, "INVALID_SOURCE").mentions(parts).field.as_deref(),
            Some("source")
        );
    }
    assert_nothing_stored(&rig).await;
    assert!(rig.sent("ModelManager.CreateModel").is_empty());
}

#[tokio::test]
async fn a_bad_field_is_named() {
    let rig = Rig::new("3.6").await;
    let good = json!({"name": "shop", "source": {"charmhub": {"name": "db"}}});
    let cases = [
        (json!({"name": "Shop"}), "name"),
        (json!({"model": "a/b/c"}), "model"),
        (json!({"source": null}), "source"),
        (json!({"source": {"charmhub": {"revision": 3}}}), "source.charmhub"),
        (json!({"wait": {"settle": "-1s"}}), "wait.settle"),
        (json!({"wait": {"accept": [99]}}), "wait.accept"),
        (json!({"options": {"timeout": "0s"}}), "options.timeout"),
        (json!({"options": {"timeout": "315576000000s"}}), "options.timeout"),
        (json!({"options": {"request_id": "x".repeat(129)}}), "options.request_id"),
    ];
    for (change, field) in cases {
        let refusal = rig.refusal("Install", merged(good.clone(), change)).await;
        assert_eq!(
            refusal.is(Code::InvalidArgument, "INVALID_FIELD").field.as_deref(),
            Some(field)
        );
    }
    let elsewhere = rig.refusal("Install", merged(good, json!({"controller": "prod"}))).await;
    elsewhere.is(Code::NotFound, "CONTROLLER_NOT_FOUND").mentions(&["sandbox"]);
    assert_nothing_stored(&rig).await;
}

async fn a_bad_action_is_refused_with_what_would_work(series: &str) {
    let rig = Rig::with_shop(series).await;
    let good = json!({"model": "shop", "application": "db", "action": "typed"});
    let cases: [(Value, Code, &str, &[&str]); 8] = [
        (json!({"model": "sho"}), Code::NotFound, "MODEL_NOT_FOUND", &["admin/shop"]),
        (json!({"application": "web"}), Code::NotFound, "APPLICATION_NOT_FOUND", &["it has: db"]),
        (
            json!({"action": "tpyed"}),
            Code::NotFound,
            "ACTION_NOT_FOUND",
            &["namesakes, run, typed"],
        ),
        (
            json!({"units": ["db/0", "db/7"]}),
            Code::NotFound,
            "UNIT_NOT_FOUND",
            &["db/7", "db/0, db/1"],
        ),
        (
            json!({"units": ["web/0"]}),
            Code::InvalidArgument,
            "INVALID_FIELD",
            &["not a unit of db"],
        ),
        (
            json!({"parameters": {"cuont": 1}}),
            Code::InvalidArgument,
            "INVALID_PARAMETERS",
            &["cuont", "count, dry-run"],
        ),
        (
            json!({"parameters": {"count": 1.5}}),
            Code::InvalidArgument,
            "INVALID_PARAMETERS",
            &["count", "integer"],
        ),
        (
            json!({"action": "run"}),
            Code::InvalidArgument,
            "INVALID_PARAMETERS",
            &["script", "required"],
        ),
    ];
    for (change, code, reason, parts) in cases {
        rig.refusal("RunAction", merged(good.clone(), change))
            .await
            .is(code, reason)
            .mentions(parts);
    }
    assert!(rig.sent("Action.EnqueueOperation").is_empty());
    assert_eq!(
        rig.call("ListOperations", json!({})).await["operations"].as_array().unwrap().len(),
        1
    );
}

async fn a_controller_that_cannot_be_used_is_named_as_the_cause(series: &str) {
    let sandbox = Sandbox::start(series).await;
    let stranger =
        rcgen::generate_simple_self_signed(["juju-apiserver".to_owned()]).unwrap().cert.pem();
    let refusal_with = async |store: tempfile::TempDir| {
        let server = Server::start(&["--juju-data", store.path().to_str().unwrap()]).await;
        let refusal = server
            .refusal("Install", json!({"name": "shop", "source": {"charmhub": {"name": "db"}}}))
            .await;
        assert_nothing_stored(&server).await;
        refusal
    };

    let wrong_ca = refusal_with(edited_store(&sandbox, |controller, _| {
        controller["ca-cert"] = stranger.into()
    }))
    .await;
    wrong_ca.is(Code::Unavailable, "CONTROLLER_UNREACHABLE").mentions(&["certificate"]);
    assert!(
        sandbox.calls("Admin.Login").is_empty(),
        "the password went to a controller that was not trusted"
    );

    let wrong_password =
        refusal_with(edited_store(&sandbox, |_, account| account["password"] = "hunter2".into()))
            .await;
    wrong_password
        .is(Code::FailedPrecondition, "CONTROLLER_LOGIN_FAILED")
        .mentions(&["admin", "password"]);
    assert!(!wrong_password.message.contains("hunter2"));

    sandbox.control(json!({"command": "stop"})).await;
    refusal_with(edited_store(&sandbox, |_, _| {}))
        .await
        .is(Code::Unavailable, "CONTROLLER_UNREACHABLE")
        .mentions(&["127.0.0.1:"]);
    assert!(sandbox.calls("ModelManager.CreateModel").is_empty());
}
