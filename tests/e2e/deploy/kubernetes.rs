//! The manifests, on a real API server.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use tokio::process::Command;
use tonic::Code;

use super::manifest::{MANIFESTS, Manifest, list, under};
use crate::support::kube::{ControlPlane, Kube};
use crate::support::{Server, assert_mentions, eventually, in_time, merged};

const DRY_RUN: &[&str] =
    &["apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors"];

/// A namespace at the `restricted` level of Pod Security.
struct Namespace {
    kube: Kube,
    name: String,
    cache: TempDir,
}

impl Namespace {
    async fn new() -> Option<Self> {
        let kube = ControlPlane::shared().await?.admin().await;
        let name = kube.namespace().await;
        let labels = json!({
            "pod-security.kubernetes.io/enforce": "restricted",
            "pod-security.kubernetes.io/warn": "restricted",
        });
        let path = format!("/api/v1/namespaces/{name}");
        kube.patch(&path, json!({"metadata": {"labels": labels}})).await;
        Some(Self { kube, name, cache: TempDir::new().unwrap() })
    }

    /// What it printed, or its complaint.
    async fn kubectl(&self, arguments: &[&str]) -> Result<String, String> {
        let mut kubectl = Command::new("kubectl");
        kubectl.args(arguments).args(["--namespace", &self.name, "--cache-dir"]);
        kubectl.arg(self.cache.path()).env("KUBECONFIG", &self.kube.kubeconfig);
        let output = in_time("kubectl", kubectl.output()).await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    async fn with_file(&self, arguments: &[&str], file: &Path) -> Result<String, String> {
        self.kubectl(&[arguments, &["--filename", file.to_str().unwrap()]].concat()).await
    }

    async fn dry_run_pod(&self, spec: Value) -> Result<String, String> {
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec});
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, pod.to_string()).unwrap();
        self.with_file(DRY_RUN, file.path()).await
    }

    async fn allows(&self, account: &str, verb: &str, resource: &str) -> bool {
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{}:{account}", self.name),
            "groups": ["system:authenticated", "system:serviceaccounts"],
            "resourceAttributes": {"namespace": self.name, "verb": verb, "resource": resource},
        }});
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        let answer = self.kube.request("POST", path, &review).await.unwrap();
        serde_json::from_str::<Value>(&answer).unwrap()["status"]["allowed"] == true
    }

    /// A server with the manifest's kubeconfig, and its account's token where the pod has it.
    async fn serve_as(&self, manifest: &Manifest, account: &str, root: &Path) -> Server {
        let token = self.kubectl(&["create", "token", account]).await.unwrap();
        let cluster = &self.kube.kubeconfig_json()["clusters"][0]["cluster"];
        let ca = BASE64_STANDARD.decode(cluster["certificate-authority-data"].as_str().unwrap());
        let ca = String::from_utf8(ca.unwrap()).unwrap();
        manifest.mount(root, cluster["server"].as_str().unwrap(), |name| match name {
            "token" => token.trim().to_owned(),
            "ca.crt" => ca.clone(),
            _ => String::new(),
        });
        let kubeconfig = under(root, "/etc/charmline/kubeconfig");
        Server::start(&["--kubeconfig", kubeconfig.to_str().unwrap()]).await
    }
}

#[tokio::test]
async fn the_manifests_pass_a_strict_dry_run_and_their_pods_are_restricted() {
    let Some(namespace) = Namespace::new().await else { return };
    for manifest in MANIFESTS.map(Manifest::read) {
        namespace.with_file(DRY_RUN, &manifest.path).await.unwrap();

        // The level is enforced on pods alone, and a pod is admitted only if its account exists.
        namespace.with_file(&["apply"], &manifest.path).await.unwrap();
        let path = format!("/apis/apps/v1/namespaces/{}/deployments", namespace.name);
        let name = manifest.object("Deployment")["metadata"]["name"].as_str().unwrap();
        let stored = namespace.kube.get(&format!("{path}/{name}")).await;
        let pod = &stored["spec"]["template"]["spec"];
        namespace.dry_run_pod(pod.clone()).await.unwrap();

        for (flaw, complaint) in [
            (json!({"securityContext": {"runAsUser": 0}}), "violates PodSecurity"),
            (json!({"misspelt": true}), "unknown field"),
        ] {
            let refused = namespace.dry_run_pod(merged(pod.clone(), flaw)).await.unwrap_err();
            assert_mentions(&refused, &[complaint]);
        }
    }
}

#[tokio::test]
async fn each_account_can_wait_for_readiness_and_cannot_read_secrets() {
    let Some(namespace) = Namespace::new().await else { return };
    for manifest in MANIFESTS.map(Manifest::read) {
        namespace.with_file(&["apply"], &manifest.path).await.unwrap();
        let account = manifest.pod()["serviceAccountName"].as_str().unwrap();
        eventually("the role", async || namespace.allows(account, "watch", "pods").await).await;
        let root = TempDir::new().unwrap();
        let server = namespace.serve_as(&manifest, account, root.path()).await;
        let targets = |resource: &str| json!({"targets": [{"kubernetes": {"resource": resource, "namespace": namespace.name}}]});

        let name = manifest.object("Deployment")["metadata"]["name"].as_str().unwrap();
        let mut wait = server.start("Wait", targets(&format!("deploy/{name}"))).await;
        wait.until("VERDICT_PROGRESSING").await;
        let count = &manifest.object("Deployment")["spec"]["replicas"];
        let status = json!({
            "observedGeneration": 1, "replicas": count, "updatedReplicas": count,
            "readyReplicas": count, "availableReplicas": count,
        });
        let path = format!("/apis/apps/v1/namespaces/{}/deployments/{name}", namespace.name);
        namespace.kube.set_status(&path, status).await;
        wait.end().await.success();

        let refused = server.refusal("Check", targets(&format!("secret/{account}"))).await;
        refused.is(Code::PermissionDenied, "CLUSTER_FORBIDDEN");
        for verb in ["get", "list", "watch"] {
            assert!(!namespace.allows(account, verb, "secrets").await);
        }
        assert!(!namespace.allows(account, "create", "pods").await);
    }
}

#[test]
fn each_manifest_authenticates_callers_and_outwaits_the_servers_grace() {
    for manifest in MANIFESTS.map(Manifest::read) {
        let config = manifest.object("ConfigMap")["data"]["config.yaml"].as_str().unwrap();
        let config: Value = serde_yaml::from_str(config).unwrap();
        let callers: Vec<_> = list(&config["access"]["callers"]).collect();
        assert!(!callers.is_empty() && callers.iter().all(|it| it["token_file"].is_string()));

        let grace = config["shutdown_grace"].as_str().unwrap().trim_end_matches('s');
        let sleep = manifest.container()["lifecycle"]["preStop"]["sleep"]["seconds"].as_u64();
        let allowed = manifest.pod()["terminationGracePeriodSeconds"].as_u64().unwrap();
        assert!(sleep.unwrap_or(0) + grace.parse::<u64>().unwrap() < allowed);
    }
}
