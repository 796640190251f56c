//! Finds the settings that give a Kubernetes object access to the host or to another account.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Manifest;
use super::values::is_blank;

/// The privileges that a manifest asks for, each phrased to follow "it has" in a message.
pub fn privileges(manifest: &Manifest) -> BTreeSet<&'static str> {
    let body = &manifest.body;
    let mut found = BTreeSet::from_iter(match (manifest.group(), manifest.kind()) {
        ("rbac.authorization.k8s.io", _) => Some("RBAC rules"),
        ("", "Secret") if body["type"] == "kubernetes.io/service-account-token" => {
            Some("a service account's token")
        }
        ("", "PersistentVolume") if !body["spec"]["local"].is_null() => Some("a local volume"),
        _ => None,
    });
    // These kinds hold only data or a schema, under keys of the user's choosing.
    if !(manifest.is("", "ConfigMap") || manifest.is("", "Secret") || manifest.is_definition()) {
        search(body, &mut found);
    }
    found
}

/// Looks at every depth, since a custom resource may keep a pod template anywhere.
fn search(value: &Value, found: &mut BTreeSet<&'static str>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| search(item, found)),
        Value::Object(members) => {
            for (key, value) in members.iter().filter(|(key, _)| *key != "metadata") {
                found.extend(privilege(key, value));
                search(value, found);
            }
        }
        _ => {}
    }
}

fn privilege(key: &str, value: &Value) -> Option<&'static str> {
    Some(match key {
        "privileged" if value == true => "a privileged container",
        "hostProcess" if value == true => "hostProcess",
        "hostNetwork" if value == true => "hostNetwork",
        "hostPID" if value == true => "hostPID",
        "hostIPC" if value == true => "hostIPC",
        "hostPath" if value.is_object() => "a hostPath",
        "hostPort" if value.is_number() && !is_blank(value) => "a hostPort",
        "capabilities" if !is_blank(&value["add"]) => "added capabilities",
        "procMount" if value == "Unmasked" => "an unmasked /proc",
        "seccompProfile" | "appArmorProfile" if value["type"] == "Unconfined" => {
            "an unconfined profile"
        }
        "serviceAccountName" | "serviceAccount"
            if value.as_str().is_some_and(|name| !matches!(name, "" | "default")) =>
        {
            "another service account"
        }
        _ => return None,
    })
}
