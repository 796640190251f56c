//! Differences in `kubernetes.yaml`.

use serde_json::{Value, json};

use super::Difference;
use crate::support::merged;
use crate::topologies::cases::{read, root};

const FILE: &str = "kubernetes.yaml";

pub const DIFFERENCES: &[Difference] = &[
    Difference {
        file: FILE,
        what: "the legacy pod type gives a pod, as the current one does",
        apply: |case, expected| {
            if case == "legacy-cqueue-pod" {
                *expected = legacy_cqueue();
            }
        },
    },
    Difference {
        file: FILE,
        what: "a container of the v0.9.0 types gives a workload, as a current one does",
        apply: |case, expected| {
            if case == "legacy-stressng-aws" {
                *expected = manifests_of("stressng-ec2");
            }
        },
    },
    Difference {
        file: FILE,
        what: "generated selectors leave out the version",
        apply: |_, expected| {
            for object in expected.as_array_mut().into_iter().flatten() {
                let path = match object["kind"].as_str() {
                    Some("Service") => "/spec/selector",
                    _ => "/spec/selector/matchLabels",
                };
                // The site's exporters have selectors of their own, with no instance in them.
                if let Some(Value::Object(selector)) = object.pointer_mut(path)
                    && selector.contains_key("app.kubernetes.io/instance")
                {
                    selector.remove("app.kubernetes.io/version");
                }
            }
        },
    },
    Difference {
        file: FILE,
        what: "a map in `env` is written as JSON",
        apply: |case, expected| {
            if case == "thing-csar" {
                let path = "/3/spec/template/spec/containers/0/env/0/value";
                let value = expected.pointer_mut(path).unwrap();
                let map: Value = serde_yaml::from_str(value.as_str().unwrap()).unwrap();
                *value = map.to_string().into();
            }
        },
    },
    Difference {
        file: FILE,
        what: "a firewall policy gives Zorp's controller, Ingress and Secret",
        apply: |case, expected| {
            if case == "nginx-firewall-ec2" {
                expected.as_array_mut().unwrap().extend(firewall());
            }
        },
    },
];

/// What MiCADO made of the same application, written with the current types.
fn manifests_of(case: &str) -> Value {
    read(&root().unwrap().join("cases").join(case).join("expected").join(FILE))
}

/// The older template has untagged images, and one more volume.
fn legacy_cqueue() -> Value {
    let text = manifests_of("cqueue-cloudsigma").to_string();
    let text = text.replace("sztakilpds/cqueue_frontend", "sanyi86/cqueue_frontend");
    let text = text.replace(":0.2.6", "").replace("0.2.6", "latest");
    let mut objects: Value = serde_json::from_str(&text).unwrap();
    let (name, path) = ("docker-binary-host-vol", "/usr/bin/docker");
    let worker = &mut objects[6]["spec"]["template"]["spec"];
    let volumes = worker["volumes"].as_array_mut().unwrap();
    volumes.insert(0, json!({"name": name, "hostPath": {"path": path}}));
    let mounts = worker["containers"][0]["volumeMounts"].as_array_mut().unwrap();
    mounts.insert(0, json!({"name": name, "mountPath": path}));
    objects
}

fn firewall() -> [Value; 6] {
    const NAME: &str = "zorp-ingress";
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    let labels = |name: &str| {
        json!({
            "app.kubernetes.io/name": name,
            "app.kubernetes.io/instance": "app",
            "app.kubernetes.io/managed-by": "micado",
        })
    };
    let object = |api_version: &str, kind: &str, name: &str, rest: Value| {
        let mut metadata = json!({"name": name, "labels": labels(name)});
        if api_version != RBAC {
            metadata["namespace"] = json!("micado-worker");
        }
        merged(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), rest)
    };
    let verbs = ["get", "list", "watch"];
    let role = json!({"rules": [
        {"apiGroups": [""], "verbs": verbs,
         "resources": ["endpoints", "namespaces", "pods", "secrets", "services"]},
        {"apiGroups": ["networking.k8s.io"], "verbs": verbs, "resources": ["ingresses"]},
    ]});
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": NAME},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": "micado-worker"}],
    });
    let pod = json!({"serviceAccountName": NAME, "containers": [{
        "name": NAME,
        "image": "balasys/zorp-ingress:1.0",
        "args": ["--namespace=micado-worker", "--ingress.class=zorp", "--behaviour=tosca",
                 "--ignore-namespaces=micado-system,kube-system"],
        "ports": [{"containerPort": 443, "hostPort": 443}],
    }]});
    let daemons = json!({"spec": {
        "selector": {"matchLabels": labels(NAME)},
        "template": {"metadata": {"labels": labels(NAME)}, "spec": pod},
    }});
    let rules = json!([{
        "policy_type": "HttpProxy", "target_ports": [443], "priority": 100, "stage": "deployment",
        "language": "English", "default_port": 80, "encryption": true, "encryption_offload": true,
        "encryption_key": "zorp-tls-1", "encryption_cert": "zorp-tls-1",
    }]);
    let ingress = json!({"spec": {"rules": [{}]}, "metadata": {"annotations": {
        "kubernetes.io/ingress.class": "zorp",
        "zorp.ingress.kubernetes.io/conf": rules.to_string(),
    }}});
    let encoded = |text: &str| base64::Engine::encode(&base64::prelude::BASE64_STANDARD, text);
    let secret = json!({"data": {
        "tls.key": encoded("dummy-private-key\n"),
        "tls.crt": encoded("dummy-certificate\n"),
    }});
    [
        object("v1", "ServiceAccount", NAME, json!({})),
        object(RBAC, "ClusterRole", NAME, role),
        object(RBAC, "ClusterRoleBinding", NAME, binding),
        object("apps/v1", "DaemonSet", NAME, daemons),
        object("networking.k8s.io/v1", "Ingress", NAME, ingress),
        object("v1", "Secret", "zorp-tls-1", secret),
    ]
}
