//! Translates containers, volumes, configs, raw manifests and policies into Kubernetes objects.

mod affinity;
mod container;
mod exporters;
mod firewall;
mod manifest;
mod privileges;
mod raw;
mod services;
mod storage;
mod values;
mod workload;

use std::collections::BTreeSet;

use formats::yaml;
use serde_json::Value;

pub use self::firewall::is_firewall_ingress;
pub use self::manifest::Manifest;
pub use self::privileges::privileges;
pub use self::values::merged;
use super::{Findings, Input, Node, Part, Place, Requirement};

const INTERFACE: &str = "Kubernetes";
const FILE: &str = "kubernetes.yaml";
/// The key in `Part::private` for the objects as JSON, each with its node.
const MANIFESTS: &str = "manifests";
const MAX_OBJECTS: usize = 1000;
/// Many pods can require one large container, so the template's own size is no bound.
const MAX_BYTES: usize = 8 << 20;

/// What a node is to Kubernetes, by its type's ancestry.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Container,
    Pod,
    Config,
    Volume,
    Other,
}

impl Role {
    fn of(node: &Node) -> Self {
        // Older type files give `Pod.Kubernetes` and `Docker` no parent of MiCADO's.
        let families = [
            ("Application.Pod", Self::Pod),
            ("Pod.Kubernetes", Self::Pod),
            ("Application", Self::Container),
            ("Application.Docker", Self::Container),
            ("Config", Self::Config),
            ("Volume", Self::Volume),
        ];
        families
            .into_iter()
            .find(|(family, _)| node.types.is(&format!("tosca.nodes.MiCADO.Container.{family}")))
            .map_or(Self::Other, |(_, role)| role)
    }
}

pub fn translate(input: Input<'_>, findings: &mut Findings) -> Option<Part> {
    let mut all = Gathered::default();
    for node in input.template.nodes.iter().filter(|node| node.interface(INTERFACE).is_some()) {
        let objects = match Role::of(node) {
            Role::Container | Role::Pod => workload::objects(input, node, findings),
            Role::Config => Ok(vec![storage::config_map(input, node)]),
            Role::Volume => Ok(storage::volume_and_claim(input, node)),
            Role::Other => Ok(vec![raw::object(input, node)]),
        };
        match objects {
            Ok(objects) => all.add(Some(node), &node.place, objects, findings)?,
            Err(problem) => findings.refuse(&node.place, format!("node {}: {problem}", node.name)),
        }
    }
    let of_policies = [exporters::objects(input, findings), firewall::objects(input, findings)];
    all.add(None, &Place::default(), of_policies.concat(), findings)?;
    if all.manifests.is_empty() {
        return None;
    }
    part(&all.manifests).map_err(|problem| findings.refuse(&Place::default(), problem)).ok()
}

/// The objects of a part that [`translate`] gave.
pub fn manifests(part: &Part) -> serde_json::Result<Vec<Manifest>> {
    serde_json::from_str(part.private.get(MANIFESTS).map_or("[]", String::as_str))
}

fn part(manifests: &[Manifest]) -> Result<Part, String> {
    let documents: Result<Vec<_>, _> =
        manifests.iter().map(|manifest| yaml::write(&manifest.body)).collect();
    let file = documents.map_err(|error| error.to_string())?.join("---\n");
    let stored = serde_json::to_string(manifests).map_err(|error| error.to_string())?;
    Ok(Part {
        files: [(FILE.to_owned(), file)].into(),
        private: [(MANIFESTS.to_owned(), stored)].into(),
        ..Part::default()
    })
}

/// The node's effective inputs, which its object starts from.
fn inputs(node: &Node) -> Value {
    node.interface(INTERFACE).cloned().unwrap_or_default().into()
}

/// The nodes that a node requires, less those that it only connects to.
fn required<'a>(
    input: Input<'a>,
    node: &'a Node,
) -> impl Iterator<Item = (&'a Requirement, &'a Node)> {
    let connects = |requirement: &Requirement| {
        requirement.name == "service"
            || requirement.relationship.is("tosca.relationships.ConnectsTo")
            || requirement.relationship.is("tosca.relationships.MiCADO.ConnectsTo")
    };
    let requirements = node.requirements.iter().filter(move |requirement| !connects(requirement));
    requirements
        .filter_map(move |requirement| Some((requirement, input.template.node(&requirement.node)?)))
}

#[derive(Default)]
struct Gathered {
    manifests: Vec<Manifest>,
    identities: BTreeSet<[String; 4]>,
    bytes: usize,
}

impl Gathered {
    /// Adds objects to the list. Returns `None` once they exceed the count or size limit.
    fn add(
        &mut self,
        node: Option<&Node>,
        place: &Place,
        objects: Vec<Value>,
        findings: &mut Findings,
    ) -> Option<()> {
        let source = node.map_or("a policy".to_owned(), |node| format!("node {}", node.name));
        for body in objects {
            self.bytes += body.to_string().len();
            if self.bytes > MAX_BYTES || self.manifests.len() >= MAX_OBJECTS {
                let limits = format!("{MAX_OBJECTS} objects or {} MiB", MAX_BYTES >> 20);
                findings
                    .refuse(place, format!("the manifests exceed {limits}; split the template"));
                return None;
            }
            let manifest = Manifest { node: node.map(|node| node.name.clone()), body };
            if let Err(problem) = manifest.vet() {
                findings.refuse(place, format!("{source}: {problem}"));
            } else if self.identities.insert(manifest.identity()) {
                self.manifests.push(manifest);
            } else {
                let kind = manifest.kind();
                let problem = format!("{source}: an earlier {kind} has the same name; rename one");
                findings.refuse(place, problem);
            }
        }
        Some(())
    }
}
