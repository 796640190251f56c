//! A real Kubernetes control plane with no nodes, from `scripts/kube-rig`. Tests write status
//! themselves, as controllers would.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{eventually, has_program, merged};

const RIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/kube-rig");

/// Stops the rig once its input closes, which happens however the tests end.
const KEEPER: &str = r#"trap '' INT; "$0" up "$1" && read -r _; "$0" down "$1"; rm -rf "$1""#;

pub struct ControlPlane {
    folder: PathBuf,
    keeper: Child,
}

/// The administrator's client.
pub struct Kube {
    pub kubeconfig: PathBuf,
    pub client: kube::Client,
}

impl ControlPlane {
    /// The one that tests share. They keep to their own namespaces and names in it.
    pub async fn shared() -> Option<&'static Self> {
        static SHARED: LazyLock<ControlPlane> = LazyLock::new(ControlPlane::launch);
        Self::installed().then_some(())?;
        Some(tokio::task::spawn_blocking(|| &*SHARED).await.unwrap())
    }

    /// One of its own, for a test that restarts it or changes what all would see. It is costly.
    pub async fn private() -> Option<Self> {
        Self::installed().then_some(())?;
        Some(tokio::task::spawn_blocking(Self::launch).await.unwrap())
    }

    fn installed() -> bool {
        ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"]
            .into_iter()
            .all(has_program)
    }

    fn launch() -> Self {
        let folder = TempDir::new().unwrap().keep();
        let mut keeper = Command::new("bash");
        keeper.args(["-c", KEEPER, RIG]).arg(&folder).env("KUBE_RIG_TIMEOUT", "180");
        let mut keeper = keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let announced = BufReader::new(keeper.stdout.take().unwrap()).lines().next();
        let plane = Self { folder, keeper };
        assert!(announced.is_some(), "the control plane did not start");
        plane
    }

    /// Kills the API server, and starts it again after `downtime` seconds.
    pub async fn restart_api_server(&self, downtime: u32) {
        let mut restart = tokio::process::Command::new(RIG);
        restart.arg("restart-apiserver").arg(&self.folder).env("KUBE_RIG_SIGNAL", "KILL");
        restart.env("KUBE_RIG_DOWNTIME", downtime.to_string()).env("KUBE_RIG_TIMEOUT", "180");
        assert!(restart.status().await.unwrap().success());
    }

    /// A client belongs to one test's runtime, so each test makes its own.
    pub async fn admin(&self) -> Kube {
        let kubeconfig = self.folder.join("kubeconfig");
        let file = Kubeconfig::read_from(&kubeconfig).unwrap();
        let config =
            kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
        Kube { kubeconfig, client: config.unwrap().try_into().unwrap() }
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        drop(self.keeper.stdin.take());
        self.keeper.wait().unwrap();
    }
}

impl Kube {
    pub async fn request(&self, method: &str, path: &str, body: &Value) -> kube::Result<String> {
        let kind =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", kind);
        self.client.request_text(request.body(body).unwrap()).await
    }

    async fn json(&self, method: &str, path: &str, body: Value) -> Value {
        serde_json::from_str(&self.request(method, path, &body).await.expect(path)).unwrap()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.json("GET", path, Value::Null).await
    }

    /// Gives the new object's path.
    pub async fn create(&self, collection: &str, name: &str, object: Value) -> String {
        self.json("POST", collection, merged(json!({"metadata": {"name": name}}), object)).await;
        format!("{collection}/{name}")
    }

    pub async fn patch(&self, path: &str, changes: Value) {
        self.json("PATCH", path, changes).await;
    }

    pub async fn set_status(&self, path: &str, status: Value) {
        self.patch(&format!("{path}/status"), json!({"status": status})).await;
    }

    pub async fn delete(&self, path: &str) {
        self.json("DELETE", path, Value::Null).await;
    }

    /// Makes a namespace that no other test uses.
    pub async fn namespace(&self) -> String {
        let name = format!("test-{}", uuid::Uuid::new_v4().simple());
        self.create("/api/v1/namespaces", &name, json!({})).await;
        let account = format!("/api/v1/namespaces/{name}/serviceaccounts/default");
        eventually("the namespace's account", async || {
            self.request("GET", &account, &Value::Null).await.is_ok()
        })
        .await;
        name
    }

    /// The administrator's kubeconfig as JSON, which is YAML too.
    pub fn kubeconfig_json(&self) -> Value {
        serde_yaml::from_slice(&std::fs::read(&self.kubeconfig).unwrap()).unwrap()
    }
}
