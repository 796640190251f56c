//! A node's links to other nodes.

use std::collections::BTreeSet;
use std::rc::Rc;

use formats::listing;

use super::Context;
use super::functions::{Scope, is_call};
use super::layout::Slot;
use super::report::names_in;
use super::schema::{Rules, values};
use super::tree::Item;
use super::types::{Kind, Type};
use crate::Requirement;

impl<'a> Context<'a> {
    /// The node's own requirements, and then those of the node that it replaces.
    pub fn requirements(&self, slot: &Slot<'a>) -> Vec<Requirement> {
        let mut requirements = Vec::new();
        for owner in [Some(slot), slot.replaces.as_deref()].into_iter().flatten() {
            let Some(of) = owner.of.as_deref() else { continue };
            for (name, item) in self.report.named_list(owner.item, "requirements") {
                if !self.report.afford(item, item.weight() + of.weight()) {
                    return requirements;
                }
                let link = self.link(name, item, of, Scope::of(owner));
                let Some(target) = target(item) else {
                    self.report.refuse(item, format!("the requirement `{name}` needs a `node`"));
                    continue;
                };
                let nodes = self.nodes_named(&self.evaluate(target, Scope::of(owner)));
                let Some((link, weight)) = link else { continue };
                let nodes = nodes.into_iter().take_while(|_| self.report.afford(item, weight));
                let to = |node: &Slot<'a>| Requirement { node: node.name.clone(), ..link.clone() };
                requirements.extend(nodes.map(to));
            }
        }
        requirements
    }

    /// Builds a requirement without its target, and returns it with the size in bytes of a copy.
    fn link(
        &self,
        name: &str,
        item: &Item,
        of: &Type<'a>,
        scope: Scope<'_, 'a>,
    ) -> Option<(Requirement, usize)> {
        let Some(definition) = of.requirements.get(name) else {
            let known = names_in(&of.requirements);
            let message = format!("`{}` has no requirement `{name}`; it has {known}", of.name);
            self.report.refuse(item, message);
            return None;
        };
        if item.has("node") {
            let keys = ["node", "relationship", "capability", "occurrences"];
            self.report.keys(item, &format!("the requirement `{name}`"), &keys);
        }
        let mut link = Requirement { name: name.to_owned(), ..Requirement::default() };
        let relationship = match (relationship_type(item), relationship_type(definition)) {
            (Some(written), _) => self.supported(written, of)?,
            (None, Some(declared)) => self.types.require(Kind::Relationship, declared)?,
            (None, None) => self.types.find(Kind::Relationship, "tosca.relationships.Root")?,
        };
        link.relationship = relationship.names.clone();
        let mut weight = name.len() + relationship.weight();
        if let Some(long) = item.get("relationship").filter(|relationship| relationship.is_map()) {
            let what = format!("the relationship `{}`", relationship.name);
            self.report.keys(long, &what, &["type", "properties"]);
            let properties =
                self.properties(long, &what, &relationship, scope, Rules::Relationship);
            weight +=
                properties.iter().map(|(key, value)| key.len() + value.weight()).sum::<usize>();
            link.properties = values(&properties);
        }
        Some((link, weight))
    }

    /// The relationship type, if one of the node type's requirements declares it or its ancestor.
    fn supported(&self, name: &Item, of: &Type<'a>) -> Option<Rc<Type<'a>>> {
        let declared = of
            .requirements
            .values()
            .filter_map(|requirement| relationship_type(requirement)?.text());
        let find = |name| self.types.find(Kind::Relationship, name);
        let declared: BTreeSet<&str> =
            declared.filter_map(|type_name| Some(find(type_name)?.name)).collect();
        let found = name.text().and_then(find);
        let found =
            found.filter(|candidate| declared.iter().any(|parent| candidate.names.is(parent)));
        if found.is_none() {
            let message = format!("`{}` has no relationship {}", of.name, name.quoted());
            self.report.refuse(name, format!("{message}; it has {}", listing(declared)));
        }
        found
    }
}

/// What a requirement points at: the short form's name or function, or the long form's `node`.
pub fn target(requirement: &Item) -> Option<&Item> {
    match requirement.only_entry() {
        Some((key, value)) if is_call(key, value) => Some(requirement),
        _ => requirement.or_its("node"),
    }
}

fn relationship_type(requirement: &Item) -> Option<&Item> {
    requirement.get("relationship")?.or_its("type")
}
