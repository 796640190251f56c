//! A node whose inputs are a whole manifest.

use serde_json::{Value, json};

use super::manifest::{VERSION, named};
use super::values::merged;
use super::{affinity, container, inputs};
use crate::{Input, Node};

pub fn object(input: Input<'_>, node: &Node) -> Value {
    let object = named(input.application, &node.name, inputs(node));
    let mut object = merged(json!({"metadata": {"labels": {VERSION: ""}}}), object);
    let pod_spec = match object["kind"].as_str() {
        Some("Pod") => "/spec",
        Some("Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet" | "Job") => {
            "/spec/template/spec"
        }
        Some("CronJob") => "/spec/jobTemplate/spec/template/spec",
        _ => return object,
    };
    if let Some(spec) = object.pointer_mut(pod_spec) {
        container::make_env_text(spec);
        if let Some(affinity) = affinity::of(input, &[node]) {
            *spec = merged(json!({"affinity": affinity}), spec.take());
        }
    }
    object
}
