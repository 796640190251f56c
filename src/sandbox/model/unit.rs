//! A unit, as its agent and its charm last described it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Fate, MachineId, Status, StorageDirective};

pub struct Unit {
    pub name: String,
    /// Tells it from an earlier unit of the same name, since pods reuse theirs.
    pub serial: u32,
    pub application: String,
    /// The unit that a subordinate lives beside.
    pub principal: Option<String>,
    pub machine: Option<MachineId>,
    pub fate: Fate,
    /// The charm that its agent has fetched, if any yet.
    pub charm_url: Option<String>,
    pub agent: Status,
    pub workload: Status,
    /// Set from a hook's failure until its next attempt.
    pub hook_error: Option<Status>,
    /// What the user has decided about the failed hook, until the agent acts on it.
    pub resolution: Option<Resolution>,
    pub workload_version: String,
    /// Each as `8080/tcp`, `8000-8099/udp` or `icmp`.
    pub opened_ports: BTreeSet<String>,
    /// The relations in which others can see this unit.
    pub scopes: BTreeSet<u32>,
    pub storage: Vec<Storage>,
    pub metrics: BTreeMap<String, Metric>,
}

#[derive(Clone, Copy)]
pub enum Resolution {
    Retry,
    Skip,
}

/// Only a record.
pub struct Storage {
    pub name: String,
    pub number: u32,
    pub directive: StorageDirective,
}

#[derive(Clone)]
pub struct Metric {
    pub value: String,
    pub labels: BTreeMap<String, String>,
    pub time: Timestamp,
}

impl Unit {
    pub fn new(
        application: &str,
        number: u32,
        machine: Option<MachineId>,
        principal: Option<String>,
    ) -> Self {
        let waiting_for =
            if machine.is_some() { "waiting for machine" } else { "installing agent" };
        Self {
            name: format!("{application}/{number}"),
            application: application.to_owned(),
            principal,
            machine,
            serial: 0,
            fate: Fate::default(),
            charm_url: None,
            agent: Status::new("allocating", ""),
            workload: Status::new("waiting", waiting_for),
            hook_error: None,
            resolution: None,
            workload_version: String::new(),
            opened_ports: BTreeSet::new(),
            scopes: BTreeSet::new(),
            storage: Vec::new(),
            metrics: BTreeMap::new(),
        }
    }

    pub fn is_alive(&self) -> bool {
        self.fate.is_alive()
    }

    /// Clients see a failed hook as an error of the workload, beside an idle agent.
    pub fn shown_workload(&self) -> &Status {
        self.hook_error.as_ref().unwrap_or(&self.workload)
    }

    /// The principal unit whose machine or pod this unit runs in: itself, unless it is subordinate.
    pub fn container(&self) -> &str {
        self.principal.as_deref().unwrap_or(&self.name)
    }
}
