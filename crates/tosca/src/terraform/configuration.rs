//! The blocks and files that the nodes add up to.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{COUNTS, Cloud, Counts, FOLDER, MAIN, Machine};
use crate::Part;

/// Terraform blocks by type. Each block is an object whose only key is its name.
type Blocks = BTreeMap<&'static str, Vec<Value>>;

#[derive(Default)]
pub struct Configuration {
    providers: BTreeMap<Cloud, Value>,
    data: Blocks,
    resources: Blocks,
    outputs: Map<String, Value>,
    part: Part,
}

impl Configuration {
    /// Sets a cloud's provider block. There is one for each cloud, so a node that needs different
    /// arguments is refused.
    pub fn provider(&mut self, machine: &mut Machine<'_>, cloud: Cloud, arguments: Value) {
        let arguments = without_nulls(arguments);
        if *self.providers.entry(cloud).or_insert_with(|| arguments.clone()) != arguments {
            machine.refuse(format!(
                "its region, endpoint or project differs from an earlier {cloud} node's; give \
                 them the same, or deploy them as two applications"
            ));
        }
    }

    pub fn data(&mut self, kind: &'static str, name: &str, arguments: Value) {
        self.data.entry(kind).or_default().push(json!({name: without_nulls(arguments)}));
    }

    pub fn resource(&mut self, kind: &'static str, name: &str, arguments: Value) {
        self.resources.entry(kind).or_default().push(json!({name: without_nulls(arguments)}));
    }

    pub fn output(&mut self, node: &str, value: Value) {
        self.outputs.insert(node.to_owned(), json!({"value": without_nulls(value)}));
    }

    pub fn file(&mut self, name: &str, text: String) {
        self.part.files.insert(format!("{FOLDER}{name}"), text);
    }

    pub fn private_file(&mut self, name: &str, text: String) {
        self.part.private.insert(format!("{FOLDER}{name}"), text);
    }

    pub fn into_part(mut self, counts: &Counts) -> Part {
        let by_provider = |value: fn(Cloud, &Value) -> Value| -> Value {
            self.providers
                .iter()
                .map(|(&cloud, arguments)| (cloud.provider(), value(cloud, arguments)))
                .collect()
        };
        let main = without_nulls(json!({
            "terraform": {"required_providers": by_provider(|cloud, _| cloud.requirement())},
            "provider": by_provider(|_, arguments| arguments.clone()),
            "variable": Value::from_iter(counts.keys().map(|node| (node, json!({})))),
            "data": (!self.data.is_empty()).then_some(&self.data),
            "resource": self.resources,
            "output": self.outputs,
        }));
        self.file(MAIN, format!("{main:#}\n"));
        self.file(COUNTS, format!("{:#}\n", json!(counts)));
        self.part
    }
}

/// An expression that lists one attribute of each of a resource's instances.
pub fn each(kind: &str, name: &str, attribute: &str) -> String {
    format!("${{[for i in {kind}.{name} : i.{attribute}]}}")
}

/// An expression for an attribute of the instance that has the current key.
pub fn sibling(kind: &str, name: &str, attribute: &str) -> String {
    format!("${{{kind}.{name}[each.key].{attribute}}}")
}

fn without_nulls(value: Value) -> Value {
    let Value::Object(members) = value else { return value };
    let given = members.into_iter().filter(|(_, member)| !member.is_null());
    given.map(|(key, member)| (key, without_nulls(member))).collect()
}
