//! One node template, evaluated and checked against its type.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::Context;
use super::functions::Scope;
use super::layout::Slot;
use super::report::names_in;
use super::schema::{Properties, Rules, values};
use super::tree::Item;
use super::types::{Kind, Type};
use crate::{Artifact, Node};

impl<'a> Context<'a> {
    pub fn node(&self, slot: &Slot<'a>) -> Option<Node> {
        let of =
            slot.of.as_deref().filter(|_| self.report.afford(slot.item, slot.item.weight()))?;
        let what = format!("the node `{}`", slot.name);
        let properties = self.properties(slot.item, &what, of, Scope::of(slot), Rules::Strict);
        self.check_object_names(of, &properties);
        self.check_repositories(slot);
        let keys = |item: &Item| item.entries().iter().map(|&(key, _)| key.to_owned()).collect();
        let maps = properties.iter().filter(|(_, item)| item.is_map());
        Some(Node {
            name: slot.name.clone(),
            place: slot.item.place(),
            types: of.names.clone(),
            properties: values(&properties),
            key_order: maps.map(|(name, item)| (name.clone(), keys(item))).collect(),
            interfaces: self.interfaces(slot, of),
            requirements: self.requirements(slot),
            capabilities: self.capabilities(slot, of),
            image: self.image(slot, of, &properties),
            occurrences: slot.occurrences,
        })
    }

    fn check_object_names(&self, of: &Type<'a>, properties: &Properties) {
        if !of.names.0.iter().any(|name| name.starts_with("tosca.nodes.MiCADO.")) {
            return;
        }
        for key in ["name", "container_name"] {
            if let Some(name) = properties.get(key).filter(|name| name.spelled().contains('_')) {
                self.report.refuse(name, format!("`{key}` cannot have an underscore; use `-`"));
            }
        }
    }

    fn check_repositories(&self, slot: &Slot<'a>) {
        slot.item.walk(&mut |key, item| {
            if key != "repository" {
                return;
            }
            let name = self.evaluate(item, Scope::of(slot));
            if name.text().is_some_and(|name| !self.repositories.contains_key(name)) {
                let known = names_in(&self.repositories);
                let message = format!("there is no repository {}", name.quoted());
                self.report.refuse(item, format!("{message}; `repositories` has {known}"));
            }
        });
    }

    fn capabilities(&self, slot: &Slot<'a>, of: &Type<'a>) -> BTreeMap<String, Map<String, Value>> {
        let capability = |(name, item): (&str, &Item)| {
            let Some(definition) = of.capabilities.get(name) else {
                let known = names_in(&of.capabilities);
                let message = format!("`{}` has no capability `{name}`; it has {known}", of.name);
                self.report.refuse(item, message);
                return None;
            };
            let what = format!("the capability `{name}`");
            self.report.keys(item, &what, &["properties", "attributes"]);
            let of = self.types.require(Kind::Capability, definition.or_its("type")?)?;
            let properties = self.properties(item, &what, &of, Scope::of(slot), Rules::Strict);
            Some((name.to_owned(), values(&properties)))
        };
        self.report.map(slot.item, "capabilities").into_iter().filter_map(capability).collect()
    }

    fn image(&self, slot: &Slot<'a>, of: &Type<'a>, properties: &Properties) -> Option<Artifact> {
        let mut written = None;
        for (name, item) in self.report.map(slot.item, "artifacts") {
            match name {
                "image" => written = Some(item),
                _ => self.report.warn(item, "an artifact other than `image` has no effect"),
            }
        }
        // MiCADO's types declare an artifact that only repeats the property.
        let inherited = of.artifacts.get("image").filter(|_| !properties.contains_key("image"));
        let artifact = self.evaluate(written.or(inherited.copied())?, Scope::of(slot));
        let file = artifact.or_its("file");
        if written.is_some() && !file.is_some_and(|file| file.text().is_some() || file.is_unknown())
        {
            self.report.refuse(&artifact, "the artifact `image` needs the image's name as `file`");
        }
        let repository = artifact.get("repository").and_then(Item::text).map(str::to_owned);
        Some(Artifact { file: file?.text()?.to_owned(), repository })
    }
}
