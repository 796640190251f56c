//! A map's entries, once its merge keys are expanded and its repeated keys are gathered.

use std::collections::HashMap;
use std::rc::Rc;

use super::is_null;
use crate::yaml::tree::{Node, Shape};

pub struct Entry<'a> {
    pub key: &'a str,
    /// The line of the key's last writing.
    pub line: u64,
    /// Each value that the key was given, in order.
    pub values: Vec<&'a Node>,
    /// The line of a writing that a later one overrides, unless a merge key brought it in.
    pub overridden: Option<u64>,
    /// The line of the last writing in the map that is being added, if that has one of its own.
    own_line: Option<u64>,
}

#[derive(Default)]
pub struct Entries<'a> {
    pub all: Vec<Entry<'a>>,
    positions: HashMap<&'a str, usize>,
}

impl<'a> Entries<'a> {
    /// Adds a map's keys and values to those of earlier maps.
    pub fn add(&mut self, members: &'a [Rc<Node>]) -> Result<(), &'static str> {
        for (key, _) in pairs(members) {
            let known = key.scalar().and_then(|key| self.positions.get(key.text.as_str()));
            if let Some(&position) = known {
                self.all[position].own_line = None;
            }
        }
        self.add_members(members, false)
    }

    fn add_members(
        &mut self,
        members: &'a [Rc<Node>],
        is_merged: bool,
    ) -> Result<(), &'static str> {
        for (key, value) in pairs(members) {
            let (line, key) = (key.line, key.scalar().ok_or(BRACES)?);
            if key.text == "<<" && key.is_plain {
                self.merge(value)?;
                continue;
            }
            let position = *self.positions.entry(&key.text).or_insert(self.all.len());
            if position == self.all.len() {
                self.all.push(Entry {
                    key: &key.text,
                    line,
                    values: Vec::new(),
                    overridden: None,
                    own_line: None,
                });
            }
            let entry = &mut self.all[position];
            entry.values.push(value);
            entry.overridden = entry.own_line.or(entry.overridden);
            (entry.line, entry.own_line) = (line, (!is_merged).then_some(line));
        }
        Ok(())
    }

    /// Of several maps to merge, the first has the last word.
    fn merge(&mut self, value: &'a Node) -> Result<(), &'static str> {
        let maps = match &value.shape {
            Shape::List(maps) => maps.iter().rev().map(Rc::as_ref).collect(),
            _ if is_null(value) => Vec::new(),
            _ => vec![value],
        };
        maps.into_iter().try_for_each(|map| match &map.shape {
            Shape::Map(members) => self.add_members(members, true),
            _ => Err("has a `<<` whose value is not a map; write it as in `<<: *anchor`"),
        })
    }
}

const BRACES: &str = "has a key that is not text; if a value starts with `{`, put it in quotes";

fn pairs(members: &[Rc<Node>]) -> impl Iterator<Item = (&Node, &Node)> {
    members.as_chunks().0.iter().map(|[key, value]| (key.as_ref(), value.as_ref()))
}
