//! A unit, as its agent and its charm last described it.

use std::collections::BTreeSet;

use super::{Life, Status};

pub struct Unit {
    pub name: String,
    pub application: String,
    /// The unit that a subordinate lives beside.
    pub principal: Option<String>,
    pub machine: Option<u32>,
    pub life: Life,
    pub agent: Status,
    pub workload: Status,
    /// Set from a hook's failure until its next attempt.
    pub hook_error: Option<Status>,
    pub workload_version: String,
    /// Each as `8080/tcp`, `8000-8099/udp` or `icmp`.
    pub opened_ports: BTreeSet<String>,
    /// The relations in which others can see this unit.
    pub scopes: BTreeSet<u32>,
}

impl Unit {
    pub fn new(
        application: &str,
        number: u32,
        machine: Option<u32>,
        principal: Option<String>,
    ) -> Self {
        let waiting_for =
            if machine.is_some() { "waiting for machine" } else { "installing agent" };
        Self {
            name: format!("{application}/{number}"),
            application: application.to_owned(),
            principal,
            machine,
            life: Life::Alive,
            agent: Status::new("allocating", ""),
            workload: Status::new("waiting", waiting_for),
            hook_error: None,
            workload_version: String::new(),
            opened_ports: BTreeSet::new(),
            scopes: BTreeSet::new(),
        }
    }

    pub fn is_alive(&self) -> bool {
        self.life == Life::Alive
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
