//! Which adaptors take a node, and with what inputs.

use serde_json::{Map, Value};

use super::Context;
use super::functions::Scope;
use super::layout::Slot;
use super::report::names_in;
use super::tree::Item;
use super::types::Type;

const WITH_ADAPTORS: [&str; 3] = ["Kubernetes", "Terraform", "Occopus"];

type Inputs = Map<String, Value>;

impl<'a> Context<'a> {
    pub fn interfaces(&self, slot: &Slot<'a>, of: &Type<'a>) -> Vec<(String, Inputs)> {
        let mut interfaces = Vec::new();
        for (name, item) in self.report.map(slot.item, "interfaces") {
            let Some(declared) = of.interfaces.get(name) else {
                let known = names_in(&of.interfaces);
                let message = format!("`{}` has no interface `{name}`; it has {known}", of.name);
                self.report.refuse(item, message);
                continue;
            };
            if !WITH_ADAPTORS.contains(&name) {
                self.report.warn(item, format!("no adaptor acts on the interface `{name}`"));
            }
            self.check_operations(name, item);
            let mut inputs = self.inputs_of(create(declared), slot);
            overlay(&mut inputs, self.inputs_of(Some(item), slot));
            overlay(&mut inputs, self.inputs_of(create(item), slot));
            interfaces.push((name.to_owned(), inputs));
        }
        let written = slot.item.get("interfaces");
        for (&name, declared) in &of.interfaces {
            if operations(declared).has("create")
                && !written.is_some_and(|interfaces| interfaces.has(name))
            {
                interfaces.push((name.to_owned(), self.inputs_of(create(declared), slot)));
            }
        }
        interfaces
    }

    fn check_operations(&self, name: &str, interface: &Item) {
        let what = format!("the interface `{name}`");
        match interface.get("operations") {
            Some(operations) => {
                self.report.keys(interface, &what, &["operations", "inputs"]);
                self.report.keys(operations, &what, &["create"]);
            }
            None => self.report.keys(interface, &what, &["create", "inputs"]),
        }
        match create(interface) {
            Some(script) if script.text().is_some() => {
                self.report.warn(script, "an operation's script is never run");
            }
            Some(create) => {
                self.report.keys(create, "`create`", &["inputs", "description", "implementation"]);
                self.report.unused(create, &["implementation"]);
            }
            None => {}
        }
    }

    fn inputs_of(&self, owner: Option<&Item>, slot: &Slot<'a>) -> Inputs {
        let Some(inputs) = owner.and_then(|owner| owner.get("inputs")) else {
            return Inputs::new();
        };
        match self.evaluate(inputs, Scope::of(slot)).value() {
            Value::Object(inputs) => inputs,
            Value::Null => Inputs::new(),
            _ => {
                self.report.refuse(inputs, "`inputs` must be a map");
                Inputs::new()
            }
        }
    }
}

/// TOSCA 1.3 puts operations under a key of their own.
fn operations(interface: &Item) -> &Item {
    interface.get("operations").unwrap_or(interface)
}

fn create(interface: &Item) -> Option<&Item> {
    operations(interface).get("create")
}

/// Overrides `base` key by key, except that `spec` is merged one level deep.
fn overlay(base: &mut Inputs, over: Inputs) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(spec)), Value::Object(more)) if key == "spec" => spec.extend(more),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}
