//! Policy Keeper's one policy, made of all of a template's scaling policies.

use formats::yaml;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Findings, Input, Node, Part, Place, Policy, compute};

pub const FILE: &str = "policy-keeper.yaml";
const CLAIM: &str = "Policy Keeper's one policy";
/// The properties that all policies share, by how they are combined.
const SHARED_LISTS: [&str; 2] = ["sources", "alerts"];
const SHARED_MAPS: [&str; 2] = ["constants", "queries"];
/// What Policy Keeper is told for `UNBOUNDED`.
const MOST_INSTANCES: u64 = 99;

type Members = Map<String, Value>;

#[derive(Default, Serialize)]
struct File<'a> {
    stack: &'a str,
    scaling: Scaling,
    #[serde(skip_serializing_if = "Map::is_empty")]
    data: Members,
}

#[derive(Default, Serialize)]
struct Scaling {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    nodes: Vec<Members>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    services: Vec<Members>,
}

/// Always produces a policy file. The part claims Policy Keeper only if there are scaling policies.
pub fn translate(input: Input<'_>, findings: &mut Findings) -> Option<Part> {
    let stack = input.application.split('_').next().unwrap_or_default();
    let (mut file, mut part) = (File { stack, ..File::default() }, Part::default());
    for policy in input.template.policies.iter().filter(|policy| compute::is_scaling(policy)) {
        part.claims.insert(CLAIM.to_owned());
        let mut problems = Vec::from_iter(share(&mut file.data, policy).err());
        for target in &policy.targets {
            let added = match input.template.node(target) {
                Some(node) => file.scaling.add(policy, node),
                None => Err(format!("its target {target} is not a node of the template")),
            };
            problems.extend(added.err());
        }
        for problem in problems {
            findings.refuse(&policy.place, format!("policy {}: {problem}", policy.name));
        }
    }
    let refuse = |error| findings.refuse(&Place::default(), format!("{FILE}: {error}"));
    part.files.insert(FILE.to_owned(), yaml::write(&file).map_err(refuse).ok()?);
    Some(part)
}

fn share(data: &mut Members, policy: &Policy) -> Result<(), String> {
    let given = |key| Some((key, policy.properties.get(key).filter(|value| !value.is_null())?));
    for (key, value) in SHARED_LISTS.into_iter().filter_map(given) {
        let (Value::Array(all), Value::Array(items)) =
            (data.entry(key).or_insert(json!([])), value)
        else {
            return Err(format!("{key} must be a list"));
        };
        for item in items {
            if !all.contains(item) {
                all.push(item.clone());
            }
        }
    }
    for (key, value) in SHARED_MAPS.into_iter().filter_map(given) {
        let (Value::Object(all), Value::Object(members)) =
            (data.entry(key).or_insert(json!({})), value)
        else {
            return Err(format!("{key} must be a map"));
        };
        all.extend(members.clone());
    }
    Ok(())
}

impl Scaling {
    fn add(&mut self, policy: &Policy, target: &Node) -> Result<(), String> {
        let mut entry = policy.properties.clone();
        for key in SHARED_LISTS.into_iter().chain(SHARED_MAPS) {
            entry.remove(key);
        }
        entry.insert("name".into(), target.name.as_str().into());
        if let Some((least, most)) = target.occurrences {
            entry.insert("min_instances".into(), least.into());
            entry.insert("max_instances".into(), most.unwrap_or(MOST_INSTANCES).into());
        }
        if target.types.is("tosca.nodes.Compute") {
            let (orchestrator, _) = target.interfaces.first().ok_or_else(|| {
                format!("its target {} needs the Terraform or the Occopus interface", target.name)
            })?;
            entry.insert("orchestrator".into(), orchestrator.as_str().into());
            self.nodes.push(entry);
        } else {
            let requirements = target.requirements.iter();
            let hosts = requirements
                .filter(|requirement| requirement.relationship.is("tosca.relationships.HostedOn"));
            entry.insert("hosts".into(), hosts.map(|host| host.node.as_str()).collect());
            self.services.push(entry);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn occurrences_override_a_policys_limits() {
        let properties = json!({"min_instances": 1, "max_instances": 3, "constants": {}});
        let properties = properties.as_object().unwrap().clone();
        let target = Node { name: "web".into(), occurrences: Some((2, None)), ..Node::default() };
        let mut scaling = Scaling::default();
        scaling.add(&Policy { properties, ..Policy::default() }, &target).unwrap();
        let entry = json!({"name": "web", "hosts": [], "min_instances": 2, "max_instances": 99});
        assert_eq!(json!(scaling), json!({"services": [entry]}));
    }
}
