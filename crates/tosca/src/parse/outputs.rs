//! A topology's outputs.

use super::Context;
use super::functions::Scope;
use super::tree::Item;
use crate::Output;

impl Context<'_> {
    pub fn outputs(&self, topology: &Item) -> Vec<(String, Output)> {
        let outputs = self.report.map(topology, "outputs").into_iter();
        outputs
            .filter_map(|(name, item)| Some((name.to_owned(), self.output(name, item)?)))
            .collect()
    }

    fn output(&self, name: &str, item: &Item) -> Option<Output> {
        let (what, scope) = (format!("the output `{name}`"), Scope::default());
        self.report.keys(item, &what, &["value", "description", "type"]);
        let Some(value) = item.get("value") else {
            self.report.refuse(item, format!("{what} needs a `value`"));
            return None;
        };
        if let Some(("get_attribute", arguments)) = value.only_entry()
            && let [node, attribute] = self.evaluate(arguments, scope).items()
            && let Some(attribute) = attribute.text()
        {
            let node = self.single_node(node)?;
            // Each property is an attribute too, and is known already.
            if attribute != "tosca_name" && !node.of.as_ref()?.properties.contains_key(attribute) {
                let (node, attribute) = (node.name.clone(), attribute.to_owned());
                return Some(Output::Attribute { node, attribute });
            }
        }
        Some(Output::Value(self.evaluate(value, scope).value()))
    }
}
