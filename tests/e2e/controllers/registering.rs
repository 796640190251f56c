//! What is stored, what is refused, and what removal takes with it.

use serde_json::json;
use tonic::Code;

use super::{controller, health, install, register, registration};
use crate::support::sandbox::Sandbox;
use crate::support::{Gate, Rig, Server, assert_mentions, eventually, merged};

#[tokio::test]
async fn a_registration_survives_a_crash_and_its_secrets_stay_hidden() {
    let sandbox = Sandbox::start("3.6").await;
    let mut server = Server::start_logging("charmline=trace", &[]).await;
    let proxy = "http://bob:hunter2@proxy.example";
    let config = json!({"model_config": {"apt-http-proxy": proxy, "extra-info": "overridden"}});
    let request = merged(registration(sandbox.juju_data(), "lab"), config);
    let registered = server.succeed("RegisterController", request.clone()).await;
    server.crash_and_restart().await;

    install(&server, json!({})).await.end().await.success();
    let sent = &sandbox.calls("ModelManager.CreateModel")[0]["request"]["params"]["config"];
    assert_eq!(sent["apt-http-proxy"], proxy);
    assert_mentions(sent["extra-info"].as_str().unwrap(), &["charmline instance shop"]);

    let quoting = format!("bad proxy {proxy}");
    let refuse =
        json!({"command": "refuse", "request": "ModelManager.CreateModel", "message": quoting});
    sandbox.control(refuse).await;
    let failed = install(&server, json!({"name": "other"})).await.end().await;
    failed.failure(Code::FailedPrecondition, "CONTROLLER_REFUSED").mentions(&["bad proxy"]);

    let listed = server.call("ListControllers", json!({})).await;
    let mut seen = format!("{registered}{listed}{}{}", failed.outcome, server.log());
    for file in std::fs::read_dir(server.state_dir()).unwrap() {
        seen += &String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap());
    }
    for secret in ["hunter2", request["user_password"]["password"].as_str().unwrap()] {
        assert!(!seen.contains(secret));
    }
}

