//! Health, failing over, redirects and JAAS.

use serde_json::{Value, json};
use tonic::Code;

use super::{controller, health, install, register, registration};
use crate::sandbox::raw::Target;
use crate::support::sandbox::Sandbox;
use crate::support::streams::until;
use crate::support::{Gate, Rig, Server, eventually, merged};

#[tokio::test]
async fn health_follows_the_controller_and_is_not_the_servers() {
    let rig = Rig::with_flags("3.6", &["--juju-check-interval", "100ms"]).await;
    let becomes =
        async |status| eventually(status, async || health(&rig, "sandbox").await == status).await;
    becomes("SERVING").await;

    rig.fault("stop", json!({})).await;
    becomes("NOT_SERVING").await;
    assert_eq!(controller(&rig, "").await["health"]["reason"], "CONTROLLER_UNREACHABLE");
    rig.refusal("CheckController", json!({})).await.is(Code::Unavailable, "CONTROLLER_UNREACHABLE");
    assert_eq!(health(&rig, "").await, "SERVING");

    rig.fault("start", json!({})).await;
    becomes("SERVING").await;
    let denial = json!({
        "request": "Admin.Login", "message": "no", "code": "unauthorized access", "times": 100_000,
    });
    rig.fault("refuse", denial).await;
    becomes("NOT_SERVING").await;
    assert_eq!(controller(&rig, "").await["health"]["reason"], "CONTROLLER_LOGIN_FAILED");
}

#[tokio::test]
async fn learned_endpoints_take_over_and_survive_a_restart() {
    let (mut rig, gate) = (Rig::with_shop("3.6").await, Gate::new());
    register(&rig, &rig.sandbox, "lab").await;
    let second = rig.fault("add-endpoint", json!({})).await["address"].take();
    for name in ["sandbox", "lab"] {
        let checked = rig.call("CheckController", json!({"name": name})).await;
        assert_eq!(checked["controller"]["learned_endpoints"], json!([second]));
    }
    let mut action = rig.script(&gate.pass(), json!({})).await;
    action.until("TASK_STATE_RUNNING").await;

    let first = controller(&rig, "lab").await["endpoints"][0].take();
    rig.fault("close-endpoint", json!({"address": first})).await;
    gate.open();
    action.end().await.success();
    assert_eq!(gate.arrivals(), 1);

    rig.server.crash_and_restart().await;
    for name in ["sandbox", "lab"] {
        rig.call("CheckController", json!({"name": name})).await;
    }
}

#[tokio::test]
async fn an_install_follows_its_model_to_another_controller() {
    for details_on_request in [false, true] {
        let (rig, new) = tokio::join!(Rig::new("3.6"), Sandbox::start("4.0"));
        rig.fault("hold", json!({"request": "ModelManager.CreateModel"})).await;
        let installing = install(&rig, json!({})).await;
        rig.fault("await-held", json!({})).await;

        let mut old = Target::of(rig.sandbox.juju_data()).log_in("/api").await;
        let models = old.ok("ModelManager.ListModels", json!({"tag": "user-admin"})).await;
        let mut models = models["user-models"].as_array().unwrap().iter().map(|it| &it["model"]);
        let uuid = &models.find(|model| model["name"] == "shop").unwrap()["uuid"];
        let [here, there] = [&rig.sandbox, &new].map(|it| registration(it.juju_data(), ""));
        let password = &here["user_password"]["password"];
        new.control(
            json!({"command": "adopt-model", "name": "shop", "uuid": uuid, "password": password}),
        )
        .await;
        let redirect = json!({
            "model": uuid, "servers": there["endpoints"], "ca-cert": there["ca_certificate"],
            "details-on-request": details_on_request,
        });
        rig.fault("redirect", redirect).await;
        rig.fault("release", json!({})).await;

        // The new controller could not deploy the charm, had the upload gone to the old one.
        installing.end().await.success();
        assert_eq!(new.calls("Application.Deploy").len(), 1);
        assert_eq!(rig.sent("Admin.RedirectInfo").is_empty(), !details_on_request);
        assert_eq!(rig.status("shop").await["ready"], true);

        // The old controller drops its copy, which must not pass for the end of the model.
        let copy = json!({"model-tag": format!("model-{}", uuid.as_str().unwrap())});
        old.first("ModelManager.DestroyModels", json!({"models": [copy]})).await;
        let is_dropped =
            async || !rig.call("ListModels", json!({})).await.to_string().contains("shop");
        eventually("the old copy to go", is_dropped).await;
        rig.refusal("Uninstall", json!({"name": "shop"})).await.mentions(&["migrated"]);
        rig.succeed("Uninstall", json!({"name": "shop", "force": true})).await;
        assert!(new.calls("ModelManager.DestroyModels").is_empty());
    }
}

