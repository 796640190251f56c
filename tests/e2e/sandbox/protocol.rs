//! Logging in, facades, and where the series differ.

use serde_json::json;

use super::raw::{self, BOTH_SERIES, Target, start, text};
use crate::support::sandbox::Sandbox;

#[tokio::test]
async fn a_client_needs_the_server_name_and_the_password_which_is_never_recorded() {
    let sandbox = Sandbox::start("3.6").await;
    let target = Target::of(sandbox.juju_data());
    assert!(target.dial("127.0.0.1").await.is_err());

    let mut socket = target.open("/api").await;
    assert_eq!(socket.call("Cloud.Clouds", json!({})).await["error-code"], "not implemented");
    let wrong = json!({"auth-tag": "user-admin", "credentials": "guess"});
    assert_eq!(socket.call("Admin.Login", wrong).await["error-code"], "unauthorized access");
    let right = json!({"Auth-Tag": "user-admin", "CREDENTIALS": target.password});
    assert_eq!(socket.ok("Admin.Login", right.clone()).await["server-version"], "3.6.28");

    let mut lost = target.open("/model/00000000-0000-4000-8000-000000000000/api").await;
    assert_eq!(lost.call("Admin.Login", right).await["error-code"], "model not found");
    let logins = sandbox.calls("Admin.Login");
    assert_eq!(logins.len(), 3);
    assert!(!json!(logins).to_string().contains(&target.password));
}

#[tokio::test]
async fn facades_keep_to_their_sockets_and_versions() {
    for series in BOTH_SERIES {
        let (_sandbox, mut controller, mut model) = start(series).await;
        let misplaced = controller.call("Client.FullStatus", json!({})).await;
        assert_eq!(misplaced["error-code"], "not supported");
        assert_eq!(model.call("Cloud.Clouds", json!({})).await["error-code"], "not supported");
        model.send("Client.FullStatus", json!({"version": 99})).await;
        assert_eq!(model.receive().await.unwrap()["error-code"], "not implemented");
    }
}

#[tokio::test]
async fn juju_4_has_no_all_watcher_patterns_or_old_upload() {
    let (sandbox, _, mut model) = start("4.0").await;
    assert_eq!(model.version_of("AllWatcher"), None);
    assert_eq!(model.call("Client.WatchAll", json!({})).await["error-code"], "not implemented");
    let filtered = model.call("Client.FullStatus", json!({"patterns": ["db"]})).await;
    assert_eq!(filtered["error-code"], "not implemented");

    let path = format!("/model/{}/charms?series=noble", model.model_uuid());
    let response = Target::of(sandbox.juju_data()).upload("POST", &path, &raw::pack("probe")).await;
    assert_eq!(response.status(), 404);
}

#[tokio::test]
async fn an_upload_needs_a_charm_its_digest_and_the_password() {
    let (sandbox, _, model) = start("3.6").await;
    let mut target = Target::of(sandbox.juju_data());
    let zip = raw::pack("probe");
    let path = model.put_path("probe", &zip);
    for url in ["local:probe-0", "local:probe-1"] {
        assert_eq!(target.upload("PUT", &path, &zip).await.headers()["Juju-Curl"], url);
    }
    let junk_path = model.put_path("probe", b"PK junk");
    assert_eq!(target.upload("PUT", &junk_path, &zip).await.status(), 400);
    assert_eq!(target.upload("PUT", &junk_path, b"PK junk").await.status(), 400);
    target.password = "guess".to_owned();
    assert_eq!(target.upload("PUT", &path, &zip).await.status(), 401);
}

#[tokio::test]
async fn the_all_watcher_blocks_beside_other_calls_until_a_change_or_a_stop() {
    let (_sandbox, _, mut model) = start("3.6").await;
    let watcher = json!({"Id": model.ok("Client.WatchAll", json!({})).await["watcher-id"]});
    model.send("AllWatcher.Next", watcher.clone()).await;
    assert_eq!(model.receive().await.unwrap()["response"]["deltas"][0][0], "model");

    model.send("AllWatcher.Next", watcher.clone()).await;
    assert_eq!(model.ok("Pinger.Ping", json!({})).await, json!({}));
    model.reopened().await.deploy_placeholder("db", 0).await;
    let deltas = model.receive().await.unwrap()["response"]["deltas"].take();
    assert_eq!(deltas.as_array().unwrap().len(), 1);
    assert_eq!((&deltas[0][1], &deltas[0][2]["name"]), (&json!("change"), &json!("db")));

    model.send("AllWatcher.Next", watcher.clone()).await;
    model.ok("Pinger.Ping", json!({})).await;
    model.send("AllWatcher.Stop", watcher).await;
    let replies = [model.receive().await.unwrap(), model.receive().await.unwrap()];
    assert!(replies.iter().any(|reply| reply["error"] == "watcher was stopped"), "{replies:?}");
}

#[tokio::test]
async fn a_kubernetes_model_needs_its_credential_and_has_no_machines() {
    let (sandbox, mut controller, _) = start("4.0").await;
    let cloud = "cloud-sandbox-k8s";
    assert_eq!(
        controller.ok("Cloud.Clouds", json!({})).await["clouds"][cloud]["type"],
        "kubernetes"
    );
    let mut create = json!({
        "name": "pods", "qualifier": "admin", "cloud-tag": cloud, "config": {"extra-info": "mine"},
    });
    let refused = controller.call("ModelManager.CreateModel", create.clone()).await;
    assert_eq!(refused["error-code"], "not valid");

    let asked = json!({"user-clouds": [{"user-tag": "user-admin", "cloud-tag": cloud}]});
    let mut credentials = controller.ok("Cloud.UserCredentials", asked).await;
    create["credential"] = credentials["results"][0]["result"][0].take();
    let created = controller.ok("ModelManager.CreateModel", create.clone()).await;
    assert_eq!((&created["type"], &created["qualifier"]), (&json!("caas"), &json!("admin")));
    let again = controller.call("ModelManager.CreateModel", create).await;
    assert_eq!(again["error-code"], "already exists");

    let path = format!("/model/{}/api", text(&created["uuid"]));
    let mut model = Target::of(sandbox.juju_data()).log_in(&path).await;
    let config = model.ok("ModelConfig.ModelGet", json!({})).await;
    assert_eq!(config["config"]["extra-info"], json!({"value": "mine", "source": "model"}));
    model.deploy_placeholder("db", 2).await;
    assert_eq!(model.unit_when_idle("db/1", "active").await["provider-id"], "db-1");
    let status = model.ok("Client.FullStatus", json!({})).await;
    assert_eq!(
        (&status["applications"]["db"]["int"], &status["machines"]),
        (&json!(2), &json!({}))
    );
}
