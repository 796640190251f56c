//! One container, from properties in Kubernetes' spelling or Compose's.

use serde_json::{Value, json};

use super::values::{compact, is_blank, items, member, merged, take, text};
use crate::{Findings, Input, Node};

const RENAMED: [(&str, &str); 3] =
    [("container_name", "name"), ("working_dir", "workingDir"), ("stdin_open", "stdin")];
const COMMANDS: [(&str, &str); 2] = [("entrypoint", "command"), ("cmd", "args")];
/// These describe the pod that the container is in.
const OF_THE_POD: [&str; 5] = ["labels", "pid", "stop_grace_period", "dns", "dns_search"];
const COMPOSE_ONLY: [&str; 13] = [
    "configs",
    "deploy",
    "env_file",
    "expose",
    "extra_hosts",
    "healthcheck",
    "init",
    "logging",
    "networks",
    "secrets",
    "stop_signal",
    "ulimits",
    "volumes",
];

pub fn container(
    input: Input<'_>,
    node: &Node,
    mounts: Vec<Value>,
    findings: &mut Findings,
) -> Result<Value, String> {
    let mut given = Value::from(node.properties.clone());
    for key in COMPOSE_ONLY {
        if !is_blank(&take(&mut given, key)) {
            let message = format!("node {}: `{key}` has no effect on Kubernetes", node.name);
            findings.warn(&node.place, message);
        }
    }
    for key in OF_THE_POD {
        take(&mut given, key);
    }

    let mut composed = json!({"name": node.name, "env": environment(node, &mut given)});
    for (compose, kubernetes) in RENAMED {
        composed = merged(composed, json!({kubernetes: take(&mut given, compose)}));
    }
    for (compose, kubernetes) in COMMANDS {
        let words = match take(&mut given, compose) {
            Value::String(line) => json!(shlex::split(&line).ok_or_else(|| {
                format!("`{compose}` of {} has a quote that is not closed", node.name)
            })?),
            words => words,
        };
        composed = merged(composed, json!({kubernetes: words}));
    }
    if take(&mut given, "privileged") == true {
        composed = merged(composed, json!({"securityContext": {"privileged": true}}));
    }

    let ports: Vec<&Value> =
        items(&given["ports"]).iter().filter(|port| is_own_port(port)).collect();
    let mounts = [items(&given["volumeMounts"]), &mounts].concat();
    let worked_out = json!({"image": image(input, node)?, "ports": ports, "volumeMounts": mounts});
    Ok(compact(merged(merged(composed, given), worked_out)))
}

/// Whether an entry of `ports` is the container's, and not a Service's.
pub fn is_own_port(port: &Value) -> bool {
    !port["containerPort"].is_null()
}

/// Kubernetes takes only text as the value of a variable.
pub fn make_env_text(pod_spec: &mut Value) {
    fn list<'a>(map: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
        map.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten()
    }
    for key in ["containers", "initContainers"] {
        let variables = list(pod_spec, key).flat_map(|container| list(container, "env"));
        for value in variables.filter_map(|variable| variable.get_mut("value")) {
            *value = text(value).into();
        }
    }
}

/// In the order written, since a variable may refer to an earlier one.
fn environment(node: &Node, given: &mut Value) -> Vec<Value> {
    let Value::Object(mut variables) = take(given, "environment") else { return Vec::new() };
    let order = node.key_order.get("environment").into_iter().flatten();
    let ordered: Vec<_> = order.filter_map(|name| variables.remove_entry(name)).collect();
    let all = ordered.into_iter().chain(variables);
    all.map(|(name, value)| json!({"name": name, "value": value})).collect()
}

fn image(input: Input<'_>, node: &Node) -> Result<String, String> {
    let property = member(&node.properties, "image");
    if !is_blank(property) {
        return Ok(text(property));
    }
    let artifact =
        node.image.as_ref().filter(|artifact| !artifact.file.is_empty()).ok_or_else(|| {
            format!("container {} has no image; set its `image` property or artifact", node.name)
        })?;
    let is_docker_hub =
        |name: &str| name.replace([' ', '-', '_'], "").to_lowercase() == "dockerhub";
    let Some(repository) = artifact.repository.as_ref().filter(|name| !is_docker_hub(name)) else {
        return Ok(artifact.file.clone());
    };
    let url = input.template.repositories.get(repository).ok_or_else(|| {
        format!("the repository of the image of {} is not in `repositories`", node.name)
    })?;
    let registry = url.split_once("://").map_or(url.as_str(), |(_, rest)| rest);
    Ok(format!("{}/{}", registry.trim_matches('/'), artifact.file))
}
