//! Layer-7 firewall policies, as Zorp's ingress controller and its configuration.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::Manifest;
use super::manifest::{labels, named};
use super::values::{items, merged, take, text};
use crate::{Findings, Input, Policy};

const NETWORK: &str = "tosca.policies.Security.MiCADO.Network";
const PASSTHROUGH: &str = "Passthrough";
const PROXIES: [&str; 5] =
    ["L7Proxy", "SmtpProxy", "HttpProxy", "HttpURIFilterProxy", "HttpWebdavProxy"];
const NAMESPACE: &str = "micado-worker";
const NAME: &str = "zorp-ingress";
const IMAGE: &str = "balasys/zorp-ingress:1.0";
const CONFIGURATION: &str = "zorp.ingress.kubernetes.io/conf";
const RBAC: &str = "rbac.authorization.k8s.io";

#[derive(Default)]
struct Firewall {
    rules: Vec<Value>,
    ports: BTreeSet<u16>,
    secrets: Vec<Value>,
}

pub(super) fn objects(input: Input<'_>, findings: &mut Findings) -> Vec<Value> {
    let mut firewall = Firewall::default();
    for policy in input.template.policies.iter().filter(|policy| policy.types.is(NETWORK)) {
        if let Err(problem) = firewall.add(policy) {
            findings.refuse(&policy.place, format!("policy {}: {problem}", policy.name));
        }
    }
    if firewall.rules.is_empty() {
        return Vec::new();
    }
    let controller = [firewall.daemon_set(input.application), firewall.ingress()];
    let all = account().into_iter().chain(controller).chain(firewall.secrets);
    all.map(|object| named(input.application, NAME, object)).collect()
}

/// Whether this is the firewall's Ingress, which only carries rules and never gets an address.
pub fn is_firewall_ingress(manifest: &Manifest) -> bool {
    manifest.kind() == "Ingress"
        && manifest.body["metadata"]["annotations"].get(CONFIGURATION).is_some()
}

impl Firewall {
    fn add(&mut self, policy: &Policy) -> Result<(), String> {
        let ancestors = policy.types.0.iter();
        let mut kinds =
            ancestors.filter_map(|ancestor| ancestor.strip_prefix(NETWORK)?.strip_prefix('.'));
        let kind =
            kinds.find(|kind| *kind == PASSTHROUGH || PROXIES.contains(kind)).ok_or_else(|| {
                format!("its type must derive from {PASSTHROUGH} or one of {}", PROXIES.join(", "))
            })?;
        if kind == PASSTHROUGH {
            return Ok(());
        }

        let mut rule = merged(policy.properties.clone().into(), json!({"policy_type": kind}));
        for port in items(&rule["target_ports"]) {
            let port = text(port).parse().ok().filter(|&port: &u16| port != 0);
            self.ports.insert(port.ok_or("`target_ports` must be numbers from 1 to 65535")?);
        }
        let pair = ["encryption_key", "encryption_cert"].map(|key| text(&take(&mut rule, key)));
        if rule["encryption"] == true {
            if pair.iter().any(String::is_empty) {
                return Err("`encryption` needs `encryption_key` and `encryption_cert`".to_owned());
            }
            let name = format!("zorp-tls-{}", self.secrets.len() + 1);
            let [key, certificate] = pair.map(|pem| BASE64_STANDARD.encode(pem));
            self.secrets.push(json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": name, "namespace": NAMESPACE},
                "data": {"tls.key": key, "tls.crt": certificate},
            }));
            rule = merged(rule, json!({"encryption_key": name, "encryption_cert": name}));
        }
        self.rules.push(rule);
        Ok(())
    }

    fn daemon_set(&self, application: &str) -> Value {
        let labels = labels(application, NAME);
        let ports = self.ports.iter().map(|port| json!({"containerPort": port, "hostPort": port}));
        let container = json!({
            "name": NAME,
            "image": IMAGE,
            "args": [
                format!("--namespace={NAMESPACE}"),
                "--ingress.class=zorp",
                "--behaviour=tosca",
                "--ignore-namespaces=micado-system,kube-system",
            ],
            "ports": ports.collect::<Value>(),
        });
        json!({
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": {"namespace": NAMESPACE},
            "spec": {
                "selector": {"matchLabels": labels},
                "template": {
                    "metadata": {"labels": labels},
                    "spec": {"serviceAccountName": NAME, "containers": [container]},
                },
            },
        })
    }

    fn ingress(&self) -> Value {
        let rules = json!(self.rules).to_string();
        json!({
            "apiVersion": "networking.k8s.io/v1",
            "kind": "Ingress",
            "metadata": {
                "namespace": NAMESPACE,
                "annotations": {"kubernetes.io/ingress.class": "zorp", CONFIGURATION: rules},
            },
            // An Ingress must have a rule.
            "spec": {"rules": [{}]},
        })
    }
}

fn account() -> [Value; 3] {
    let read = |group: &str, resources: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": ["get", "list", "watch"]});
    let rules = [
        read("", &["endpoints", "namespaces", "pods", "secrets", "services"]),
        read("networking.k8s.io", &["ingresses"]),
    ];
    let api_version = format!("{RBAC}/v1");
    [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": NAMESPACE}}),
        json!({"apiVersion": api_version, "kind": "ClusterRole", "rules": rules}),
        json!({
            "apiVersion": api_version,
            "kind": "ClusterRoleBinding",
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": NAMESPACE}],
        }),
    ]
}
