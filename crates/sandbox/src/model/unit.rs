//! A unit, as its agent and its charm last described it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{History, Lifecycle, MachineId, Reporter, Status};

pub struct Unit {
    pub name: String,
    /// Distinguishes the unit from an earlier one of the same name, since pods reuse names.
    pub serial: u32,
    pub application: String,
    /// The unit that a subordinate lives beside.
    pub principal: Option<String>,
    pub machine: Option<MachineId>,
    pub lifecycle: Lifecycle,
    /// The charm that its agent has fetched, if any yet.
    pub charm_url: Option<String>,
    agent: Status,
    workload: Status,
    /// Set from a hook's failure until the agent moves on.
    hook_error: Option<Status>,
    /// Holds the hook error while status does not show the failure.
    hidden_error: Option<Status>,
    pub history: History,
    /// What the user has decided about the failed hook, until the agent acts on it.
    pub resolution: Option<Resolution>,
    pub workload_version: String,
    /// Each as `8080/tcp`, `8000-8099/udp` or `icmp`.
    pub opened_ports: BTreeSet<String>,
    /// The relations in which others can see this unit.
    pub scopes: BTreeSet<u32>,
    /// Whether the unit's removal also destroys its storage.
    pub destroys_storage: bool,
    pub metrics: BTreeMap<String, Metric>,
    /// What its charm has kept with `state-set`.
    pub kept: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resolution {
    Retry,
    Skip,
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
        let (agent, workload) =
            (Status::new("allocating", ""), Status::new("waiting", waiting_for));
        let mut history = History::default();
        history.record(Reporter::Agent, &agent);
        history.record(Reporter::Workload, &workload);
        Self {
            name: format!("{application}/{number}"),
            application: application.to_owned(),
            principal,
            machine,
            serial: 0,
            lifecycle: Lifecycle::default(),
            charm_url: None,
            agent,
            workload,
            history,
            hook_error: None,
            hidden_error: None,
            resolution: None,
            workload_version: String::new(),
            opened_ports: BTreeSet::new(),
            scopes: BTreeSet::new(),
            destroys_storage: false,
            metrics: BTreeMap::new(),
            kept: BTreeMap::new(),
        }
    }

    pub fn is_alive(&self) -> bool {
        self.lifecycle.is_alive()
    }

    pub fn agent(&self) -> &Status {
        &self.agent
    }

    pub fn workload(&self) -> &Status {
        &self.workload
    }

    pub fn has_failed_hook(&self) -> bool {
        self.hook_error.is_some()
    }

    /// An agent does not repeat itself, so the same status again leaves `since` as it is.
    pub fn set_agent(&mut self, status: Status) {
        if !self.agent.says_the_same_as(&status) {
            self.history.record(Reporter::Agent, &status);
            self.agent = status;
        }
    }

    /// The agent has put any failed hook behind it, or is trying it again.
    pub fn move_on(&mut self, status: Status) {
        self.resolution = None;
        if self.hook_error.take().or(self.hidden_error.take()).is_some() {
            self.history.record(Reporter::Agent, &status);
            self.agent = status;
        } else {
            self.set_agent(status);
        }
    }

    /// History has the error as the agent's, though status shows it as the workload's.
    pub fn fail(&mut self, error: Status) {
        self.history.record(Reporter::Agent, &error);
        self.agent = Status::since(error.since, "idle", "");
        (self.hook_error, self.resolution) = (Some(error), None);
    }

    /// Hides the hook error, as 4.0 does when a pod's state changes. History does not record this.
    pub fn overwrite_error(&mut self) {
        if let Some(error) = self.hook_error.take() {
            (self.hidden_error, self.agent) = (Some(error), Status::new("idle", ""));
        }
    }

    /// An agent that takes a new charm reports its failed hook again.
    pub fn repeat_hidden_error(&mut self) {
        if let Some(error) = self.hidden_error.take() {
            self.fail(Status { since: Timestamp::now(), ..error });
        }
    }

    /// The agent has nothing to do but wait for its failed hook to be resolved.
    pub fn stay_failed(&mut self) {
        if let Some(error) = self.hook_error.as_mut().filter(|_| self.agent.word != "idle") {
            error.since = Timestamp::now();
            self.history.record(Reporter::Agent, error);
            self.agent = Status::since(error.since, "idle", "");
        }
    }

    pub fn set_workload(&mut self, status: Status) {
        self.history.record(Reporter::Workload, &status);
        self.workload = status;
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
