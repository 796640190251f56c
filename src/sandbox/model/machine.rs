//! Machines. Each is only a record: every unit runs on this host.

use jiff::Timestamp;

use super::{Constraints, Fate, State, Status};
use crate::formats::names::Base;
use crate::sandbox::error::{Error, Result};

const MAX_MACHINES: usize = 4000;

pub struct Machine {
    pub base: Base,
    pub constraints: Constraints,
    /// Set for a host that the user brought, whose agent the user has to start too.
    pub manual: Option<ManualHost>,
    pub provisioning: Provisioning,
    /// When `provisioning` last changed.
    pub since: Timestamp,
    pub fate: Fate,
}

pub struct ManualHost {
    pub instance_id: String,
    pub nonce: String,
    pub hardware: Constraints,
    pub addresses: Vec<String>,
}

#[derive(PartialEq, Eq)]
pub enum Provisioning {
    Pending,
    Failed(String),
    Started,
}

impl Machine {
    pub fn new(base: Base, constraints: Constraints) -> Self {
        Self {
            base,
            constraints,
            manual: None,
            provisioning: Provisioning::Pending,
            since: Timestamp::now(),
            fate: Fate::default(),
        }
    }

    pub fn has_started(&self) -> bool {
        self.provisioning == Provisioning::Started
    }

    pub fn advance(&mut self, provisioning: Provisioning) {
        (self.provisioning, self.since) = (provisioning, Timestamp::now());
    }

    /// Gives nothing until there is an instance.
    pub fn instance_id(&self, id: u32) -> Option<String> {
        let manual = self.manual.as_ref().map(|host| host.instance_id.clone());
        manual.or_else(|| self.has_started().then(|| format!("sandbox-{id}")))
    }

    pub fn agent_status(&self) -> Status {
        match &self.provisioning {
            Provisioning::Pending => Status::since(self.since, "pending", ""),
            Provisioning::Failed(why) => Status::since(self.since, "error", why),
            Provisioning::Started => Status::since(self.since, "started", ""),
        }
    }

    pub fn instance_status(&self) -> Status {
        match &self.provisioning {
            Provisioning::Pending => Status::since(self.since, "pending", ""),
            Provisioning::Failed(why) => Status::since(self.since, "provisioning error", why),
            Provisioning::Started => Status::since(self.since, "running", ""),
        }
    }
}

impl State {
    pub fn machine(&self, id: u32) -> Result<&Machine> {
        self.machines.get(&id).ok_or_else(|| Error::not_found(format!("machine {id}")))
    }

    pub fn add_machine(&mut self, machine: Machine) -> Result<u32> {
        self.check_alive()
            .and_then(|()| self.check_room_for_machines(1))
            .map_err(|error| error.context("cannot add a new machine"))?;
        Ok(self.insert_machine(machine))
    }

    pub(super) fn check_room_for_machines(&self, more: usize) -> Result<()> {
        if self.machines.len().saturating_add(more) > MAX_MACHINES {
            return Err(Error::over_limit(MAX_MACHINES, "machines in a model"));
        }
        Ok(())
    }

    pub(super) fn insert_machine(&mut self, machine: Machine) -> u32 {
        let id = self.next_number("machine");
        self.machines.insert(id, machine);
        id
    }
}
