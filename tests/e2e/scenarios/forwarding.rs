//! A port-forward through a real kubelet. A pod that relays to the rig's controller stands for a
//! controller that runs in the cluster.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Stage;
use super::pods::kubectl;
use crate::support::{Server, live_kubeconfig, probe_bundle};

const PORT: &str = "17070";

live_scenarios!(with_relay: a_controller_is_reached_through_a_kubelet);

async fn with_relay(scenario: impl AsyncFnOnce(&Stage, &str)) {
    if live_kubeconfig().is_none() {
        return;
    }
    let stage = Stage::live().await;
    let namespace = stage.unique("relay");
    let mut controllers = read_controllers(&stage);
    let endpoint =
        current(&mut controllers)["api-endpoints"][0].as_str().unwrap().replace(':', " ");
    for command in [
        format!("create namespace {namespace}"),
        "create serviceaccount proxy".to_owned(),
        format!(
            "create rolebinding proxy --clusterrole=cluster-admin --serviceaccount={namespace}:proxy"
        ),
        format!(
            "create deployment relay --image=rig.invalid/workload:1 -- nc -ll -p {PORT} -e nc {endpoint}"
        ),
        format!("expose deployment relay --port={PORT}"),
        "rollout status deployment/relay --timeout=300s".to_owned(),
    ] {
        let words: Vec<_> = ["-n", &namespace].into_iter().chain(command.split(' ')).collect();
        kubectl(&words).await;
    }
    stage.perform(async |stage| scenario(stage, &namespace).await).await;
    kubectl(&["delete", "namespace", &namespace, "--wait=false"]).await;
}

async fn a_controller_is_reached_through_a_kubelet(stage: &Stage, namespace: &str) {
    let (server, _store) = server_behind(stage, namespace, PORT).await;
    let name = stage.model_name("forwarded");
    let source = probe_bundle("applications: {db: {charm: ./probe, num_units: 1}}");
    server
        .succeed("Install", json!({"name": name, "source": source, "wait": {"settle": "0s"}}))
        .await;

    let (server, _store) = server_behind(stage, namespace, "1").await;
    server.refusal("CheckController", json!({})).await.mentions(&["error forwarding port 1"]);
}

/// A server whose only way to the controller is a port of the relay.
async fn server_behind(stage: &Stage, namespace: &str, port: &str) -> (Server, TempDir) {
    let kubeconfig = kubectl(&["config", "view", "--flatten", "--minify", "-o", "json"]).await;
    let cluster = &serde_json::from_str::<Value>(&kubeconfig).unwrap()["clusters"][0]["cluster"];
    let authority = BASE64_STANDARD.decode(cluster["certificate-authority-data"].as_str().unwrap());
    let mut controllers = read_controllers(stage);
    current(&mut controllers)["api-endpoints"] = json!(["127.0.0.1:1"]);
    current(&mut controllers)["proxy-config"] = json!({"type": "kubernetes-port-forward", "config": {
        "api-host": cluster["server"],
        "ca-cert": String::from_utf8(authority.unwrap()).unwrap(),
        "namespace": namespace,
        "service": "relay",
        "remote-port": port,
        "service-account-token": kubectl(&["-n", namespace, "create", "token", "proxy"]).await.trim(),
    }});

    let store = TempDir::new().unwrap();
    fs::write(store.path().join("controllers.yaml"), controllers.to_string()).unwrap();
    fs::copy(stage.juju_data.join("accounts.yaml"), store.path().join("accounts.yaml")).unwrap();
    (Server::start(&["--juju-data", store.path().to_str().unwrap()]).await, store)
}

fn read_controllers(stage: &Stage) -> Value {
    serde_yaml::from_slice(&fs::read(stage.juju_data.join("controllers.yaml")).unwrap()).unwrap()
}

fn current(controllers: &mut Value) -> &mut Value {
    let name = controllers["current-controller"].as_str().unwrap().to_owned();
    &mut controllers["controllers"][name]
}
