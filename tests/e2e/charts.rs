//! Helm charts, with real Helm on a real API server. It has no nodes, so the tests write each
//! object's status. `scenarios::pods` has a chart whose pods run.

mod crashes;
mod hooks;
mod interfaces;
mod life_cycle;
mod neighbours;
mod removal;
mod sources;
mod untrusted;
mod waiting;

use std::ops::Deref;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::kube::{ControlPlane, Kube};
use crate::support::{Events, Server, eventually, has_program, merged, zip_of};

const TIME: &str = "2026-01-01T00:00:00Z";

/// A server with a cluster and no controller, and a namespace. Its instance is named `web`.
struct Yard {
    server: Server,
    kube: Kube,
    namespace: String,
}

impl Deref for Yard {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl Yard {
    async fn new() -> Option<Self> {
        Self::with_flags(&[]).await
    }

    async fn with_flags(flags: &[&str]) -> Option<Self> {
        has_program("helm").then_some(())?;
        let kube = ControlPlane::shared().await?.admin().await;
        let own = ["--kubeconfig", kube.kubeconfig.to_str().unwrap()];
        let server = Server::start_logging("charmline=debug", &[&own, flags].concat()).await;
        Some(Self { server, namespace: kube.namespace().await, kube })
    }

    fn request(&self, source: Value, more: Value) -> Value {
        merged(json!({"name": "web", "namespace": self.namespace, "source": source}), more)
    }

    async fn install(&self, objects: &[Value], more: Value) -> Events {
        self.start("Install", self.request(chart("1.0.0", objects), more)).await
    }

    async fn upgrade(&self, objects: &[Value], more: Value) -> Events {
        self.start(
            "Upgrade",
            merged(json!({"name": "web", "source": chart("2.0.0", objects)}), more),
        )
        .await
    }

    async fn status(&self) -> Value {
        self.call("GetInstanceStatus", json!({"name": "web"})).await
    }

    /// Each revision's kind and state, as the service tells them.
    async fn revisions(&self) -> Vec<String> {
        let listed = self.call("ListRevisions", json!({"name": "web"})).await;
        let word = |it: &Value| it.as_str().unwrap().rsplit('_').next().unwrap().to_lowercase();
        items(&listed["revisions"])
            .map(|it| format!("{} {}", word(&it["kind"]), word(&it["state"])))
            .collect()
    }

    /// Each revision's status, as Helm tells it.
    async fn helm_history(&self) -> Vec<String> {
        let history: Value = self.helm(&["history", "web", "-o", "json"]).await.parse().unwrap();
        texts(&history, "status")
    }

    fn helm_command(&self, arguments: &[&str]) -> Command {
        let mut helm = Command::new("helm");
        helm.args(arguments).args(["-n", &self.namespace]).env("KUBECONFIG", &self.kube.kubeconfig);
        helm.env("HOME", self.state_dir().with_file_name("home")).kill_on_drop(true);
        helm
    }

