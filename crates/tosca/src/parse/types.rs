//! Type definitions and their inheritance. An imported type is checked when it is first used.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;

use super::documents::Documents;
use super::report::Report;
use super::tree::Item;
use crate::Types;

const MAX_ANCESTORS: usize = 32;
#[rustfmt::skip]
const KEYS: &[&str] = &[
    "derived_from", "description", "version", "metadata", "properties", "attributes",
    "requirements", "capabilities", "interfaces", "artifacts", "constraints", "type", "targets",
    "triggers", "valid_source_types", "valid_target_types", "key_schema", "entry_schema",
];
#[rustfmt::skip]
pub const PRIMITIVES: &[&str] = &[
    "string", "integer", "float", "boolean", "list", "map", "timestamp", "version", "range",
    "scalar-unit.size", "scalar-unit.time", "scalar-unit.frequency", "secret",
];

static NORMATIVE: LazyLock<Item> = LazyLock::new(|| {
    Item::read("the built-in types", include_bytes!("normative.yaml")).unwrap_or_default().0
});

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Node,
    Policy,
    Data,
    Capability,
    Relationship,
}

pub type Members<'a> = BTreeMap<&'a str, &'a Item>;
type ByName<'a, T> = BTreeMap<(Kind, &'a str), T>;

/// A type with all that it inherits. A member that is declared again is replaced whole.
#[derive(Default)]
pub struct Type<'a> {
    pub name: &'a str,
    pub names: Types,
    /// The type's own definition, and then those of its ancestors.
    pub lineage: Vec<&'a Item>,
    /// The primitive that a data type such as `PortDef` derives from.
    pub primitive: Option<&'a str>,
    pub properties: Members<'a>,
    pub requirements: Members<'a>,
    pub capabilities: Members<'a>,
    pub interfaces: Members<'a>,
    pub artifacts: Members<'a>,
}

pub struct Registry<'a> {
    report: &'a Report,
    has_gaps: bool,
    definitions: BTreeMap<Kind, Members<'a>>,
    resolved: RefCell<ByName<'a, Option<Rc<Type<'a>>>>>,
}

impl Kind {
    const ALL: [Self; 5] =
        [Self::Node, Self::Policy, Self::Data, Self::Capability, Self::Relationship];

    /// The kind's section in a file, and the prefix that a normative type's short name omits.
    fn spelling(self) -> (&'static str, &'static str) {
        match self {
            Self::Node => ("node_types", "tosca.nodes."),
            Self::Policy => ("policy_types", "tosca.policies."),
            Self::Data => ("data_types", "tosca.datatypes.network."),
            Self::Capability => ("capability_types", "tosca.capabilities."),
            Self::Relationship => ("relationship_types", "tosca.relationships."),
        }
    }
}

