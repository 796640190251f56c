//! One Kubernetes object, and the name and labels that each is given.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::values::merged;

pub(super) const INSTANCE: &str = "app.kubernetes.io/instance";
pub(super) const VERSION: &str = "app.kubernetes.io/version";

#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    /// The template node that the object comes from. An object made for a policy has none.
    pub node: Option<String>,
    pub body: Value,
}

impl Manifest {
    pub fn api_version(&self) -> &str {
        self.body["apiVersion"].as_str().unwrap_or_default()
    }

    pub fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub fn kind(&self) -> &str {
        self.body["kind"].as_str().unwrap_or_default()
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        (self.group(), self.kind()) == (group, kind)
    }

    pub fn is_definition(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    /// Whether this is the CustomResourceDefinition of the other's kind.
    pub fn defines(&self, other: &Self) -> bool {
        let spec = &self.body["spec"];
        self.is_definition()
            && spec["group"] == other.group()
            && spec["names"]["kind"] == other.kind()
    }

    pub fn name(&self) -> &str {
        self.body["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.body["metadata"]["namespace"].as_str().filter(|name| !name.is_empty())
    }

    /// What makes two manifests the same object, at whichever API version.
    pub(super) fn identity(&self) -> [String; 4] {
        let namespace = self.namespace().unwrap_or_default();
        [self.group(), self.kind(), namespace, self.name()].map(str::to_owned)
    }

    /// Checks the fields that go into URLs and messages. The API server judges the rest.
    pub(super) fn vet(&self) -> Result<(), &'static str> {
        let is_word = |text: &str, marks: &[u8]| {
            text.starts_with(|first: char| first.is_ascii_alphanumeric())
                && text.len() <= 253
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || marks.contains(&byte))
        };
        let namespace = &self.body["metadata"]["namespace"];
        if !is_word(self.api_version(), b"-./") || !is_word(self.kind(), b"") {
            Err("its inputs need an `apiVersion` and a `kind`, such as apps/v1 and Deployment")
        } else if !is_word(self.name(), b"-._:") {
            Err("`metadata.name` is not an object's name; use letters, digits, `-` and `.`")
        } else if !self
            .namespace()
            .map_or(namespace.is_null() || namespace == "", |name| is_word(name, b"-"))
        {
            Err("`metadata.namespace` is not a namespace's name; use letters, digits and `-`")
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace() {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind(), self.name()),
            None => write!(f, "{} {}", self.kind(), self.name()),
        }
    }
}

pub(super) fn labels(application: &str, name: &str) -> Value {
    json!({
        "app.kubernetes.io/name": name,
        INSTANCE: application,
        "app.kubernetes.io/managed-by": "micado",
    })
}

/// Gives an object the name and the labels that it lacks.
pub(super) fn named(application: &str, default_name: &str, object: Value) -> Value {
    let name = object["metadata"]["name"].as_str().unwrap_or(default_name);
    merged(json!({"metadata": {"name": name, "labels": labels(application, name)}}), object)
}

/// Gives an object the kind and the API version that it lacks.
pub(super) fn typed(default_kind: &str, object: Value) -> Value {
    let kind = object["kind"].as_str().unwrap_or(default_kind);
    let api_version = match kind {
        "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet" => "apps/v1",
        "Job" => "batch/v1",
        "Ingress" => "networking.k8s.io/v1",
        "Pod" | "Service" | "ConfigMap" | "Namespace" => "v1",
        "PersistentVolume" | "PersistentVolumeClaim" => "v1",
        _ => "",
    };
    merged(json!({"apiVersion": api_version, "kind": kind}), object)
}
