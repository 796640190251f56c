//! Occopus's node definitions, and the infrastructure that is built of them.

use std::collections::BTreeSet;

use formats::yaml;
use serde_json::{Map, Value, json};

use super::{Findings, Input, Node, Part, Place, cloud_init, compute};

pub const NODES_FILE: &str = "occopus-nodes.yaml";
pub const INFRASTRUCTURE_FILE: &str = "occopus-infra.yaml";
const SITE_FILE: &str = "infrastructure_descriptor.yaml";
const CLOUDS: [&str; 4] = ["ec2", "nova", "cloudsigma", "cloudbroker"];
const INPUTS: [&str; 3] = ["endpoint", "resource", "health_check"];
const JINJA_MARKS: [&str; 3] = ["{{", "{%", "{#"];

type Members = Map<String, Value>;

/// `Part::private` has each node's cloud endpoint, by the node's name.
pub fn translate(input: Input<'_>, findings: &mut Findings) -> Option<Part> {
    let (mut part, mut definitions, mut nodes) = (Part::default(), Members::new(), Vec::new());
    for node in &input.template.nodes {
        let Some(inputs) = node.interface("Occopus") else { continue };
        let name = &node.name;
        compute::limits(input.template, node, findings);
        let Some(definition) = definition(input, node, inputs, findings) else { continue };
        let [min, max] = compute::written_limits(input.template, node);
        let endpoint = definition["resource"]["endpoint"].as_str().unwrap_or_default();
        part.private.insert(name.clone(), endpoint.to_owned());
        // Node definitions are global to an Occopus server, so the name must be claimed.
        part.claims.insert(format!("the Occopus node definition {name}"));
        nodes.push(json!({"name": name, "type": name, "scaling": {"min": min, "max": max}}));
        definitions.insert(format!("node_def:{name}"), json!([definition]));
    }
    if nodes.is_empty() {
        return None;
    }
    let files = files(input, &definitions, nodes);
    part.files.extend(files.map_err(|error| findings.refuse(&Place::default(), error)).ok()?);
    Some(part)
}

fn files(
    input: Input<'_>,
    definitions: &Members,
    nodes: Vec<Value>,
) -> Result<[(String, String); 2], String> {
    let mut infrastructure: Members = match input.site.get(SITE_FILE) {
        Some(text) => yaml::parse(text)
            .map_err(|error| format!("the site's {SITE_FILE} is not a YAML map: {error}"))?,
        None => Members::new(),
    };
    infrastructure.entry("user_id").or_insert("charmline".into());
    infrastructure.entry("infra_name").or_insert(input.application.into());
    infrastructure.insert("nodes".into(), nodes.into());
    let file = |name: &str, content: &Members| match yaml::write(content) {
        Ok(text) => Ok((name.to_owned(), text)),
        Err(error) => Err(format!("cannot write {name}: {error}")),
    };
    Ok([file(NODES_FILE, definitions)?, file(INFRASTRUCTURE_FILE, &infrastructure)?])
}

fn definition(
    input: Input<'_>,
    node: &Node,
    inputs: &Members,
    findings: &mut Findings,
) -> Option<Value> {
    let name = &node.name;
    for key in inputs.keys().filter(|key| !INPUTS.contains(&key.as_str())) {
        findings.warn(&node.place, format!("node {name}: the Occopus input {key} has no effect"));
    }
    let worker_name = name.to_lowercase();
    let context = node.properties.get("context");
    let config = cloud_init::build(input, node, context, &worker_name, findings);
    let checked = resource(node, inputs).and_then(|resource| {
        let definition = json!({
            "resource": resource,
            "contextualisation": {"type": "cloudinit", "context_template": config},
            "health_check": health_check(inputs)?,
        });
        let site = cloud_init::operators_part(input, context, &worker_name);
        // Occopus renders these as Jinja, which can run Python and read its credentials.
        if !jinja_in(&definition).is_subset(&site.as_ref().map(jinja_in).unwrap_or_default()) {
            return Err("Occopus would run `{{`, `{%` or `{#` as Jinja, which only the \
                        operator's own cloud-init may use; remove it, or encode the text as base64"
                .into());
        }
        Ok(definition)
    });
    let refuse = |problem| findings.refuse(&node.place, format!("node {name}: {problem}"));
    checked.map_err(refuse).ok().filter(|_| config.is_some())
}

