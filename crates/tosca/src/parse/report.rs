//! Collects findings, checks the shape of sections, and enforces the budget that bounds all work.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use formats::listing;

use super::tree::{Item, Shape};
use crate::{Finding, Findings, Place};

/// The byte budget for everything that one parse reads, copies and computes.
const BUDGET: usize = 64 << 20;
const MAX_FINDINGS: usize = 200;
const MAX_MESSAGE_BYTES: usize = 2000;

#[derive(Default)]
pub struct Report {
    errors: RefCell<Vec<Finding>>,
    warnings: RefCell<Vec<Finding>>,
    spent: Cell<usize>,
}

impl Report {
    pub fn refuse(&self, at: &Item, message: impl ToString) {
        self.refuse_at(at.place(), at.trail.introduce(message.to_string()));
    }

    pub fn refuse_at(&self, place: Place, message: impl ToString) {
        self.note(&self.errors, place, message.to_string());
    }

    pub fn warn(&self, at: &Item, message: impl ToString) {
        self.note(&self.warnings, at.place(), at.trail.introduce(message.to_string()));
    }

    /// Charges `bytes` to the budget. Once that is exceeded, refuses the template and
    /// returns false.
    pub fn afford(&self, at: &Item, bytes: usize) -> bool {
        let before = self.spent.replace(self.spent.get().saturating_add(bytes));
        if before <= BUDGET && self.is_spent() {
            let message = format!(
                "with its imports, copies and functions, the template grows past the limit of {} MiB",
                BUDGET >> 20
            );
            self.errors.borrow_mut().push(Finding { place: at.place(), message });
        }
        !self.is_spent()
    }

    pub fn is_spent(&self) -> bool {
        self.spent.get() > BUDGET
    }

    /// The entries of the map that `parent` may have under `key`.
    pub fn map<'a>(&self, parent: &'a Item, key: &str) -> Vec<(&'a str, &'a Item)> {
        let Some(item) = parent.get(key) else { return Vec::new() };
        if !item.is_map() && !item.is_unknown() {
            self.refuse(
                item,
                format!("`{key}` must be a map; write `NAME: VALUE` lines beneath it"),
            );
        }
        item.entries()
    }

    /// The items of the list that `parent` may have under `key`.
    pub fn list<'a>(&self, parent: &'a Item, key: &str) -> &'a [Item] {
        let Some(item) = parent.get(key) else { return &[] };
        if !matches!(item.shape, Shape::List(_) | Shape::Unknown) {
            self.refuse(item, format!("`{key}` must be a list; write `- ITEM` lines beneath it"));
        }
        item.items()
    }

    /// The entries of a list of one-key maps, in which a key may repeat.
    pub fn named_list<'a>(&self, parent: &'a Item, key: &str) -> Vec<(&'a str, &'a Item)> {
        let items = self.list(parent, key);
        for item in items.iter().filter(|item| item.only_entry().is_none() && !item.is_unknown()) {
            let rule = "must be a map with one key; start each with `- `, and indent what is in it";
            self.refuse(item, format!("each item of `{key}` {rule}"));
        }
        items.iter().flat_map(Item::entries).collect()
    }

    /// Requires `item` to be null, or a map that has only `known` keys.
    pub fn keys(&self, item: &Item, what: &str, known: &[&str]) {
        if matches!(item.shape, Shape::Scalar(_) | Shape::List(_)) {
            self.refuse(item, format!("{what} must be a map, with keys among {}", listing(known)));
        }
        for (key, value) in item.entries().into_iter().filter(|(key, _)| !known.contains(key)) {
            self.refuse(value, format!("{what} cannot have `{key}`; it takes {}", listing(known)));
        }
    }

    /// Warns of those `keys` that are TOSCA, but that no adaptor acts on.
    pub fn unused(&self, item: &Item, keys: &[&str]) {
        for (key, value) in keys.iter().filter_map(|key| Some((key, item.get(key)?))) {
            self.warn(value, format!("`{key}` has no effect here"));
        }
    }

    /// Moves the findings to `findings`, sorted by file and line. Returns true if none is an error.
    pub fn finish(self, findings: &mut Findings) -> bool {
        let is_valid = self.errors.borrow().is_empty();
        for (ours, theirs) in
            [(self.errors, &mut findings.errors), (self.warnings, &mut findings.warnings)]
        {
            let mut ours = ours.into_inner();
            ours.sort_by_cached_key(|finding| (finding.place.file.clone(), finding.place.line));
            if ours.len() >= MAX_FINDINGS {
                let message = format!("only the first {MAX_FINDINGS} findings are shown");
                ours.push(Finding { place: Place::default(), message });
            }
            theirs.append(&mut ours);
        }
        is_valid
    }

    fn note(&self, list: &RefCell<Vec<Finding>>, place: Place, mut message: String) {
        // Drop findings once the budget is spent, since they may not be the author's mistakes.
        if !self.afford(&Item::default(), message.len() + place.file.len()) {
            return;
        }
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        let (mut list, finding) = (list.borrow_mut(), Finding { place, message });
        if list.len() < MAX_FINDINGS && !list.contains(&finding) {
            list.push(finding);
        }
    }
}

/// Lists a map's first keys for an error message, in a time that does not grow with the map.
pub fn names_in<K: AsRef<str>, V>(map: &BTreeMap<K, V>) -> String {
    const SHOWN: usize = 40;
    let shown = listing(map.keys().take(SHOWN));
    if map.len() > SHOWN { format!("{shown} and {} more", map.len() - SHOWN) } else { shown }
}
