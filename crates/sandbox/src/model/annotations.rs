//! Notes that clients keep on a model's parts. They go with the part.

use std::collections::BTreeMap;

use super::{MachineId, State};

pub type Annotations = BTreeMap<String, String>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Annotated {
    Model,
    Application(String),
    Machine(MachineId),
    Unit(String),
}

impl State {
    pub fn has(&self, part: &Annotated) -> bool {
        match part {
            Annotated::Model => true,
            Annotated::Application(name) => self.applications.contains_key(name),
            Annotated::Machine(id) => self.machines.contains_key(id),
            Annotated::Unit(name) => self.units.contains_key(name),
        }
    }

    pub(super) fn drop_stray_annotations(&mut self) {
        let mut annotations = std::mem::take(&mut self.annotations);
        annotations.retain(|part, notes| !notes.is_empty() && self.has(part));
        self.annotations = annotations;
    }
}