    async fn helm(&self, arguments: &[&str]) -> String {
        let output = self.helm_command(arguments).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The path of `PLURAL` or of `PLURAL/NAME`.
    fn path(&self, object: &str) -> String {
        let group = match object.split('/').next().unwrap() {
            "jobs" => "apis/batch",
            "deployments" | "statefulsets" => "apis/apps",
            _ => "api",
        };
        format!("/{group}/v1/namespaces/{}/{object}", self.namespace)
    }

    async fn find(&self, object: &str) -> Option<Value> {
        self.kube
            .request("GET", &self.path(object), &Value::Null)
            .await
            .ok()
            .map(|it| it.parse().unwrap())
    }

    async fn awaited(&self, object: &str) -> Value {
        eventually(object, async || self.find(object).await.is_some()).await;
        self.find(object).await.unwrap()
    }

    /// The names of a kind's objects, but for Kubernetes' own and those that are being deleted.
    async fn names(&self, plural: &str) -> Vec<String> {
        let all = self.kube.get(&self.path(plural)).await;
        let living =
            items(&all["items"]).filter(|it| it["metadata"]["deletionTimestamp"].is_null());
        let names = living.map(|it| it["metadata"]["name"].as_str().unwrap().to_owned());
        names.filter(|name| name != "kube-root-ca.crt").collect()
    }

    async fn end_job(&self, name: &str, succeeds: bool) {
        let job = format!("jobs/{name}");
        self.awaited(&job).await;
        let types =
            if succeeds { ["SuccessCriteriaMet", "Complete"] } else { ["FailureTarget", "Failed"] };
        let reason = if succeeds { "CompletionsReached" } else { "BackoffLimitExceeded" };
        let conditions =
            types.map(|kind| json!({"type": kind, "status": "True", "reason": reason}));
        let status = json!({"startTime": TIME, "completionTime": succeeds.then_some(TIME), "conditions": conditions});
        self.kube.set_status(&self.path(&job), status).await;
    }

    /// Says that a Deployment's present spec has been rolled out.
    async fn roll_out(&self, name: &str) {
        let object = format!("deployments/{name}");
        let deployment = self.awaited(&object).await;
        let count = &deployment["spec"]["replicas"];
        let status = json!({
            "observedGeneration": deployment["metadata"]["generation"], "replicas": count,
            "updatedReplicas": count, "readyReplicas": count, "availableReplicas": count,
            "conditions": [{"type": "Available", "status": "True"}],
        });
        self.kube.set_status(&self.path(&object), status).await;
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn texts(list: &Value, field: &str) -> Vec<String> {
    items(list).map(|item| item[field].as_str().unwrap().to_owned()).collect()
}

/// The files of a chart with a template for each object. A string is a template's text.
fn files(version: &str, objects: &[Value]) -> Vec<(String, String)> {
    let text = |object: &Value| {
        object.as_str().map_or_else(|| serde_yaml::to_string(object).unwrap(), str::to_owned)
    };
    let templates =
        objects.iter().enumerate().map(|(n, it)| (format!("templates/{n}.yaml"), text(it)));
    let metadata = format!("apiVersion: v2\nname: app\nversion: {version}\nappVersion: '7'\n");
    let own =
        [("Chart.yaml", metadata), ("values.yaml", format!("# Defaults.\nedition: v{version}\n"))];
    own.map(|(path, text)| (path.to_owned(), text)).into_iter().chain(templates).collect()
}

fn chart(version: &str, objects: &[Value]) -> Value {
    json!({"archive": zip_of(&files(version, objects))})
}

fn chart_with(objects: &[Value], more: &[(&str, &str)]) -> Value {
    let more = more.iter().map(|(path, text)| (path.to_string(), text.to_string()));
    json!({"archive": zip_of(&Vec::from_iter(files("1.0.0", objects).into_iter().chain(more)))})
}

fn folder(version: &str, objects: &[Value]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("templates")).unwrap();
    for (path, text) in files(version, objects) {
        std::fs::write(folder.path().join(path), text).unwrap();
    }
    folder
}

fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    merged(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), rest)
}

fn config_map(name: &str, text: &str) -> Value {
    object("v1", "ConfigMap", name, json!({"data": {"text": text}}))
}

/// A ConfigMap named `values`, which has all the values as JSON.
fn echo() -> Value {
    json!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: values}\ndata:\n  json: {{ toJson .Values | b64enc }}\n"
    )
}

async fn echoed(yard: &Yard) -> Value {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let encoded = yard.awaited("configmaps/values").await["data"]["json"].take();
    serde_json::from_slice(&BASE64_STANDARD.decode(encoded.as_str().unwrap()).unwrap()).unwrap()
}

fn pod_template(restart: &str) -> Value {
    let spec = json!({"restartPolicy": restart, "containers": [{"name": "main", "image": "rig.invalid/app"}]});
    json!({"metadata": {"labels": {"app": "web"}}, "spec": spec})
}

fn deployment(name: &str) -> Value {
    let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": "web"}}, "template": pod_template("Always")});
    object("apps/v1", "Deployment", name, json!({"spec": spec}))
}

fn job(name: &str) -> Value {
    object("batch/v1", "Job", name, json!({"spec": {"template": pod_template("Never")}}))
}

fn claim(name: &str) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
}

fn annotated(object: Value, key: &str, text: &str) -> Value {
    merged(object, json!({"metadata": {"annotations": {key: text}}}))
}

fn hook(name: &str, events: &str) -> Value {
    annotated(job(name), "helm.sh/hook", events)
}

/// The definition of a kind `Thing`, whose status its maker may write.
fn definition(group: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group, "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("things.{group}"),
        json!({"spec": spec}),
    )
}
