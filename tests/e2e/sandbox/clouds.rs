//! Adding and removing clouds and credentials, and models on them.

use serde_json::{Value, json};

use super::raw::{Socket, Target, text};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_mentions, eventually, merged};

const CLOUD: &str = "cloud-my_edge";
const CREDENTIAL: &str = "cloudcred-my%5fedge_admin_robot";

on_each_series!(
    a_cloud_is_checked_stored_and_updated,
    a_credential_keeps_its_secrets_unless_asked,
    a_model_inherits_from_its_cloud_and_holds_it_in_use,
    attributes_count_once_a_model_uses_them,
    absence_and_leftovers_differ_by_series,
);

/// A controller with the Kubernetes cloud `my_edge`, and a token for it.
async fn with_cloud(series: &str) -> (Sandbox, Socket) {
    let sandbox = Sandbox::start(series).await;
    let mut controller = Target::of(sandbox.juju_data()).log_in("/api").await;
    controller.ok("Cloud.AddCloud", cloud(json!({}))).await;
    let attrs = json!({"Token": "secret", "rbac-id": "7", "extra": "kept"});
    let stored = put(&mut controller, CREDENTIAL, "oauth2", attrs, false).await;
    assert_eq!(stored, json!({"tag": CREDENTIAL}));
    (sandbox, controller)
}

fn cloud(changes: Value) -> Value {
    let definition = json!({
        "type": "kubernetes",
        "auth-types": ["oauth2", "userpass"],
        "endpoint": "https://127.0.0.1:9",
        "host-cloud-region": "other",
        "config": {"workload-storage": "fast"},
    });
    merged(json!({"name": "my_edge", "cloud": definition}), changes)
}

async fn put(socket: &mut Socket, tag: &str, auth_type: &str, attrs: Value, force: bool) -> Value {
    let item = json!({"tag": tag, "credential": {"auth-type": auth_type, "attrs": attrs}});
    let params = json!({"credentials": [item], "force": force});
    socket.ok("Cloud.UpdateCredentialsCheckModels", params).await["results"][0].take()
}

async fn revoke(socket: &mut Socket, force: bool) -> Value {
    let params = json!({"credentials": [{"tag": CREDENTIAL, "force": force}]});
    socket.ok("Cloud.RevokeCredentialsCheckModels", params).await["results"][0].take()
}

/// Gives the whole reply.
async fn create_model(socket: &mut Socket, changes: Value) -> Value {
    let mut params = json!({"name": "pods", "cloud-tag": CLOUD, "credential": CREDENTIAL});
    match socket.version_of("ModelManager") {
        Some(11) => params["qualifier"] = "admin".into(),
        _ => params["owner-tag"] = "user-admin".into(),
    }
    socket.call("ModelManager.CreateModel", merged(params, changes)).await
}

async fn a_cloud_is_checked_stored_and_updated(series: &str) {
    let (_sandbox, mut controller) = with_cloud(series).await;
    let mut expected = json!({
        "type": "kubernetes",
        "auth-types": ["oauth2", "userpass"],
        "endpoint": "https://127.0.0.1:9",
        "regions": [{"name": "default"}],
    });
    assert_eq!(controller.ok("Cloud.Clouds", json!({})).await["clouds"][CLOUD], expected);

    let foreign = cloud(json!({"name": "far", "cloud": {"type": "ec2"}}));
    let refused = controller.call("Cloud.AddCloud", foreign.clone()).await;
    assert_eq!(refused["error-code"], "incompatible clouds");
    controller.ok("Cloud.AddCloud", merged(foreign, json!({"force": true}))).await;
    let misnamed = controller.call("Cloud.AddCloud", cloud(json!({"name": "a b"}))).await;
    assert_eq!(misnamed["error-code"], "not valid");
    let mistagged = controller.about("Cloud.Cloud", "cloud-a b").await;
    assert_mentions(&text(&mistagged["error"]["message"]), &["not a valid cloud tag"]);

    let moved = json!({"endpoint": "https://127.0.0.1:10", "regions": [{"name": "north"}]});
    let both = [cloud(json!({"cloud": moved})), cloud(json!({"name": "absent"}))];
    let updated = controller.ok("Cloud.UpdateCloud", json!({"clouds": both})).await;
    assert_eq!(updated["results"][1]["error"]["code"], "not found");
    expected = merged(expected, moved);
    assert_eq!(controller.about("Cloud.Cloud", CLOUD).await["cloud"], expected);
}

async fn a_credential_keeps_its_secrets_unless_asked(series: &str) {
    let (sandbox, mut controller) = with_cloud(series).await;
    assert_eq!(
        controller.about("Cloud.Credential", CREDENTIAL).await["result"],
        json!({
            "auth-type": "oauth2", "attrs": {"rbac-id": "7", "extra": "kept"},
            "redacted": ["Token"],
        })
    );
    let asked = json!({"user-clouds": [{"user-tag": "user-admin", "cloud-tag": CLOUD}]});
    let listed = controller.ok("Cloud.UserCredentials", asked).await;
    assert_eq!(listed["results"][0]["result"], json!([CREDENTIAL]));

    let login = json!({"username": "me", "password": "hunter2"});
    put(&mut controller, CREDENTIAL, "userpass", login.clone(), false).await;
    for (secrets, attrs) in [(false, json!({"username": "me"})), (true, login)] {
        let all = controller.ok("Cloud.CredentialContents", json!({"include-secrets": secrets}));
        assert_eq!(all.await["results"][0]["result"]["content"]["attrs"], attrs);
    }
    let recorded = ["Cloud.UpdateCredentialsCheckModels", "Cloud.CredentialContents"]
        .map(|method| json!(sandbox.calls(method)).to_string());
    assert!(recorded.iter().all(|calls| calls.contains("username") && !calls.contains("hunter2")));

    for (tag, auth_type, complaint) in [
        (CREDENTIAL, "certificate", "not supported"),
        ("cloudcred-absent_admin_robot", "oauth2", "does not manage cloud"),
        ("cloudcred-my_edge_admin_robot", "oauth2", "not a valid cloudcred tag"),
        ("cloudcred-my%5fedge_admin_7up", "oauth2", "not a valid cloudcred tag"),
    ] {
        let refused = put(&mut controller, tag, auth_type, json!({}), false).await;
        assert_mentions(&text(&refused["error"]["message"]), &[complaint]);
    }
}

