//! Volumes and ConfigMaps, and how containers mount them.

use serde_json::{Value, json};

use super::manifest::{named, typed};
use super::values::{compact, is_blank, member, merged, take, text};
use super::{Role, inputs, required};
use crate::{Input, Node, Requirement};

/// These volume sources are written in the pod's spec, and need no PersistentVolume.
const INLINE_SOURCES: [&str; 2] = ["emptyDir", "hostPath"];
const OF_THE_CLAIM: [&str; 6] =
    ["accessModes", "dataSource", "resources", "selector", "storageClassName", "volumeMode"];

pub struct Attachment {
    /// For the container's `volumeMounts`.
    pub mount: Value,
    /// For the pod's `volumes`.
    pub volume: Value,
}

pub fn config_map(input: Input<'_>, node: &Node) -> Value {
    let mut object = inputs(node);
    for key in ["data", "binaryData"] {
        if is_blank(&object[key]) {
            take(&mut object, key);
        }
    }
    typed("ConfigMap", named(input.application, &node.name, object))
}

pub fn volume_and_claim(input: Input<'_>, node: &Node) -> Vec<Value> {
    let mut given = named(input.application, &node.name, inputs(node));
    if inline_source(&given).is_some() {
        return Vec::new();
    }
    let of_the_claim = OF_THE_CLAIM.map(|key| (key, take(&mut given, key)));
    let of_the_claim: Value =
        of_the_claim.into_iter().filter(|(_, value)| !value.is_null()).collect();
    let namespace = given.get_mut("metadata").map(|metadata| take(metadata, "namespace"));

    let size = merged(json!("1Gi"), member(&node.properties, "size").clone());
    let defaults = json!({"spec": {
        "capacity": {"storage": size},
        "accessModes": ["ReadWriteMany"],
        "persistentVolumeReclaimPolicy": "Retain",
    }});
    let volume = typed("PersistentVolume", merged(defaults, given));

    let (name, labels) = (&volume["metadata"]["name"], &volume["metadata"]["labels"]);
    let spec = [
        ("accessModes", volume["spec"]["accessModes"].clone()),
        ("resources", json!({"requests": {"storage": size}})),
        ("selector", json!({"matchLabels": labels})),
    ];
    let spec = spec.into_iter().filter(|(key, _)| of_the_claim.get(key).is_none()).collect();
    let claim = json!({
        "metadata": compact(json!({"name": name, "namespace": namespace, "labels": labels})),
        "spec": merged(spec, of_the_claim),
    });
    vec![volume, typed("PersistentVolumeClaim", claim)]
}

/// A container's volumes, and then its configs.
pub fn attachments(input: Input<'_>, container: &Node) -> Vec<Attachment> {
    let of_role = |role| required(input, container).filter(move |(_, it)| Role::of(it) == role);
    let all = of_role(Role::Volume).chain(of_role(Role::Config));
    all.map(|(requirement, target)| attachment(requirement, target)).collect()
}

fn attachment(requirement: &Requirement, target: &Node) -> Attachment {
    let given = inputs(target);
    let name = member(&target.properties, "name").as_str().unwrap_or(&target.name);
    let object = given["metadata"]["name"].as_str().unwrap_or(&target.name);
    let source = match Role::of(target) {
        Role::Config => json!({"configMap": {"name": object}}),
        _ => inline_source(&given)
            .unwrap_or_else(|| json!({"persistentVolumeClaim": {"claimName": object}})),
    };

    let mut options = Value::from(requirement.properties.clone());
    let location = take(&mut options, "location");
    let in_inputs = given.as_object().into_iter().flatten().map(|(_, input)| &input["path"]);
    let mut paths = [&location].into_iter().chain(in_inputs).chain(target.properties.get("path"));
    let path =
        paths.find(|path| !is_blank(path)).map_or_else(|| format!("/mnt/volumes/{name}"), text);
    Attachment {
        mount: merged(options, json!({"name": name, "mountPath": path})),
        volume: merged(source, json!({"name": name})),
    }
}

fn inline_source(inputs: &Value) -> Option<Value> {
    INLINE_SOURCES.into_iter().find_map(|key| {
        let source = inputs["spec"].get(key)?;
        Some(json!({key: merged(json!({}), source.clone())}))
    })
}
