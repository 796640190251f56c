//! Which nodes there are, after substitution and `instance_count`, and what each name refers to.

use std::collections::BTreeMap;
use std::rc::Rc;

use formats::listing;

use super::documents::{Document, Documents};
use super::functions::Scope;
use super::report::{Report, names_in};
use super::tree::Item;
use super::types::{Kind, Type};
use super::{Context, requirements};

const MAX_NODES: usize = 1000;
const MAX_NAME_BYTES: usize = 200;
#[rustfmt::skip]
const KEYS: &[&str] = &[
    "type", "description", "metadata", "directives", "properties", "attributes", "requirements",
    "capabilities", "interfaces", "artifacts", "occurrences", "instance_count",
];

/// Imported files by the node type that they implement.
pub type Substitutes<'a> = BTreeMap<&'a str, &'a Document>;

#[derive(Default)]
pub struct Layout<'a> {
    pub slots: Vec<Slot<'a>>,
    /// Indexes into `slots`, by name. A substituted node's name maps to all nodes that replace it.
    names: BTreeMap<String, Vec<usize>>,
}

/// A node that is yet to be evaluated.
#[derive(Clone)]
pub struct Slot<'a> {
    pub name: String,
    pub item: &'a Item,
    pub of: Option<Rc<Type<'a>>>,
    pub occurrences: Option<(u64, Option<u64>)>,
    /// The node's index among its `instance_count` copies, from zero.
    pub index: Option<usize>,
    /// The substituted node that this one replaces, and whose requirements it inherits.
    pub replaces: Option<Rc<Slot<'a>>>,
}

pub fn substitutes<'a>(documents: &'a Documents, report: &Report) -> Substitutes<'a> {
    let topology = |document: &'a Document| document.root.get("topology_template");
    let nodes = documents.all.first().and_then(|entry| topology(entry)?.get("node_templates"));
    let nodes = nodes.map(Item::entries).unwrap_or_default();
    let mut substitutes = Substitutes::new();
    for document in documents.all.iter().skip(1) {
        let Some(topology) = topology(document) else { continue };
        let mapping = topology.get("substitution_mappings");
        let name = mapping.and_then(|mapping| mapping.get("node_type")?.text());
        match name.filter(|name| nodes.iter().any(|(_, node)| type_name(node) == Some(name))) {
            None => report.warn(topology, "this topology replaces no node, so it has no effect"),
            Some(name) => {
                if substitutes.insert(name, document).is_some() {
                    report.refuse(topology, format!("another import implements `{name}` too"));
                }
            }
        }
    }
    substitutes
}

