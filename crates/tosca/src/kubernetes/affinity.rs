//! Ties a pod to the machines that host its node.

use serde_json::{Value, json};

use super::required;
use crate::{Input, Node};

const EDGE: &str = "tosca.nodes.MiCADO.Edge";

/// The node affinity for a pod made of `nodes`, or `None` if none of them has a host.
pub fn of(input: Input<'_>, nodes: &[&Node]) -> Option<Value> {
    let term = |key: &str, is_host: fn(&Node) -> bool| {
        let mut names = Vec::new();
        for (_, target) in nodes.iter().flat_map(|node| required(input, node)) {
            let name = target.name.to_lowercase();
            if is_host(target) && !names.contains(&name) {
                names.push(name);
            }
        }
        (!names.is_empty())
            .then(|| json!({"matchExpressions": [{"key": key, "operator": "In", "values": names}]}))
    };
    let terms = [term("micado.eu/node_type", is_compute), term("kubernetes.io/hostname", is_edge)];
    let terms: Vec<Value> = terms.into_iter().flatten().collect();
    (!terms.is_empty()).then(|| {
        json!({"nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms},
        }})
    })
}

fn is_compute(node: &Node) -> bool {
    node.types.is("tosca.nodes.MiCADO.Compute")
}

/// `Edge.EC2` and its like derive from their cloud's type, and not from `Edge`.
fn is_edge(node: &Node) -> bool {
    let mut endings = node.types.0.iter().filter_map(|name| name.strip_prefix(EDGE));
    endings.any(|ending| ending.is_empty() || ending.starts_with('.'))
}
