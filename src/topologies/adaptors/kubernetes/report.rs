//! An application's live Services, and the Nodes that its pods are on.

use std::collections::{BTreeMap, BTreeSet};

use http::StatusCode;
use kubernetes::{Filter, Object};
use serde_json::{Map, Value};
use tosca::kubernetes::Manifest;

use super::remote::{Placed, Remote, core_kind};
use crate::failure::Failure;
use crate::proto::TopologyNode;
use crate::topologies::adaptors::{Report, Subject};

const WORKLOADS: [&str; 7] =
    ["Pod", "Deployment", "DaemonSet", "StatefulSet", "ReplicaSet", "Job", "CronJob"];
/// The paths at which a workload may hold its pods' labels, the most specific first.
const POD_LABELS: [&str; 3] = [
    "/spec/selector/matchLabels",
    "/spec/template/metadata/labels",
    "/spec/jobTemplate/spec/template/metadata/labels",
];

pub async fn read(remote: &Remote<'_>, manifests: &[Manifest]) -> Result<Report, Failure> {
    let mut services: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    let mut ports: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    let mut machines = BTreeSet::new();
    for manifest in manifests {
        let is_service = manifest.is("", "Service");
        if !is_service && !WORKLOADS.contains(&manifest.kind()) {
            continue;
        }
        let Some(placed) = remote.locate(manifest).await? else { continue };
        let Some(live) = remote.own(&placed).await? else { continue };
        if is_service {
            let namespace = placed.collection.namespace.unwrap_or_default();
            services.entry(namespace).or_default().insert(manifest.name());
            if let (Some(node), Some(more)) = (&manifest.node, live["spec"]["ports"].as_array()) {
                ports.entry(node.as_str()).or_default().extend_from_slice(more);
            }
        } else {
            for pod in pods(remote, &placed, live).await? {
                machines.extend(pod["spec"]["nodeName"].as_str().map(str::to_owned));
            }
        }
    }

    let mut report = Report::default();
    let Subject { clusters, cluster, .. } = remote.subject;
    for (namespace, names) in services {
        let all = clusters.services(cluster, &namespace).await?;
        report
            .services
            .extend(all.into_iter().filter(|service| names.contains(service.name.as_str())));
    }
    for (node, ports) in ports {
        let attributes = Map::from_iter([("port".to_owned(), Value::Array(ports))]);
        report.attributes.insert(node.to_owned(), attributes);
    }
    let nodes = core_kind("Node", None);
    for name in machines {
        let node = match remote.read(&nodes, &name).await {
            // An account that is limited to a namespace cannot read Nodes, so report only the name.
            Err(error) if error.is(StatusCode::FORBIDDEN) => None,
            node => node?,
        };
        report.nodes.push(view(name, &node.unwrap_or_default()));
    }
    Ok(report)
}

async fn pods(
    remote: &Remote<'_>,
    placed: &Placed<'_>,
    workload: Object,
) -> Result<Vec<Object>, Failure> {
    if placed.manifest.is("", "Pod") {
        return Ok(vec![workload]);
    }
    let (Some(namespace), Some(filter)) = (&placed.collection.namespace, pod_filter(&workload))
    else {
        return Ok(Vec::new());
    };
    Ok(remote.cluster.objects(&core_kind("Pod", Some(namespace)), &filter).await?)
}

fn pod_filter(workload: &Value) -> Option<Filter> {
    let labels = POD_LABELS.iter().find_map(|path| workload.pointer(path)?.as_object())?;
    let terms: Option<Vec<String>> =
        labels.iter().map(|(key, value)| Some(format!("{key}={}", value.as_str()?))).collect();
    terms?.join(",").parse().ok().map(Filter::Labels)
}

fn view(name: String, node: &Value) -> TopologyNode {
    let status = |list: &str| node["status"][list].as_array().into_iter().flatten();
    let ready = status("conditions").find(|condition| condition["type"] == "Ready");
    let state = match ready.and_then(|condition| condition["status"].as_str()) {
        Some("True") => "Ready",
        Some("False") => "NotReady",
        _ => "Unknown",
    };
    let addresses = status("addresses").filter(|address| address["type"] != "Hostname");
    let template_node = node["metadata"]["labels"]["micado.eu/node_type"].as_str();
    TopologyNode {
        id: name,
        node: template_node.unwrap_or_default().to_owned(),
        adaptor: "kubernetes".to_owned(),
        raw_state: state.to_owned(),
        addresses: addresses
            .filter_map(|address| address["address"].as_str())
            .map(str::to_owned)
            .collect(),
    }
}