#[tokio::test]
async fn a_wait_takes_nothing_from_the_remains_of_a_migrated_model() {
    let (rig, new) = tokio::join!(Rig::with_shop("3.6"), Sandbox::start("3.6"));
    let uuid = rig.status("shop").await["instance"]["model_uuid"].take();
    let [here, there] = [&rig.sandbox, &new].map(|it| registration(it.juju_data(), ""));
    let password = &here["user_password"]["password"];
    new.control(
        json!({"command": "adopt-model", "name": "shop", "uuid": uuid, "password": password}),
    )
    .await;
    let mut watch =
        rig.open("WatchModelStatus", vec![json!({"model": "shop"})]).await.unwrap().into_inner();
    until(&mut watch, "db/0").await;

    let readings = rig.sent("Client.FullStatus").len();
    let redirect =
        json!({"model": uuid, "servers": there["endpoints"], "ca-cert": there["ca_certificate"]});
    rig.fault("redirect", redirect).await;
    eventually("the remains to be read", async || {
        rig.sent("Client.FullStatus").len() > readings + 1
    })
    .await;
    rig.fault("drop-sockets", json!({})).await;

    let news = until(&mut watch, "\"applications\"").await;
    assert!(!new.calls("Client.FullStatus").is_empty(), "news from the old controller: {news}");
}

#[tokio::test]
async fn a_public_certificate_does_beside_the_given_ca_under_its_own_name() {
    let (sandbox, other) = tokio::join!(Sandbox::start("3.6"), Sandbox::start("3.6"));
    let [own, foreign] = [&sandbox, &other].map(|it| registration(it.juju_data(), "lab"));
    let roots = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&roots, own["ca_certificate"].as_str().unwrap()).unwrap();
    let by_address = merged(own, json!({"ca_certificate": foreign["ca_certificate"]}));
    let name = by_address["endpoints"][0].as_str().unwrap().replace("127.0.0.1", "localhost");
    let by_name = merged(by_address.clone(), json!({"endpoints": [name]}));

    let trust = [("SSL_CERT_FILE", roots.path().to_str().unwrap())];
    let (trusting, wary) = tokio::join!(Server::start_with(&trust, &[]), Server::start(&[]));
    for (server, request) in [(&wary, by_name.clone()), (&trusting, by_address)] {
        server.refusal("RegisterController", request).await.mentions(&["certificate"]);
    }
    trusting.succeed("RegisterController", by_name).await;
}

#[tokio::test]
async fn a_redirect_that_never_ends_is_an_error() {
    let rig = Rig::with_shop("3.6").await;
    let uuid = rig.status("shop").await["instance"]["model_uuid"].take();
    let own = registration(rig.sandbox.juju_data(), "");
    let redirect =
        json!({"model": uuid, "servers": own["endpoints"], "ca-cert": own["ca_certificate"]});
    rig.fault("redirect", redirect).await;
    rig.fault("drop-sockets", json!({})).await;
    rig.refusal("GetInstanceStatus", json!({"name": "shop"}))
        .await
        .is(Code::FailedPrecondition, "CONTROLLER_LOGIN_FAILED")
        .mentions(&["redirects"]);
}

#[tokio::test]
async fn a_jaas_service_account_logs_in_and_uploads() {
    let (sandbox, server) = tokio::join!(Sandbox::start("3.6"), Server::start(&[]));
    sandbox
        .control(json!({"command": "jaas", "client-id": "robot", "client-secret": "s3cret"}))
        .await;
    let with_secret = |secret: &str| -> Value {
        let mut request = registration(sandbox.juju_data(), "jaas");
        request.as_object_mut().unwrap().remove("user_password");
        merged(
            request,
            json!({"client_credentials": {"client_id": "robot", "client_secret": secret}}),
        )
    };
    server
        .refusal("RegisterController", with_secret("wrong"))
        .await
        .is(Code::FailedPrecondition, "CONTROLLER_LOGIN_FAILED");
    server.succeed("RegisterController", with_secret("s3cret")).await;
    install(&server, json!({})).await.end().await.success();
}
