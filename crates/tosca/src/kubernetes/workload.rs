//! A container or pod node's workload, and its Services.

use jiff::SignedDuration;
use serde_json::{Map, Value, json};

use super::container::{container, make_env_text};
use super::manifest::{self, VERSION, named, typed};
use super::values::{compact, items, member, merged, take, text};
use super::{Role, affinity, inputs, required, services, storage};
use crate::{Findings, Input, Node};

const INIT: &str = "tosca.nodes.MiCADO.Container.Application.Docker.Init";
const LONGEST_LABEL: usize = 63;

pub fn objects(
    input: Input<'_>,
    node: &Node,
    findings: &mut Findings,
) -> Result<Vec<Value>, String> {
    let members = members(input, node);
    let mut workload = typed("Deployment", named(input.application, &node.name, inputs(node)));
    let mut spec = take(&mut workload, "spec");

    let labels = pod_labels(input, node, &members);
    let pod_spec = pod_spec(input, node, &members, findings)?;
    let version = json!({VERSION: version(&text(&pod_spec["containers"][0]["image"]))});
    let pod =
        json!({"metadata": {"labels": merged(labels.clone(), version.clone())}, "spec": pod_spec});
    let mut pod = merged(pod, take(&mut spec, "template"));
    if workload["kind"] == "Pod" {
        pod = merged(pod, merged(workload.clone(), json!({"spec": spec.take()})));
    }
    if items(&pod["spec"]["containers"]).is_empty() {
        return Err("its pod has no container; give it a `container` requirement".to_owned());
    }
    pod.get_mut("spec").into_iter().for_each(make_env_text);

    // A selector cannot change, so it leaves out the version.
    let keys = labels.as_object().into_iter().flat_map(Map::keys).filter(|key| *key != VERSION);
    let selector: Value =
        keys.map(|key| (key.clone(), pod["metadata"]["labels"][key].clone())).collect();
    let namespace = &workload["metadata"]["namespace"];
    let services = services::objects(input, node, &members, namespace, &selector, findings)?;

    let generated = match workload["kind"].as_str() {
        Some("Pod") => return Ok([vec![pod], services].concat()),
        Some("Job") => json!({"template": pod}),
        _ => json!({"template": pod, "selector": {"matchLabels": selector}}),
    };
    let defaults = json!({"metadata": {"labels": version}, "spec": merged(generated, spec)});
    Ok([vec![merged(defaults, workload)], services].concat())
}

/// The nodes that are the pod's containers.
fn members<'a>(input: Input<'a>, node: &'a Node) -> Vec<&'a Node> {
    let mut members: Vec<&Node> = Vec::new();
    for candidate in [node].into_iter().chain(required(input, node).map(|(_, target)| target)) {
        if Role::of(candidate) == Role::Container
            && members.iter().all(|earlier| earlier.name != candidate.name)
        {
            members.push(candidate);
        }
    }
    members
}

fn pod_labels(input: Input<'_>, node: &Node, members: &[&Node]) -> Value {
    let given = members
        .iter()
        .rev()
        .filter_map(|container| member(&container.properties, "labels").as_object());
    let given = given.flatten().map(|(key, value)| (key.clone(), text(value))).collect();
    merged(given, manifest::labels(input.application, &node.name))
}

fn pod_spec(
    input: Input<'_>,
    node: &Node,
    members: &[&Node],
    findings: &mut Findings,
) -> Result<Value, String> {
    let (mut containers, mut init_containers) = (Vec::new(), Vec::new());
    let mut volumes: Vec<Value> = Vec::new();
    for &it in members {
        let mut mounts = Vec::new();
        for storage::Attachment { mount, volume } in storage::attachments(input, it) {
            if volumes.iter().all(|earlier| earlier["name"] != volume["name"]) {
                volumes.push(volume);
            }
            mounts.push(mount);
        }
        let list = if it.types.is(INIT) { &mut init_containers } else { &mut containers };
        list.push(container(input, it, mounts, findings)?);
    }
    volumes.sort_by_key(|volume| volume.get("configMap").is_some());

    let each = |key| members.iter().map(move |container| member(&container.properties, key));
    let joined = |key| each(key).flat_map(items).collect::<Vec<_>>();
    let spec = compact(json!({
        "affinity": affinity::of(input, &[node]).or_else(|| affinity::of(input, members)),
        "containers": containers,
        "initContainers": init_containers,
        "volumes": volumes,
        "hostPID": each("pid").any(|mode| mode == "host"),
        "dnsConfig": compact(json!({"nameservers": joined("dns"), "searches": joined("dns_search")})),
    }));
    let Some(period) = each("stop_grace_period").find(|period| !period.is_null()) else {
        return Ok(spec);
    };
    let seconds = seconds(&text(period))
        .ok_or("`stop_grace_period` is not a length of time, such as 10s or 1m30s")?;
    Ok(merged(spec, json!({"terminationGracePeriodSeconds": seconds})))
}

/// Parses a duration into whole seconds, rounding up.
fn seconds(period: &str) -> Option<u64> {
    period.parse().ok().or_else(|| {
        let period = period.parse::<SignedDuration>().ok()?;
        u64::try_from(period.as_millis()).ok().map(|millis| millis.div_ceil(1000))
    })
}

/// The image's tag, cut to fit a label. Neither a digest nor a registry's port is a tag.
fn version(image: &str) -> String {
    let reference = image.split_once('@').map_or(image, |(reference, _)| reference);
    let tag = reference.rsplit_once(':').map(|(_, tag)| tag).filter(|tag| !tag.contains('/'));
    let tag: String = tag.unwrap_or("latest").chars().take(LONGEST_LABEL).collect();
    tag.trim_matches(['-', '_', '.']).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tag_is_a_version() {
        let images = ["web:1.2", "registry:5000/web", "web@sha256:0a1b", "web:2@sha256:0a1b"];
        assert_eq!(images.map(version), ["1.2", "latest", "latest", "2"]);
        assert_eq!(version(&format!("web:{}-b", "a".repeat(62))), "a".repeat(62));
    }

    #[test]
    fn a_grace_period_becomes_whole_seconds() {
        let periods = ["10s", "1m30s", "45", "1500ms", "-1s", "soon"];
        assert_eq!(periods.map(seconds), [Some(10), Some(90), Some(45), Some(2), None, None]);
    }
}
