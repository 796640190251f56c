//! The Kubernetes adaptor, on a real API server.

mod drift;
mod life_cycle;
mod refusals;
mod translation;

use std::fs;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{request, server_with};
use crate::support::kube::{ControlPlane, Kube};
use crate::support::{Refusal, Server, merged};

/// A server whose cluster's default namespace is this test's alone.
struct Site {
    server: Server,
    kube: Kube,
    namespace: String,
    _files: [NamedTempFile; 2],
}

impl Site {
    /// `settings` is given the namespace's name, from which a test can make others.
    async fn new(settings: impl FnOnce(&str) -> Value) -> Option<Self> {
        let kube = ControlPlane::shared().await?.admin().await;
        let namespace = kube.namespace().await;
        let (mut kubeconfig, file) = (kube.kubeconfig_json(), NamedTempFile::new().unwrap());
        for context in kubeconfig["contexts"].as_array_mut().unwrap() {
            context["context"]["namespace"] = json!(namespace);
        }
        fs::write(&file, kubeconfig.to_string()).unwrap();
        let topologies = json!({"adaptors": {"kubernetes": settings(&namespace)}});
        let flags = ["--kubeconfig", file.path().to_str().unwrap()];
        let (server, config) = server_with(topologies, &flags).await;
        Some(Self { server, kube, namespace, _files: [file, config] })
    }

    /// Takes a path from the namespace, such as `services/web`.
    fn path(&self, object: &str) -> String {
        let root = if object.starts_with("deployments") { "apis/apps" } else { "api" };
        format!("/{root}/v1/namespaces/{}/{object}", self.namespace)
    }

    async fn has(&self, path: &str) -> bool {
        match self.kube.request("GET", path, &Value::Null).await {
            Err(kube::Error::Api(status)) if status.code == 404 => false,
            answer => answer.map(|_| true).expect(path),
        }
    }

    /// Deploys or updates, and does not wait.
    async fn apply(&self, rpc: &str, name: &str, nodes: Value) {
        self.server.succeed(rpc, merged(of(name, nodes), json!({"skip_wait": true}))).await;
    }

    async fn refusal(&self, nodes: Value) -> Refusal {
        self.server.refusal("DeployTopology", of("refused", nodes)).await
    }
}

fn of(name: &str, nodes: Value) -> Value {
    request(name, json!({"node_templates": nodes}))
}

/// `family` follows `tosca.nodes.MiCADO.`.
fn node(family: &str, properties: Value, inputs: Value) -> Value {
    json!({
        "type": format!("tosca.nodes.MiCADO.{family}"),
        "properties": properties,
        "interfaces": {"Kubernetes": {"create": {"inputs": inputs}}},
    })
}

fn container(properties: Value, inputs: Value) -> Value {
    node("Container.Application.Docker", merged(json!({"image": "web:1"}), properties), inputs)
}

fn raw(api_version: &str, kind: &str, rest: Value) -> Value {
    node("Kubernetes", json!({}), merged(json!({"apiVersion": api_version, "kind": kind}), rest))
}

fn firewall() -> Value {
    json!({"firewall": {
        "type": "tosca.policies.Security.MiCADO.Network.HttpProxy",
        "properties": {
            "target_ports": [443],
            "encryption": true,
            "encryption_key": "the key",
            "encryption_cert": "the certificate",
        },
    }})
}
