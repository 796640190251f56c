//! The Services that a pod's `ports` ask for.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::container::is_own_port;
use super::manifest::{named, typed};
use super::values::{compact, items, member, merged, text};
use crate::{Findings, Input, Node};

const NODE_PORTS: RangeInclusive<u64> = 30000..=32767;
const CLUSTER_IPS: RangeInclusive<Ipv4Addr> =
    Ipv4Addr::new(10, 96, 0, 0)..=Ipv4Addr::new(10, 111, 255, 255);
const DEFAULT_TYPE: &str = "ClusterIP";
const UNDERSTOOD: [&str; 10] = [
    "name",
    "port",
    "published",
    "targetPort",
    "target",
    "protocol",
    "nodePort",
    "type",
    "clusterIP",
    "metadata",
];

struct Service<'a> {
    name: String,
    r#type: &'a str,
    entries: Vec<&'a Value>,
}

pub fn objects(
    input: Input<'_>,
    node: &Node,
    members: &[&Node],
    namespace: &Value,
    selector: &Value,
    findings: &mut Findings,
) -> Result<Vec<Value>, String> {
    let entries =
        members.iter().flat_map(|container| items(member(&container.properties, "ports")));
    let mut services: Vec<Service> = Vec::new();
    for entry in entries.filter(|entry| !is_own_port(entry)) {
        let keys = entry.as_object().into_iter().flat_map(|members| members.keys());
        for key in keys.filter(|key| !UNDERSTOOD.contains(&key.as_str())) {
            let message = format!("node {}: `{key}` has no effect on a Service's port", node.name);
            findings.warn(&node.place, message);
        }
        let implied = if entry["nodePort"].is_null() { DEFAULT_TYPE } else { "NodePort" };
        let r#type = entry["type"].as_str().unwrap_or(implied);
        let given = entry["metadata"]["name"].as_str();
        let mut name = given.map_or_else(|| node.name.to_lowercase(), str::to_owned);
        if services.iter().any(|service| service.name == name && service.r#type != r#type) {
            name = format!("{}-{type}", node.name).to_lowercase();
        }
        match services.iter_mut().find(|service| service.name == name && service.r#type == r#type) {
            Some(service) => service.entries.push(entry),
            None => services.push(Service { name, r#type, entries: vec![entry] }),
        }
    }
    services.iter().map(|service| service.object(input.application, namespace, selector)).collect()
}

impl Service<'_> {
    fn object(
        &self,
        application: &str,
        namespace: &Value,
        selector: &Value,
    ) -> Result<Value, String> {
        let given = self.entries.iter().map(|entry| entry["metadata"].clone());
        let metadata = given.fold(compact(json!({"namespace": namespace})), merged);
        let ports: Result<Vec<_>, _> = self.entries.iter().copied().map(port).collect();
        let spec = compact(json!({
            "selector": selector,
            "type": Some(self.r#type).filter(|kind| *kind != DEFAULT_TYPE),
            "clusterIP": self.cluster_ip()?,
            "ports": ports?,
        }));
        let object =
            json!({"metadata": merged(metadata, json!({"name": self.name})), "spec": spec});
        Ok(typed("Service", named(application, &self.name, object)))
    }

    fn cluster_ip(&self) -> Result<Option<&str>, &'static str> {
        let mut addresses = self.entries.iter().filter_map(|entry| entry["clusterIP"].as_str());
        let Some(address) = addresses.next() else { return Ok(None) };
        if addresses.any(|other| other != address) {
            Err("the ports of one Service differ in `clusterIP`; give each a `metadata.name`")
        } else if address == "None"
            || address.parse::<Ipv4Addr>().is_ok_and(|ip| CLUSTER_IPS.contains(&ip))
        {
            Ok(Some(address))
        } else {
            Err("`clusterIP` must be None, or lie in 10.96.0.0/12")
        }
    }
}

fn port(entry: &Value) -> Result<Value, String> {
    let first = |keys: &[&str]| keys.iter().map(|&key| &entry[key]).find(|value| !value.is_null());
    let port = first(&["port", "published", "targetPort", "target"])
        .ok_or("an entry of `ports` needs `port`, `target` or `containerPort`")?;
    let node_port = &entry["nodePort"];
    if !node_port.is_null()
        && !node_port.as_u64().is_some_and(|number| NODE_PORTS.contains(&number))
    {
        let (least, most) = NODE_PORTS.into_inner();
        return Err(format!("`nodePort` must be from {least} to {most}"));
    }
    let protocol = entry["protocol"].as_str();
    let number = text(first(&["port", "targetPort", "target"]).unwrap_or(port));
    let name = format!("{number}-{}", protocol.unwrap_or("tcp").to_lowercase());
    Ok(compact(json!({
        "name": entry["name"].as_str().unwrap_or(&name),
        "port": port,
        "targetPort": first(&["targetPort", "target"]),
        "protocol": protocol.map(str::to_uppercase),
        "nodePort": node_port,
    })))
}