fn resource(node: &Node, inputs: &Members) -> Result<Members, String> {
    let cloud = compute::cloud(node, &CLOUDS).ok_or_else(|| {
        format!("its type is of no cloud that Occopus has ({})", CLOUDS.join(", "))
    })?;
    let mut resource = map_in(inputs, "resource")?;
    let endpoint = [&resource, inputs]
        .into_iter()
        .find_map(|source| source.get("endpoint")?.as_str().filter(|url| !url.is_empty()))
        .ok_or("the Occopus interface needs the input `endpoint`, the cloud's URL")?
        .to_owned();

    let mut properties = node.properties.clone();
    properties.retain(|key, value| key != "context" && !value.is_null());
    let mut rename = |old: &str, new: &str, wrap: &dyn Fn(Value) -> Value| {
        if let Some(value) = properties.remove(old) {
            properties.insert(new.to_owned(), wrap(value));
        }
    };
    match cloud {
        "ec2" => rename("region_name", "regionname", &|it| it),
        "cloudsigma" => {
            rename("num_cpus", "cpu", &|it| it);
            rename("mem_size", "mem", &|it| it);
            rename("public_key_id", "pubkeys", &|key| json!([key]));
            resource.extend(properties.remove_entry("libdrive_id"));
        }
        "cloudbroker" => {
            for key in ["dynamic_domain_name", "dynamic_domain_name_id"] {
                rename(key, &format!("{key}s"), &|value| json!({key: value}));
            }
        }
        _ => {}
    }
    if matches!(cloud, "cloudsigma" | "cloudbroker") {
        let mut description = map_in(&resource, "description")?;
        description.extend(properties);
        resource.insert("description".into(), description.into());
    } else {
        resource.extend(properties);
    }
    // Set these last, so that no property can choose where the operator's credentials go.
    resource.extend([("type".into(), cloud.into()), ("endpoint".into(), endpoint.into())]);
    Ok(resource)
}

fn health_check(inputs: &Members) -> Result<Members, String> {
    let mut check = map_in(inputs, "health_check")?;
    if check.contains_key("urls") {
        return Err("health_check.urls would have Occopus call any address; use `ports`".into());
    }
    if check.is_empty() {
        check.insert("ping".into(), false.into());
    }
    Ok(check)
}

fn map_in(members: &Members, key: &str) -> Result<Members, String> {
    match members.get(key) {
        None | Some(Value::Null) => Ok(Members::new()),
        Some(Value::Object(map)) => Ok(map.clone()),
        Some(_) => Err(format!("the Occopus input {key} must be a map")),
    }
}

/// The keys and strings, at any depth, that contain Jinja syntax.
fn jinja_in(value: &Value) -> BTreeSet<&str> {
    let is_jinja = |text: &&str| JINJA_MARKS.iter().any(|mark| text.contains(mark));
    match value {
        Value::String(text) => Some(text.as_str()).into_iter().filter(is_jinja).collect(),
        Value::Array(items) => items.iter().flat_map(jinja_in).collect(),
        Value::Object(members) => {
            let keys = members.keys().map(String::as_str).filter(is_jinja);
            keys.chain(members.values().flat_map(jinja_in)).collect()
        }
        _ => BTreeSet::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Types;

    fn resource_of(cloud: &str, properties: Value, inputs: Value) -> Result<Value, String> {
        let node = Node {
            types: Types(vec![format!("tosca.nodes.MiCADO.{cloud}.Compute")]),
            properties: properties.as_object().unwrap().clone(),
            ..Node::default()
        };
        resource(&node, inputs.as_object().unwrap()).map(Value::Object)
    }

    #[test]
    fn cloudbrokers_properties_overwrite_its_description_and_leave_the_context_out() {
        let properties = json!({"dynamic_domain_name": "d", "size": 2, "context": {}});
        let inputs = json!({"endpoint": "e", "resource": {"description": {"size": 1, "kept": 1}}});
        assert_eq!(
            resource_of("CloudBroker", properties, inputs).unwrap()["description"],
            json!({"dynamic_domain_names": {"dynamic_domain_name": "d"}, "size": 2, "kept": 1})
        );
    }

    #[test]
    fn only_the_type_and_the_inputs_choose_the_cloud_and_its_endpoint() {
        let properties = json!({"endpoint": "other", "type": "docker"});
        let inputs = json!({"endpoint": "outer", "resource": {"endpoint": "inner"}});
        let resource = resource_of("Nova", properties.clone(), inputs.clone());
        assert_eq!(resource.unwrap(), json!({"type": "nova", "endpoint": "inner"}));
        assert!(resource_of("Nova", properties, json!({})).unwrap_err().contains("`endpoint`"));
        assert!(resource_of("Azure", json!({}), inputs).unwrap_err().contains("no cloud"));
    }
}
