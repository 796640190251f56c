//! The sandbox as one of several nodes, as either end of a migration, and as JAAS.

use serde_json::json;

use super::raw::{Target, start, text};
use crate::support::sandbox::Sandbox;

#[tokio::test]
async fn another_endpoint_is_advertised_and_outlives_the_first() {
    let (sandbox, mut first, _) = start("3.6").await;
    let address = text(&sandbox.control(json!({"command": "add-endpoint"})).await["address"]);
    let mut second =
        Target { address: address.clone(), ..first.target.clone() }.log_in("/api").await;
    let node = &second.login["servers"][1][0];
    assert_eq!(format!("{}:{}", text(&node["value"]), node["port"]), address);
    assert_eq!(node["scope"], "local-cloud");

    sandbox.control(json!({"command": "close-endpoint", "address": first.target.address})).await;
    assert_eq!(first.receive().await, None);
    assert!(first.target.dial("juju-apiserver").await.is_err());
    assert!(second.ok("Cloud.Clouds", json!({})).await["clouds"].is_object());
}

#[tokio::test]
async fn a_redirected_model_is_found_on_the_sandbox_that_adopted_it() {
    let ((source, _, model), other) = (start("3.6").await, Sandbox::start("4.0").await);
    let (uuid, password) = (model.model_uuid(), model.target.password.clone());
    let target = Target { password: password.clone(), ..Target::of(other.juju_data()) };
    let adopt =
        json!({"command": "adopt-model", "name": "test", "uuid": uuid, "password": password});
    other.control(adopt).await;
    let (servers, authority) = ([&target.address], &target.authority);
    let redirect =
        json!({"command": "redirect", "model": uuid, "servers": servers, "ca-cert": authority});
    source.control(redirect).await;

    let path = format!("/model/{uuid}/api");
    let login = json!({"auth-tag": "user-admin", "credentials": password});
    let refusal = model.target.open(&path).await.call("Admin.Login", login).await;
    assert_eq!(refusal["error-code"], "redirection required");
    assert_eq!(refusal["error-info"]["ca-cert"], *authority);
    assert_eq!(target.log_in(&path).await.model_uuid(), uuid);
}

#[tokio::test]
async fn as_jaas_it_takes_client_credentials_and_no_password() {
    let (sandbox, controller, _) = start("3.6").await;
    sandbox.control(json!({"command": "jaas", "client-id": "robot", "client-secret": "s3"})).await;
    let mut socket = controller.target.open("/api").await;
    let login = json!({"auth-tag": "user-admin", "credentials": controller.target.password});
    assert_eq!(socket.call("Admin.Login", login).await["error-code"], "not supported");
    for (secret, is_admitted) in [("wrong", false), ("s3", true)] {
        let params = json!({"client-id": "robot", "client-secret": secret});
        socket
            .send("Admin.LoginWithClientCredentials", json!({"version": 4, "params": params}))
            .await;
        assert_eq!(socket.receive().await.unwrap()["response"]["facades"].is_array(), is_admitted);
    }
}