impl<'a> Registry<'a> {
    /// Collects type definitions. Of duplicates, the entry file's wins, or else the last one read.
    pub fn new(documents: &'a Documents, report: &'a Report) -> Self {
        let defined_in = |root: &'a Item| {
            Kind::ALL.into_iter().flat_map(move |kind| {
                let section = report.map(root, kind.spelling().0);
                section.into_iter().map(move |(name, definition)| ((kind, name), definition))
            })
        };
        let mut roots = documents.all.iter().map(|document| &*document.root);
        let own: Vec<_> = roots.next().into_iter().flat_map(defined_in).collect();
        let mut written = ByName::new();
        for (key, definition) in roots.flat_map(defined_in).chain(own.iter().copied()) {
            if let Some(loser) = written.insert(key, definition)
                && loser.value() != definition.value()
            {
                let file = definition.place().file;
                report.warn(loser, format!("`{}` is replaced by its definition in {file}", key.1));
            }
        }
        let mut definitions = BTreeMap::<Kind, Members<'a>>::new();
        for ((kind, name), definition) in defined_in(&NORMATIVE).chain(written) {
            definitions.entry(kind).or_default().insert(name, definition);
        }
        let has_gaps = documents.has_gaps;
        let registry = Self { report, has_gaps, definitions, resolved: RefCell::default() };
        for ((kind, name), _) in own {
            registry.find(kind, name);
        }
        registry
    }

    /// The type that `name` names. Reports an error if there is none.
    pub fn require(&self, kind: Kind, name: &Item) -> Option<Rc<Type<'a>>> {
        let (full_name, _) = self.definition_of(kind, name)?;
        self.find(kind, full_name)
    }

    /// The type that a node or a policy says it has.
    pub fn of(&self, kind: Kind, item: &Item, what: &str) -> Option<Rc<Type<'a>>> {
        if item.get("type").is_none() {
            self.report.refuse(item, format!("{what} needs a `type`"));
        }
        self.require(kind, item.get("type")?)
    }

    pub fn find(&self, kind: Kind, name: &str) -> Option<Rc<Type<'a>>> {
        let (name, definition) = self.definition(kind, name)?;
        let mut resolved = self.resolved.borrow_mut();
        let resolve = || self.resolve(kind, name, definition).map(Rc::new);
        resolved.entry((kind, name)).or_insert_with(resolve).clone()
    }

    fn definition(&self, kind: Kind, name: &str) -> Option<(&'a str, &'a Item)> {
        let definitions = self.definitions.get(&kind)?;
        let in_full = || format!("{}{}", kind.spelling().1, name.trim_start_matches("tosca:"));
        let found = definitions.get_key_value(name);
        let (name, definition) = found.or_else(|| definitions.get_key_value(&*in_full()))?;
        Some((name, definition))
    }

    fn definition_of(&self, kind: Kind, name: &Item) -> Option<(&'a str, &'a Item)> {
        let found = name.text().and_then(|name| self.definition(kind, name));
        if found.is_none() && !self.has_gaps && !name.is_unknown() {
            let (name_in_quotes, section) = (name.quoted(), kind.spelling().0);
            let remedy = format!("define it under `{section}`, or import the file that does");
            self.report.refuse(name, format!("there is no type {name_in_quotes}; {remedy}"));
        }
        found
    }

    fn resolve(&self, kind: Kind, name: &'a str, mut definition: &'a Item) -> Option<Type<'a>> {
        let names = Types(vec![name.to_owned()]);
        let mut it = Type { name, names, lineage: vec![definition], ..Type::default() };
        while let Some(parent) = definition.get("derived_from").or(definition.get("type")) {
            it.primitive =
                parent.text().filter(|name| kind == Kind::Data && PRIMITIVES.contains(name));
            if it.primitive.is_some() {
                break;
            }
            let (parent_name, parent_definition) = self.definition_of(kind, parent)?;
            if it.names.is(parent_name) {
                self.report.refuse(parent, format!("`{parent_name}` derives from itself"));
                return None;
            }
            if it.lineage.len() > MAX_ANCESTORS {
                let message = format!("`{name}` has more than {MAX_ANCESTORS} ancestors");
                self.report.refuse(parent, message);
                return None;
            }
            definition = parent_definition;
            it.names.0.push(parent_name.to_owned());
            it.lineage.push(definition);
        }
        for (definition, name) in it.lineage.iter().zip(&it.names.0).rev() {
            if !self.report.afford(definition, name.len() + definition.weight()) {
                return None;
            }
            self.report.keys(definition, &format!("the type `{name}`"), KEYS);
            it.properties.extend(self.report.map(definition, "properties"));
            it.requirements.extend(self.report.named_list(definition, "requirements"));
            it.capabilities.extend(self.report.map(definition, "capabilities"));
            it.interfaces.extend(self.report.map(definition, "interfaces"));
            it.artifacts.extend(self.report.map(definition, "artifacts"));
        }
        Some(it)
    }
}

impl Type<'_> {
    /// The approximate cost, in bytes, of checking a value against this type and copying its names.
    pub fn weight(&self) -> usize {
        let members = [&self.properties, &self.requirements, &self.interfaces];
        let members = members.into_iter().flat_map(BTreeMap::keys).map(|name| name.len() + 16);
        members.chain(self.names.0.iter().map(String::len)).sum()
    }
}
