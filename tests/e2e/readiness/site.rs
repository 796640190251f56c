//! A server whose default cluster is a control plane, and a namespace there for one test.

use std::ops::Deref;

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::sync::OnceCell;

use crate::support::kube::{ControlPlane, Kube};
use crate::support::{Events, Server, eventually, merged, reference_data};

const FLUX: &str = "kustomize.toolkit.fluxcd.io";
/// Each cloud, the kind of its clusters, and their API group before `upbound.io`.
pub const CLOUDS: [(&str, &str, &str); 3] = [
    ("aws", "Cluster", "eks.aws"),
    ("azure", "KubernetesCluster", "containerservice.azure"),
    ("gcp", "Cluster", "container.gcp"),
];

pub struct Site {
    pub server: Server,
    pub kube: Kube,
    pub namespace: String,
    _kubeconfig: NamedTempFile,
}

impl Site {
    /// On the shared control plane, with Flux's and Crossplane's kinds.
    pub async fn new() -> Option<Self> {
        static DEFINED: OnceCell<()> = OnceCell::const_new();
        let site = Self::on(ControlPlane::shared().await?).await;
        DEFINED.get_or_init(|| site.define_flux_and_crossplane()).await;
        Some(site)
    }

    pub async fn on(plane: &ControlPlane) -> Self {
        let kube = plane.admin().await;
        let namespace = kube.namespace().await;
        let (server, file) = serve(&kube.kubeconfig_json(), &[]).await;
        Self { server, kube, namespace, _kubeconfig: file }
    }

    /// Replaces the server with one that has this kubeconfig and these flags.
    pub async fn serve_with(&mut self, kubeconfig: &Value, flags: &[&str]) {
        (self.server, self._kubeconfig) = serve(kubeconfig, flags).await;
    }

    /// The real definitions, or without the reference data, bare ones of the same names.
    async fn define_flux_and_crossplane(&self) {
        let Some(data) = reference_data() else {
            self.define(FLUX, "v1", "Kustomization", true).await;
            for (_, kind, group) in CLOUDS {
                self.define(&format!("{group}.upbound.io"), "v1beta2", kind, false).await;
                self.define(&format!("{group}.m.upbound.io"), "v1beta1", kind, true).await;
            }
            return;
        };
        let crds = data.join("kube/crds");
        let apply = ["apply", "--server-side", "-f", crds.to_str().unwrap()];
        for arguments in
            [&apply[..], &["wait", "--for=condition=Established", "--timeout=90s", "-f", apply[3]]]
        {
            let cache = tempfile::tempdir().unwrap();
            let mut kubectl = tokio::process::Command::new("kubectl");
            kubectl
                .args(arguments)
                .arg("--cache-dir")
                .arg(cache.path())
                .env("KUBECONFIG", &self.kube.kubeconfig);
            let output = kubectl.output().await.unwrap();
            assert!(output.status.success(), "{output:?}");
        }
    }

    /// An API group that no other test has.
    pub fn group(&self) -> String {
        format!("{}.example.com", self.namespace)
    }

    /// Defines a kind that takes any content, and gives the path of its collection.
    pub async fn define(&self, group: &str, version: &str, kind: &str, namespaced: bool) -> String {
        let plural = format!("{}s", kind.to_lowercase());
        let anything = json!({
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        });
        // A group under k8s.io is refused without this.
        let approval = json!({"api-approved.kubernetes.io": "unapproved, for a test"});
        let definition = json!({"metadata": {"annotations": approval}, "spec": {
            "group": group,
            "scope": if namespaced { "Namespaced" } else { "Cluster" },
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": version, "served": true, "storage": true, "schema": anything,
                "subresources": {"status": {}},
            }],
        }});
        let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        self.kube.create(definitions, &format!("{plural}.{group}"), definition).await;
        let collection = self.collection(&format!("{group}/{version}"), kind, namespaced);
        eventually("the kind to be served", async || {
            self.kube.request("GET", &collection, &Value::Null).await.is_ok()
        })
        .await;
        collection
    }

    fn collection(&self, api_version: &str, kind: &str, namespaced: bool) -> String {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let scope =
            if namespaced { format!("namespaces/{}/", self.namespace) } else { String::new() };
        format!("/{root}/{api_version}/{scope}{}s", kind.to_lowercase())
    }

    /// Makes an object in the test's namespace, and gives its path.
    pub async fn make(&self, api_version: &str, kind: &str, name: &str, content: Value) -> String {
        let object = merged(json!({"apiVersion": api_version, "kind": kind}), content);
        self.kube.create(&self.collection(api_version, kind, true), name, object).await
    }

    pub async fn kustomization(&self, name: &str) -> String {
        let spec = json!({
            "interval": "1m", "prune": true,
            "sourceRef": {"kind": "GitRepository", "name": "fleet"},
        });
        self.make(&format!("{FLUX}/v1"), "Kustomization", name, json!({"spec": spec})).await
    }

    pub async fn crossplane_cluster(&self, kind: &str, api_version: &str, name: &str) -> String {
        let spec = json!({
            "managementPolicies": ["Observe"],
            "forProvider": {"region": "here", "location": "here"},
        });
        let collection = self.collection(api_version, kind, api_version.contains(".m."));
        self.kube
            .create(
                &collection,
                name,
                json!({"apiVersion": api_version, "kind": kind, "spec": spec}),
            )
            .await
    }

    /// Reports on an object's `generation`. Each condition is written `Type=Status Reason message`.
    pub async fn report(&self, path: &str, generation: u32, conditions: &[&str]) {
        let condition = |text: &&str| {
            let [head, reason, message] = text.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!("{text}")
            };
            let (kind, status) = head.split_once('=').unwrap();
            json!({
                "type": kind, "status": status, "reason": reason, "message": message,
                "observedGeneration": generation, "lastTransitionTime": "2026-01-01T00:00:00Z",
            })
        };
        let conditions: Value = conditions.iter().map(condition).collect();
        self.kube
            .set_status(path, json!({"observedGeneration": generation, "conditions": conditions}))
            .await;
    }

    pub async fn make_ready(&self, path: &str) {
        self.report(path, 1, &["Ready=True Succeeded applied"]).await;
    }

    pub fn target(&self, resource: &str, changes: Value) -> Value {
        json!({
            "kubernetes": merged(json!({"resource": resource, "namespace": self.namespace}), changes),
        })
    }

    pub async fn wait(&self, resource: &str, changes: Value) -> Events {
        self.start("Wait", json!({"targets": [self.target(resource, changes)]})).await
    }

    pub async fn check(&self, resource: &str, changes: Value) -> Value {
        self.call("Check", json!({"targets": [self.target(resource, changes)]})).await
    }
}

async fn serve(kubeconfig: &Value, flags: &[&str]) -> (Server, NamedTempFile) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    (Server::start(&[&["--kubeconfig", file.path().to_str().unwrap()], flags].concat()).await, file)
}

impl Deref for Site {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}
