//! Registering controllers, reaching them, and keeping them apart.

mod isolation;
mod reaching;
mod registering;

use std::path::Path;

use serde_json::{Value, json};

use crate::support::sandbox::Sandbox;
use crate::support::{Events, Server, merged, probe_bundle};

/// A RegisterController request for a client store's current controller.
pub fn registration(juju_data: &Path, name: &str) -> Value {
    let read = |file| {
        serde_yaml::from_slice::<Value>(&std::fs::read(juju_data.join(file)).unwrap()).unwrap()
    };
    let (controllers, accounts) = (read("controllers.yaml"), read("accounts.yaml"));
    let current = controllers["current-controller"].as_str().unwrap();
    let (controller, account) =
        (&controllers["controllers"][current], &accounts["controllers"][current]);
    json!({
        "name": name,
        "endpoints": controller["api-endpoints"],
        "ca_certificate": controller["ca-cert"],
        "user_password": {"user": account["user"], "password": account["password"]},
    })
}

async fn register(server: &Server, sandbox: &Sandbox, name: &str) {
    server.succeed("RegisterController", registration(sandbox.juju_data(), name)).await;
}

async fn controller(server: &Server, name: &str) -> Value {
    server.call("GetController", json!({"name": name})).await["controller"].take()
}

async fn health(server: &Server, name: &str) -> Value {
    let reply =
        server.try_call("grpc.health.v1.Health.Check", vec![json!({"service": name})]).await;
    reply.map_or(Value::Null, |mut reply| reply["status"].take())
}

/// Starts the install of `shop`, whose `db` is the probe charm.
async fn install(server: &Server, changes: Value) -> Events {
    let source = probe_bundle("applications: {db: {charm: ./probe, num_units: 1}}");
    let request = json!({"name": "shop", "source": source, "wait": {"settle": "0s"}});
    server.start("Install", merged(request, changes)).await
}
