//! A topology's policies.

use super::Context;
use super::functions::Scope;
use super::schema::{Rules, values};
use super::tree::Item;
use super::types::Kind;
use crate::Policy;

const KEYS: &[&str] = &["type", "description", "metadata", "targets", "properties", "triggers"];

impl Context<'_> {
    pub fn policies(&self, topology: &Item) -> Vec<Policy> {
        let policies = self.report.named_list(topology, "policies").into_iter();
        policies.filter_map(|(name, item)| self.policy(name, item)).collect()
    }

    fn policy(&self, name: &str, item: &Item) -> Option<Policy> {
        let (what, scope) = (format!("the policy `{name}`"), Scope::default());
        self.report.keys(item, &what, KEYS);
        self.report.unused(item, &["triggers"]);
        let targets = self.report.list(item, "targets").iter();
        let targets = targets.flat_map(|target| self.nodes_named(&self.evaluate(target, scope)));
        let targets = targets.map(|node| node.name.clone()).collect();
        let of = self.types.of(Kind::Policy, item, &what).filter(|_| !self.report.is_spent())?;
        let properties = values(&self.properties(item, &what, &of, scope, Rules::Policy));
        let (name, place, types) = (name.to_owned(), item.place(), of.names.clone());
        Some(Policy { name, place, types, targets, properties })
    }
}
