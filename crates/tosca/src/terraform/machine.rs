//! One compute node's arguments. Values are escaped, Terraform's meta-arguments are refused, and
//! each argument can be taken only once.

use std::fmt::Display;

use serde_json::{Map, Value};

use super::{CLOUD_INIT, INTERFACE, text};
use crate::{Findings, Node};

/// Arguments that Terraform itself interprets. Some run commands, or choose other credentials.
const META_ARGUMENTS: [&str; 9] = [
    "provisioner",
    "connection",
    "lifecycle",
    "count",
    "for_each",
    "depends_on",
    "providers",
    "dynamic",
    "_",
];
/// Maps whose keys the user chooses, and which are not searched for meta-arguments.
const FREE_MAPS: [&str; 2] = ["tags", "volume_tags"];
/// Terraform forbids these as variable names, and each node becomes a variable.
const RESERVED_NAMES: [&str; 7] =
    ["source", "version", "provider", "providers", "count", "lifecycle", "locals"];

pub struct Machine<'a> {
    pub application: &'a str,
    pub name: &'a str,
    pub node: &'a Node,
    /// The escaped arguments that have not been taken yet.
    arguments: Map<String, Value>,
    findings: &'a mut Findings,
}

/// An argument as it was written. The interface's inputs override the properties.
pub fn given<'a>(node: &'a Node, key: &str) -> Option<&'a Value> {
    let sources = node.interface(INTERFACE).into_iter().chain([&node.properties]);
    sources.filter_map(|source| source.get(key)).find(|value| !value.is_null())
}

impl<'a> Machine<'a> {
    pub fn new(application: &'a str, node: &'a Node, findings: &'a mut Findings) -> Self {
        let name = node.name.as_str();
        let mut machine = Self { application, name, node, arguments: Map::new(), findings };
        if !is_identifier(name) || RESERVED_NAMES.contains(&name) {
            machine.refuse(
                "Terraform cannot take this name; use up to 63 letters, digits and hyphens, \
                 beginning with a letter, and none of its reserved words",
            );
        }
        let all = node.properties.iter().chain(node.interface(INTERFACE).into_iter().flatten());
        for (key, value) in all.filter(|(key, value)| *key != "context" && !value.is_null()) {
            match meta_argument(key, value) {
                Some(word) => machine.refuse_meta_argument(word),
                None if is_identifier(key) => {
                    machine.arguments.insert(key.clone(), text::literal(value));
                }
                None => machine.refuse(format!("{key:?} is not the name of an argument")),
            }
        }
        machine
    }

    /// Takes an argument. An absent one is null, which leaves it out of the configuration.
    pub fn take(&mut self, key: &str) -> Value {
        self.arguments.remove(key).unwrap_or_default()
    }

    /// Takes all of `keys`, and returns the first value that was given.
    pub fn take_any(&mut self, keys: &[&str]) -> Value {
        let values = Vec::from_iter(keys.iter().map(|key| self.take(key)));
        values.into_iter().find(|value| !value.is_null()).unwrap_or_default()
    }

    pub fn take_or(&mut self, key: &str, default: &str) -> Value {
        self.arguments.remove(key).unwrap_or_else(|| default.into())
    }

    pub fn flag(&mut self, key: &str) -> bool {
        let value = self.take(key);
        value == true || value.as_str().is_some_and(|text| text.eq_ignore_ascii_case("true"))
    }

    pub fn need(&mut self, key: &str) -> Value {
        let value = self.take(key);
        if value.is_null() {
            self.refuse(format!("Terraform needs `{key}`; give it as a property or an input"));
        }
        value
    }

    pub fn take_rest(&mut self) -> Map<String, Value> {
        // Only Nova has a `provider` input, and has taken it. Elsewhere it is a meta-argument.
        if self.arguments.remove("provider").is_some() {
            self.refuse_meta_argument("provider");
        }
        std::mem::take(&mut self.arguments)
    }

    pub fn report_unused(mut self) {
        for key in self.take_rest().keys() {
            let message = format!("node {}: `{key}` has no effect with Terraform", self.name);
            self.findings.warn(&self.node.place, message);
        }
    }

    pub fn refuse(&mut self, problem: impl Display) {
        self.findings.refuse(&self.node.place, format!("node {}: {problem}", self.name));
    }

    pub fn for_each(&self) -> String {
        format!("${{toset(var.{})}}", self.name)
    }

    /// The name of one instance, or of a thing that each instance has.
    pub fn keyed(&self, suffix: &str) -> String {
        text::keyed(&format!("{}{suffix}", self.name))
    }

    /// An expression that reads the node's cloud-init. `function` is `file` or `filebase64`,
    /// neither of which evaluates the content.
    pub fn cloud_init(&self, function: &str) -> String {
        format!("${{{function}(\"${{path.module}}/{}{CLOUD_INIT}\")}}", self.name)
    }

    fn refuse_meta_argument(&mut self, word: &str) {
        self.refuse(format!(
            "`{word}` is a meta-argument of Terraform, which a template may not set; remove it"
        ));
    }
}

fn is_identifier(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    name.len() <= 63
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(is_plain)
}

fn meta_argument<'a>(key: &'a str, value: &'a Value) -> Option<&'a str> {
    match value {
        _ if META_ARGUMENTS.contains(&key) => Some(key),
        Value::Object(_) if FREE_MAPS.contains(&key) => None,
        Value::Object(members) => {
            members.iter().find_map(|(key, member)| meta_argument(key, member))
        }
        Value::Array(items) => items.iter().find_map(|item| meta_argument(key, item)),
        _ => None,
    }
}