#[tokio::test]
async fn a_failed_login_reaches_the_caller_and_replaces_nothing() {
    let (rig, other) = tokio::join!(Rig::new("3.6"), Sandbox::start("3.6"));
    register(&rig, &rig.sandbox, "lab").await;
    let (good, foreign) =
        (registration(rig.sandbox.juju_data(), "lab"), registration(other.juju_data(), "lab"));
    let refusal =
        async |change| rig.refusal("RegisterController", merged(good.clone(), change)).await;

    for name in ["lab", "new"] {
        refusal(json!({"name": name, "user_password": {"password": "wrong"}}))
            .await
            .is(Code::FailedPrecondition, "CONTROLLER_LOGIN_FAILED");
    }
    refusal(json!({"ca_certificate": foreign["ca_certificate"]}))
        .await
        .is(Code::Unavailable, "CONTROLLER_UNREACHABLE")
        .mentions(&["certificate"]);
    refusal(foreign.clone()).await.is(Code::AlreadyExists, "CONTROLLER_EXISTS");
    refusal(json!({"name": "sandbox"})).await.is(Code::FailedPrecondition, "CONTROLLER_READ_ONLY");
    rig.refusal("RemoveController", json!({"name": "sandbox"}))
        .await
        .is(Code::FailedPrecondition, "CONTROLLER_READ_ONLY");
    for (field, change) in [
        ("name", json!({"name": "a, b"})),
        ("endpoints", json!({"endpoints": []})),
        ("endpoints", json!({"endpoints": ["127.0.0.1"]})),
        ("endpoints", json!({"endpoints": ["wss://127.0.0.1:1/api"]})),
        ("ca_certificate", json!({"ca_certificate": "not PEM"})),
        ("user_password.password", json!({"user_password": {"password": ""}})),
        ("model_config", json!({"model_config": {"name": "x"}})),
    ] {
        let refusal = refusal(change).await;
        assert_eq!(
            refusal.is(Code::InvalidArgument, "INVALID_FIELD").field.as_deref(),
            Some(field)
        );
    }

    rig.call("CheckController", json!({"name": "lab"})).await;
    let listed = rig.call("ListControllers", json!({})).await;
    assert_eq!(listed["controllers"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn an_operation_that_only_mentions_a_controller_does_not_depend_on_it() {
    let (rig, spare) = tokio::join!(Rig::new("3.6"), Sandbox::start("3.6"));
    register(&rig, &spare, "spare").await;
    let bundle =
        "applications: {web: {charm: nginx, scale: 1, options: {ingress-controller: spare}}}";
    let mut install = rig.install("shop", bundle, json!({"wait": {"settle": "600s"}})).await;
    install.until("readiness to hold").await;

    rig.succeed("RemoveController", json!({"name": "spare"})).await;
    let install = rig.call("GetOperation", json!({"id": install.id})).await;
    assert_eq!(install["operation"]["state"], "OPERATION_STATE_RUNNING");
}

#[tokio::test]
async fn removal_is_refused_while_anything_depends_on_it_unless_forced() {
    let (sandbox, mut server) = tokio::join!(Sandbox::start("4.0"), Server::start(&[]));
    register(&server, &sandbox, "lab").await;
    install(&server, json!({})).await.end().await.success();
    let gate = Gate::new();
    let mut action = server.start("RunAction", Rig::script_request(&gate.pass())).await;
    action.until("TASK_STATE_RUNNING").await;

    server
        .refusal("RemoveController", json!({"name": "lab"}))
        .await
        .is(Code::FailedPrecondition, "CONTROLLER_IN_USE")
        .mentions(&["instances (shop)", &action.id]);
    let removed = server.succeed("RemoveController", json!({"name": "lab", "force": true})).await;
    assert_eq!(removed["remove_controller"]["forgotten_instances"], json!(["shop"]));
    action.end().await.failure(Code::Cancelled, "CANCELLED");
    assert!(sandbox.calls("ModelManager.DestroyModels").is_empty());
    eventually("its health to be withdrawn", async || health(&server, "lab").await.is_null()).await;

    server.crash_and_restart().await;
    server
        .refusal("GetController", json!({"name": "lab"}))
        .await
        .is(Code::NotFound, "CONTROLLER_NOT_FOUND");
    register(&server, &sandbox, "lab").await;
    assert_eq!(server.call("ListInstances", json!({})).await["instances"], json!([]));
}

#[tokio::test]
async fn the_command_line_registers_shows_and_removes() {
    let (sandbox, server) = tokio::join!(Sandbox::start("3.6"), Server::start(&[]));
    let (request, folder) =
        (registration(sandbox.juju_data(), "lab"), tempfile::tempdir().unwrap());
    let file = |name: &str, text: &serde_json::Value| {
        let path = folder.path().join(name);
        std::fs::write(&path, format!("{}\n", text.as_str().unwrap())).unwrap();
        format!("--{name}={}", path.display())
    };
    let ca = file("ca-certificate", &request["ca_certificate"]);
    let password = file("password-file", &request["user_password"]["password"]);
    let endpoint = format!("--endpoint={}", request["endpoints"][0].as_str().unwrap());
    let cli =
        async |arguments: &[&str]| server.cli_ok(&[&["controller"], arguments].concat()).await;

    cli(&["register", "lab", &endpoint, &ca, "--user=admin", &password, "--model-config=a=b"])
        .await;
    assert_eq!(controller(&server, "").await["model_config_keys"], json!(["a"]));
    assert_mentions(&cli(&["list"]).await, &["lab (default)", "healthy", "3.6."]);
    assert_mentions(&cli(&["check"]).await, &["superuser"]);
    assert_mentions(&cli(&["remove", "lab"]).await, &["lab is removed"]);
    assert_mentions(
        &server.cli_error(&["controller", "get", "lab"]).await,
        &["CONTROLLER_NOT_FOUND"],
    );
}
