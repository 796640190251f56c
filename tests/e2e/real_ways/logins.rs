//! Cookies, users who are no admin, and SSH keys.

use serde_json::json;
use tonic::Code;

use super::{ONE_UNIT, of_shop};
use crate::controllers::registration;
use crate::support::sandbox::Sandbox;
use crate::support::streams::until;
use crate::support::{Server, merged, witness};

on_each_series!(
    a_user_who_is_no_admin_installs_by_cookie,
    a_registration_names_the_keys_of_new_models
);

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGV4YW1wbGUta2V5LWZvci10aGUtdGVzdHMtb25seSEh ops";

async fn a_user_who_is_no_admin_installs_by_cookie(series: &str) {
    let sandbox = Sandbox::start(series).await;
    let cloud = registration(sandbox.juju_data(), "lab");
    let server = Server::start(&[]).await;
    server.succeed("RegisterController", cloud.clone()).await;
    let own = server.call("GetController", json!({})).await["controller"]["cloud"].take();
    sandbox
        .control(
            json!({"command": "add-user", "name": "bob", "password": "secret", "clouds": [own]}),
        )
        .await;
    let as_bob = json!({"name": "bobs", "user_password": {"user": "bob", "password": "secret"}});
    server.succeed("RegisterController", merged(cloud, as_bob)).await;

    let log_in =
        async || sandbox.control(json!({"command": "log-in", "user": "bob", "cookie": true})).await;
    log_in().await;
    let server = Server::start(&["--juju-data", sandbox.juju_data().to_str().unwrap()]).await;
    server.succeed("Install", of_shop(witness::bundle(ONE_UNIT, "1", ""))).await;
    let log = server.open("StreamModelLog", vec![json!({"model": "shop"})]).await;
    until(&mut log.unwrap().into_inner(), "db/0").await;

    sandbox.control(json!({"command": "expire-cookies"})).await;
    sandbox.control(json!({"command": "drop-sockets"})).await;
    let refusal = server.refusal("ListModels", json!({})).await;
    refusal.is(Code::FailedPrecondition, "CONTROLLER_LOGIN_FAILED").mentions(&["juju login"]);
    log_in().await;
    server.call("ListModels", json!({})).await;
}

async fn a_registration_names_the_keys_of_new_models(series: &str) {
    let (sandbox, server) = (Sandbox::start(series).await, Server::start(&[]).await);
    let with_key =
        |key| merged(registration(sandbox.juju_data(), "lab"), json!({"ssh_keys": [key]}));
    let refusal =
        server.refusal("RegisterController", with_key("-----BEGIN OPENSSH PRIVATE KEY-----")).await;
    refusal.is(Code::InvalidArgument, "INVALID_FIELD").mentions(&["number 1", "public key"]);

    server.succeed("RegisterController", with_key(KEY)).await;
    // The second finds the model, and its key, there already.
    let create = || server.succeed("CreateModel", json!({"model": "lab"}));
    tokio::join!(create(), create());
    let method = if series == "4.0" { "KeyManager.AddKeys" } else { "ModelManager.CreateModel" };
    assert!(sandbox.calls(method)[0]["request"].to_string().contains(KEY));
}
