//! Bootstrapping and destroying controllers, with a scripted `juju` and a real API server.

/// A [`Ground`], or the end of the test if it lacks a tool.
macro_rules! ground {
    () => {
        match crate::bootstrap::Ground::new().await {
            Some(ground) => ground,
            None => return,
        }
    };
}

mod destroying;
mod failing;
mod forwarding;
mod kubelet;
mod making;

use std::fs;
use std::ops::Deref;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::kube::{ControlPlane, Kube};
use crate::support::{Events, Server, eventually, merged, probe_bundle, python_has};

const SCRIPTED_JUJU: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/bootstrap/scripted_juju.py");
const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";

/// A server with no controller, and a cluster that is there for readiness alone.
struct Ground {
    server: Server,
    kube: Kube,
    /// That of the cluster, of its storage class and of the controller to be.
    name: String,
    folder: TempDir,
}

impl Ground {
    async fn new() -> Option<Self> {
        python_has("yaml, websockets.asyncio.client").then_some(())?;
        let kube = ControlPlane::shared().await?.admin().await;
        let (name, folder) =
            (format!("g{}", uuid::Uuid::new_v4().simple()), TempDir::new().unwrap());
        let juju = folder.path().join("juju");
        std::os::unix::fs::symlink(SCRIPTED_JUJU, &juju).unwrap();
        let flags = ["--juju-cli", juju.to_str().unwrap()];
        let environment = [("RUST_LOG", "charmline=debug"), ("JUJU_MODEL", "the operator's")];
        let ground =
            Self { server: Server::start_with(&environment, &flags).await, kube, name, folder };
        ground.script(json!({}));
        let classes = "/apis/storage.k8s.io/v1/storageclasses";
        ground.kube.create(classes, &ground.name, json!({"provisioner": "none"})).await;
        ground.add_cluster(&ground.name, json!({"readiness_only": true})).await;
        Some(ground)
    }

    async fn add_cluster(&self, name: &str, changes: Value) {
        let request = json!({"name": name, "kubeconfig": self.kube.kubeconfig_json().to_string()});
        self.succeed("AddCluster", merged(request, changes)).await;
    }

    /// Tells the scripted `juju` how to behave from now on.
    fn script(&self, script: Value) {
        let script = merged(json!({"charmline": env!("CARGO_BIN_EXE_charmline")}), script);
        fs::write(self.folder.path().join("script.json"), script.to_string()).unwrap();
    }

    /// Each run of `juju` so far, but for `juju version`.
    fn runs(&self) -> Vec<Value> {
        let calls = fs::read_to_string(self.folder.path().join("calls.jsonl")).unwrap_or_default();
        calls.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn named(&self, changes: Value) -> Value {
        merged(json!({"name": self.name}), changes)
    }

    fn request(&self, changes: Value) -> Value {
        merged(self.named(json!({"cluster": self.name, "storage_class": self.name})), changes)
    }

    async fn bootstrap(&self, changes: Value) -> Events {
        self.start("BootstrapController", self.request(changes)).await
    }

    async fn with_controller(self) -> Self {
        self.bootstrap(json!({})).await.end().await.success();
        self
    }

    /// Installs the instance `shop` wherever the service puts it unasked.
    async fn install_shop(&self) -> Value {
        let source = probe_bundle("applications: {db: {charm: ./probe, num_units: 1}}");
        let request = json!({"name": "shop", "source": source, "wait": {"settle": "0s"}});
        self.succeed("Install", request).await["install"]["instance"].take()
    }

    /// The controller's namespace, unless it is gone or going.
    async fn namespace(&self) -> Option<Value> {
        let path = format!("/api/v1/namespaces/controller-{}", self.name);
        let text = self.kube.request("GET", &path, &Value::Null).await.ok()?;
        let namespace: Value = serde_json::from_str(&text).unwrap();
        namespace["metadata"]["deletionTimestamp"].is_null().then_some(namespace)
    }

    /// How many bindings there are for Juju's account and for the controller.
    async fn bindings(&self) -> usize {
        let all = self.kube.get(BINDINGS).await;
        let all = all["items"].as_array().unwrap().iter();
        all.filter(|binding| binding["metadata"].to_string().contains(&self.name)).count()
    }

    fn workspaces(&self) -> usize {
        fs::read_dir(self.state_dir().join("juju-cli")).map_or(0, Iterator::count)
    }

    async fn assert_no_trace(&self) {
        assert_eq!(
            (self.namespace().await, self.bindings().await, self.workspaces()),
            (None, 0, 0)
        );
        assert_eq!(self.call("ListControllers", json!({})).await["controllers"], json!([]));
        let clusters = self.call("ListClusters", json!({})).await;
        assert!(clusters["clusters"].as_array().unwrap().iter().all(|it| it["cloud"].is_null()));
    }
}

/// Waits for the scripted `juju` to hang, and gives its process id and its child's.
async fn hanging(events: &mut Events) -> Vec<String> {
    let event = events.until("hanging as").await;
    event["log"]["text"].as_str().unwrap().split(' ').skip(2).map(str::to_owned).collect()
}

async fn assert_ended(processes: &[String]) {
    assert_eq!(processes.len(), 2);
    // A zombie has no command line.
    let runs = |id| fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|line| !line.is_empty());
    eventually("`juju` and its child to end", async || !processes.iter().any(runs)).await;
}

impl Deref for Ground {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl Drop for Ground {
    fn drop(&mut self) {
        if let Ok(id) = fs::read_to_string(self.folder.path().join("sandbox.pid")) {
            kill_process(Pid::from_raw(id.parse().unwrap()).unwrap(), Signal::TERM).ok();
        }
    }
}
