//! Compute nodes as a Terraform configuration, in its JSON syntax.
//!
//! Nothing here knows a credential. The providers find those in their environment.

mod azure;
mod cloud;
mod configuration;
mod ec2;
mod gce;
mod machine;
mod nova;
mod oci;
mod text;

use std::collections::BTreeMap;

pub use self::cloud::Cloud;
use self::configuration::Configuration;
use self::machine::Machine;
use super::{Findings, Input, Node, Part, cloud_init, compute};

/// The prefix of every file path in a Terraform part.
pub const FOLDER: &str = "terraform/";
pub const MAIN: &str = "main.tf.json";
/// Policy Keeper scales a node by editing its list in this file.
pub const COUNTS: &str = "terraform.tfvars.json";
/// The suffixes of a node's own files, whose names begin with the node's.
pub const NODE_FILES: [&str; 2] = [CLOUD_INIT, PASSWORD];

const CLOUD_INIT: &str = "-cloud-init.yaml";
const PASSWORD: &str = "-admin-password";
const INTERFACE: &str = "Terraform";
const MAX_INSTANCES: u64 = 1000;

/// The keys of each node's instances, by node.
pub type Counts = BTreeMap<String, Vec<String>>;

pub fn translate(input: Input<'_>, findings: &mut Findings) -> Option<Part> {
    let errors_before = findings.errors.len();
    let (mut configuration, mut counts) = (Configuration::default(), Counts::new());
    for node in input.template.nodes.iter().filter(|node| node.interface(INTERFACE).is_some()) {
        if let Some(keys) = add(input, node, &mut configuration, findings) {
            counts.insert(node.name.clone(), keys);
        }
    }
    let is_sound = findings.errors.len() == errors_before;
    (is_sound && !counts.is_empty()).then(|| configuration.into_part(&counts))
}

/// Adds a node to the configuration, and returns the keys of its initial instances.
fn add(
    input: Input<'_>,
    node: &Node,
    configuration: &mut Configuration,
    findings: &mut Findings,
) -> Option<Vec<String>> {
    let name = &node.name;
    let context = machine::given(node, "context");
    if let Some(config) = cloud_init::build(input, node, context, name, findings) {
        configuration.file(&format!("{name}{CLOUD_INIT}"), cloud_init::text(&config));
    }
    let (least, _) = compute::limits(input.template, node, findings);
    let mut machine = Machine::new(input.application, node, findings);
    if least > MAX_INSTANCES {
        machine.refuse(format!("`min_instances` can be {MAX_INSTANCES} at most"));
        return None;
    }
    match compute::cloud(node, &["ec2", "nova", "azure", "gce", "oci", "egi"]) {
        Some("ec2") => ec2::add(&mut machine, configuration),
        Some("nova" | "egi") => nova::add(&mut machine, least, configuration),
        Some("azure") => azure::add(&mut machine, configuration),
        Some("gce") => gce::add(&mut machine, configuration),
        Some("oci") => oci::add(&mut machine, configuration),
        _ => {
            machine.refuse(
                "Terraform knows no cloud for its type; derive it from the EC2, Nova, Azure, GCE \
                 or OCI compute type",
            );
            return None;
        }
    }
    machine.report_unused();
    Some((1..=least).map(|key| key.to_string()).collect())
}

/// Keeps each wanted node's current instances, and adds any that it needs to reach its minimum.
pub fn carry_over(mut current: Counts, wanted: &Counts) -> Counts {
    let carry = |(node, least): (&String, &Vec<String>)| {
        let mut keys = current.remove(node).unwrap_or_default();
        let unused = least.iter().filter(|key| !keys.contains(key));
        let added = Vec::from_iter(unused.take(least.len().saturating_sub(keys.len())).cloned());
        keys.extend(added);
        (node.clone(), keys)
    };
    wanted.iter().map(carry).collect()
}

#[cfg(test)]
mod tests;
