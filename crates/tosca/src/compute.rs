//! A compute node's cloud and instance limits, for the Terraform and Occopus adaptors.

use serde_json::{Map, Value};

use super::{Findings, Node, Policy, Template};

const LIMITS: [&str; 2] = ["min_instances", "max_instances"];

/// The entry of `clouds` that is a component of the node's type name, as in
/// `tosca.nodes.MiCADO.EC2.Compute`. The oldest ancestor decides, so a derived type can
/// have any name.
pub fn cloud(node: &Node, clouds: &[&'static str]) -> Option<&'static str> {
    let mut words = node.types.0.iter().rev().flat_map(|name| name.split('.'));
    words.find_map(|word| clouds.iter().copied().find(|cloud| cloud.eq_ignore_ascii_case(word)))
}

/// A node's minimum and maximum number of instances.
pub fn limits(template: &Template, node: &Node, findings: &mut Findings) -> (u64, u64) {
    let [least, most] = written_limits(template, node);
    let problem = match (count(&least), count(&most)) {
        (Some(least), Some(most)) if least <= most => return (least, most),
        (Some(_), Some(_)) => "min_instances is above max_instances",
        _ => {
            "min_instances and max_instances must each be a whole number, or `{{NAME}}` for one \
             among the scaling policies' constants"
        }
    };
    findings.refuse(&node.place, format!("node {}: {problem}", node.name));
    (1, 1)
}

/// The limits as written, with constants substituted. They are unchecked, and may be text.
pub fn written_limits(template: &Template, node: &Node) -> [Value; 2] {
    let has_limits =
        |properties: &&Map<String, Value>| LIMITS.iter().any(|key| properties.contains_key(*key));
    let targeting = template.policies.iter().filter(|policy| policy.targets.contains(&node.name));
    let of_policies = || targeting.map(|policy| &policy.properties).rfind(has_limits);
    let source = node.capabilities.get("scalable").or_else(of_policies);
    let [least, most] = LIMITS.map(|key| {
        let written = source?.get(key).filter(|value| !value.is_null())?;
        Some(constant(template, written).unwrap_or(written).clone())
    });
    let least = least.unwrap_or(Value::from(1));
    let most = most.unwrap_or_else(|| count(&least).unwrap_or(1).max(1).into());
    [least, most]
}

pub fn is_scaling(policy: &Policy) -> bool {
    policy.types.is("tosca.policies.Scaling")
}

/// What `{{NAME}}` stands for. All policies share their constants, and the last one wins.
fn constant<'a>(template: &'a Template, written: &Value) -> Option<&'a Value> {
    let name = written.as_str()?.trim().strip_prefix("{{")?.strip_suffix("}}")?.trim();
    let mut policies = template.policies.iter().rev().filter(|policy| is_scaling(policy));
    policies.find_map(|policy| policy.properties.get("constants")?.get(name))
}

fn count(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Types;

    fn limits_under(policies: &[Value]) -> Result<(u64, u64), String> {
        let policy = |properties: &Value| Policy {
            types: Types(vec!["tosca.policies.Scaling".into()]),
            targets: vec!["worker".into()],
            properties: properties.as_object().unwrap().clone(),
            ..Policy::default()
        };
        let policies = policies.iter().map(policy).collect();
        let (template, mut findings) =
            (Template { policies, ..Template::default() }, Findings::default());
        let node = Node { name: "worker".into(), ..Node::default() };
        let limits = limits(&template, &node, &mut findings);
        findings.errors.pop().map_or(Ok(limits), |finding| Err(finding.message))
    }

    #[test]
    fn a_cloud_is_a_whole_word_of_the_oldest_type_that_names_one() {
        let cloud_of = |types: &[&str]| {
            let types = Types(types.iter().map(|&name| name.into()).collect());
            cloud(&Node { types, ..Node::default() }, &["ec2", "nova"])
        };
        assert_eq!(cloud_of(&["like.ec2", "tosca.nodes.MiCADO.Nova.Compute"]), Some("nova"));
        assert_eq!(cloud_of(&["innovation.Server", "tosca.nodes.Compute"]), None);
    }

    #[test]
    fn limits_come_from_the_last_policy_that_has_some_with_any_policys_constants() {
        let templated = json!({"min_instances": "{{ LEAST }}", "max_instances": "5"});
        assert_eq!(limits_under(&[]), Ok((1, 1)));
        let constants = json!({"constants": {"LEAST": 2}});
        assert_eq!(limits_under(&[templated.clone(), constants]), Ok((2, 5)));
        assert!(limits_under(&[templated]).unwrap_err().contains("constants"));
        let crossed = json!({"min_instances": 3, "max_instances": 2});
        assert!(limits_under(&[crossed]).unwrap_err().contains("above"));
    }
}