async fn a_model_inherits_from_its_cloud_and_holds_it_in_use(series: &str) {
    let (sandbox, mut controller) = with_cloud(series).await;
    for (changes, code) in [
        (json!({"credential": ""}), "not valid"),
        (json!({"credential": "cloudcred-sandbox-k8s_admin_sandbox-k8s"}), "not valid"),
        (json!({"region": "south"}), "not found"),
        (json!({"name": "controller"}), "already exists"),
    ] {
        assert_eq!(create_model(&mut controller, changes).await["error-code"], code);
    }
    let created = create_model(&mut controller, json!({})).await["response"].take();
    assert_eq!([&created["type"], &created["cloud-credential-tag"]], ["caas", CREDENTIAL]);
    let uuid = text(&created["uuid"]);
    let mut model = Target::of(sandbox.juju_data()).log_in(&format!("/model/{uuid}/api")).await;
    let config = model.ok("ModelConfig.ModelGet", json!({})).await["config"].take();
    let inherited = (series != "4.0").then(|| json!({"value": "fast", "source": "controller"}));
    assert_eq!(config["workload-storage"], json!(inherited));
    assert_eq!(created["cloud-region"].is_string(), series != "4.0");

    let refused = revoke(&mut controller, false).await;
    assert_mentions(&text(&refused["error"]["message"]), &["still used by 1 model"]);
    assert_eq!(revoke(&mut controller, true).await, json!({}));
    let tag = format!("model-{uuid}");
    let info = controller.about("ModelManager.ModelInfo", &tag).await;
    assert_eq!(info["result"].as_object().unwrap().get("cloud-credential-tag"), None);
    assert!(controller.about("Cloud.RemoveClouds", CLOUD).await["error"].is_object());

    controller.ok("ModelManager.DestroyModels", json!({"models": [{"model-tag": tag}]})).await;
    eventually("the cloud's removal", async || {
        controller.about("Cloud.RemoveClouds", CLOUD).await == json!({})
    })
    .await;
    assert!(controller.about("Cloud.Cloud", CLOUD).await["error"].is_object());
}

async fn attributes_count_once_a_model_uses_them(series: &str) {
    let (_sandbox, mut controller) = with_cloud(series).await;
    let (good, misspelt) = (json!({"Token": "t"}), json!({"token": "t"}));
    let unused = put(&mut controller, CREDENTIAL, "oauth2", misspelt.clone(), false).await;
    assert_eq!(unused, json!({"tag": CREDENTIAL}));
    assert_mentions(&text(&create_model(&mut controller, json!({})).await["error"]), &["Token"]);

    put(&mut controller, CREDENTIAL, "oauth2", good, false).await;
    create_model(&mut controller, json!({})).await;
    for force in [false, true] {
        let checked = put(&mut controller, CREDENTIAL, "oauth2", misspelt.clone(), force).await;
        assert_eq!(checked["models"][0]["errors"][0]["error"]["code"], "not valid");
        let stored = controller.about("Cloud.Credential", CREDENTIAL).await;
        assert_eq!(stored["result"]["attrs"] == misspelt, force);
        assert_eq!(checked["error"].is_null(), force);
    }
}

async fn absence_and_leftovers_differ_by_series(series: &str) {
    let (_sandbox, mut controller) = with_cloud(series).await;
    let duplicate = controller.call("Cloud.AddCloud", cloud(json!({}))).await;
    let forced = put(&mut controller, CREDENTIAL, "certificate", json!({}), true).await;
    let absent = controller.about("Cloud.RemoveClouds", "cloud-absent").await;
    let with_credential = controller.about("Cloud.RemoveClouds", CLOUD).await;
    if series != "4.0" {
        assert_eq!(duplicate["error-code"], "already exists");
        assert_eq!(forced["error"]["code"], "not supported");
        assert_eq!(absent["error"]["code"], "not found");
        assert_eq!(with_credential, json!({}));
    } else {
        assert!(duplicate["error"].is_string() && duplicate["error-code"] != "already exists");
        assert_eq!(forced, json!({"tag": CREDENTIAL}));
        assert_mentions(&text(&absent["error"]["message"]), &["still in use"]);
        assert_eq!(with_credential, absent);
        assert_eq!(revoke(&mut controller, false).await, json!({}));
        let plain = json!({"name": "plain", "cloud": {"type": "lxd"}});
        controller.ok("Cloud.AddCloud", plain).await;
        assert_eq!(controller.about("Cloud.RemoveClouds", "cloud-plain").await, json!({}));
    }
    let gone = controller.about("Cloud.Credential", CREDENTIAL).await;
    assert_eq!(gone["error"]["code"], "not found");
    assert_eq!(revoke(&mut controller, false).await, json!({}));
}