impl<'a> Context<'a> {
    pub fn lay_out(&self, entry: &'a Document, substitutes: &Substitutes<'a>) -> Layout<'a> {
        let (mut singles, mut copies) = (Vec::new(), Vec::new());
        let mut add = |slot: Slot<'a>, count: Option<usize>| {
            if count.unwrap_or(1) > MAX_NODES - singles.len() - copies.len() {
                self.report.refuse(slot.item, format!("there are more than {MAX_NODES} nodes"));
                return None;
            }
            match count {
                None => singles.push(slot),
                Some(count) => copies.extend((0..count).map(|index| slot.copy(index))),
            }
            Some(())
        };
        self.slots(entry).try_for_each(|(slot, count)| {
            let Some(document) = type_name(slot.item).and_then(|name| substitutes.get(name)) else {
                return add(slot, count);
            };
            let unused =
                ["properties", "capabilities", "interfaces", "artifacts", "instance_count"];
            self.report.unused(slot.item, &unused);
            let replaces = Some(Rc::new(slot));
            let mut inner = self.slots(document);
            inner.try_for_each(|(slot, count)| {
                add(Slot { replaces: replaces.clone(), ..slot }, count)
            })
        });
        singles.append(&mut copies);
        Layout::new(singles, self.report)
    }

    /// The nodes that a name refers to. Reports an error if there is none.
    pub fn nodes_named(&self, name: &Item) -> Vec<&Slot<'a>> {
        let Layout { slots, names } = &self.layout;
        let found = name.text().and_then(|name| names.get(&normalise(name)));
        if found.is_none() && !name.is_unknown() && !self.report.is_spent() {
            let message = format!("there is no node {}", name.quoted());
            self.report.refuse(name, format!("{message}; there are {}", names_in(names)));
        }
        let found = found.filter(|all| self.report.afford(name, all.len() * MAX_NAME_BYTES));
        found.into_iter().flatten().filter_map(|&index| slots.get(index)).collect()
    }

    pub fn single_node(&self, name: &Item) -> Option<&Slot<'a>> {
        let nodes = self.nodes_named(name);
        if nodes.len() > 1 {
            let names = listing(nodes.iter().map(|node| &node.name));
            self.report
                .refuse(name, format!("several nodes replace this one; name one of {names}"));
            return None;
        }
        nodes.first().copied()
    }

    /// A file's nodes, each with its `instance_count`.
    fn slots(&self, document: &'a Document) -> impl Iterator<Item = (Slot<'a>, Option<usize>)> {
        let topology = document.root.get("topology_template");
        let nodes = topology
            .map(|topology| self.report.map(topology, "node_templates"))
            .unwrap_or_default();
        nodes.into_iter().filter_map(move |(name, item)| {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
            if name.is_empty() || name.len() > MAX_NAME_BYTES || !name.bytes().all(is_plain) {
                let rule = format!("up to {MAX_NAME_BYTES} letters, digits, `-`, `_` and `.`");
                self.report.refuse(item, format!("a node's name is made of {rule}"));
                return None;
            }
            let what = format!("the node `{name}`");
            self.report.keys(item, &what, KEYS);
            self.report.unused(item, &["directives", "attributes"]);
            let of = self.types.of(Kind::Node, item, &what);
            for key in ["occurrences", "instance_count"] {
                if let Some(it) = item.get(key).filter(|_| !document.has_occurrences()) {
                    self.report.refuse(it, format!("`{key}` needs tosca_simple_yaml_1_3"));
                }
            }
            let occurrences = item.get("occurrences").and_then(|range| self.occurrences(range));
            let count = item.get("instance_count").and_then(|count| self.count(count, occurrences));
            let name = normalise(name);
            Some((Slot { name, item, of, occurrences, index: None, replaces: None }, count))
        })
    }

    fn occurrences(&self, item: &Item) -> Option<(u64, Option<u64>)> {
        let item = self.evaluate(item, Scope::default());
        if let [least, most] = item.items()
            && let Some(least) = least.number()
            && (most.text() == Some("UNBOUNDED") || most.number() >= Some(least))
        {
            return Some((least, most.number()));
        }
        self.report.refuse(&item, "`occurrences` must be [LEAST, MOST] or [LEAST, UNBOUNDED]");
        None
    }

    fn count(&self, item: &Item, occurrences: Option<(u64, Option<u64>)>) -> Option<usize> {
        let item = self.evaluate(item, Scope::default());
        let (least, most) = occurrences.unwrap_or((0, None));
        match item.number() {
            Some(count) if (least..=most.unwrap_or(u64::MAX)).contains(&count) => {
                return Some(count.try_into().unwrap_or(usize::MAX));
            }
            Some(_) => self.report.refuse(&item, "`instance_count` lies outside `occurrences`"),
            None if item.is_null() => return None,
            None if item.is_unknown() => {}
            None => self.report.refuse(&item, "`instance_count` must be a whole number"),
        }
        // After an error, go on with one copy, which is enough to find further errors.
        Some(1)
    }
}

impl<'a> Layout<'a> {
    fn new(slots: Vec<Slot<'a>>, report: &Report) -> Self {
        let (mut names, mut replaced) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for (index, slot) in slots.iter().enumerate() {
            if names.insert(slot.name.clone(), vec![index]).is_some() {
                let message = format!("two nodes end up with the name `{}`; rename one", slot.name);
                report.refuse(slot.item, message);
            }
            if let Some(outer) = &slot.replaces {
                replaced.entry(outer.name.clone()).or_default().push(index);
            }
        }
        names.append(&mut replaced);
        Self { slots, names }
    }
}

impl<'a> Slot<'a> {
    /// The unevaluated target of the node's first requirement with this name.
    pub fn target(&self, name: &str) -> Option<&'a Item> {
        let own = self.item.get("requirements").map(Item::items).unwrap_or_default();
        match own.iter().find_map(|requirement| requirement.get(name)) {
            Some(requirement) => requirements::target(requirement),
            None => self.replaces.as_ref()?.target(name),
        }
    }

    fn copy(&self, index: usize) -> Self {
        Self { name: format!("{}-{}", self.name, index + 1), index: Some(index), ..self.clone() }
    }
}

fn type_name(node: &Item) -> Option<&str> {
    node.get("type")?.text()
}

fn normalise(name: &str) -> String {
    name.replace(['_', '.'], "-")
}
