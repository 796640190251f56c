//! Machines and their containers. Each is only a record: every unit runs on this host.

use std::ops::Bound::{Excluded, Unbounded};

use formats::names::Base;
use jiff::Timestamp;

use super::{Constraints, ContainerKind, Lifecycle, MachineId, State, Status};
use crate::error::{Error, Result};

const MAX_MACHINES: usize = 4000;

pub struct Machine {
    pub base: Base,
    pub constraints: Constraints,
    /// Set for a host that the user brought, whose agent the user has to start too.
    pub manual: Option<ManualHost>,
    pub provisioning: Provisioning,
    /// When `provisioning` last changed.
    pub since: Timestamp,
    pub lifecycle: Lifecycle,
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

#[derive(Clone, Copy)]
pub enum Placement {
    Machine(MachineId),
    NewMachine,
    /// On that host, or else on a new machine.
    NewContainer(ContainerKind, Option<MachineId>),
}

impl Placement {
    pub(super) fn new_machines(self) -> usize {
        match self {
            Self::Machine(_) => 0,
            Self::NewMachine | Self::NewContainer(_, Some(_)) => 1,
            Self::NewContainer(_, None) => 2,
        }
    }
}

impl Machine {
    pub fn new(base: Base, constraints: Constraints) -> Self {
        Self {
            base,
            constraints,
            manual: None,
            provisioning: Provisioning::Pending,
            since: Timestamp::now(),
            lifecycle: Lifecycle::default(),
        }
    }

    pub fn has_started(&self) -> bool {
        self.provisioning == Provisioning::Started
    }

    pub fn advance(&mut self, provisioning: Provisioning) {
        (self.provisioning, self.since) = (provisioning, Timestamp::now());
    }

    /// Returns `None` until the machine has an instance.
    pub fn instance_id(&self, id: MachineId) -> Option<String> {
        let manual = self.manual.as_ref().map(|host| host.instance_id.clone());
        manual.or_else(|| self.has_started().then(|| format!("sandbox-{}", id.hyphenated())))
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
    pub fn machine(&self, id: MachineId) -> Result<&Machine> {
        self.machines.get(&id).ok_or_else(|| Error::not_found(format!("machine {id}")))
    }

    pub fn containers_on(&self, host: MachineId) -> impl Iterator<Item = (&MachineId, &Machine)> {
        let following = self.machines.range((Excluded(host), Unbounded));
        following.take_while(move |(id, _)| id.host() == Some(host))
    }

    pub fn add_machine(&mut self, machine: Machine, placement: Placement) -> Result<MachineId> {
        self.check_alive()
            .and_then(|()| self.check_room_for_machines(placement.new_machines()))
            .and_then(|()| self.check_placement(placement, &machine.base))
            .map_err(|error| error.context("cannot add a new machine"))?;
        Ok(self.place(machine, placement))
    }

    pub(super) fn check_room_for_machines(&self, more: usize) -> Result<()> {
        if self.machines.len().saturating_add(more) > MAX_MACHINES {
            return Err(Error::over_limit(MAX_MACHINES, "machines in a model"));
        }
        Ok(())
    }

    /// A container may have another base than its host.
    pub(super) fn check_placement(&self, placement: Placement, base: &Base) -> Result<()> {
        let (id, is_host) = match placement {
            Placement::Machine(id) => (id, false),
            Placement::NewContainer(_, Some(host)) => (host, true),
            Placement::NewMachine | Placement::NewContainer(_, None) => return Ok(()),
        };
        let refusal = match self.machine(id) {
            Err(missing) => missing,
            Ok(machine) if !machine.lifecycle.is_alive() => Error::new("machine is not alive"),
            Ok(_) if is_host && id.host().is_some() => {
                Error::not_supported("nested containers in the sandbox")
            }
            Ok(machine) if !is_host && machine.base != *base => Error::new(format!(
                "base does not match: unit has \"{base}\", machine has \"{}\"",
                machine.base
            )),
            Ok(_) => return Ok(()),
        };
        Err(refusal.context(format!("cannot deploy to machine {id}")))
    }

    /// Gives the machine that `placement` means, which is `new` unless it exists.
    pub(super) fn place(&mut self, new: Machine, placement: Placement) -> MachineId {
        let id = match placement {
            Placement::Machine(id) => return id,
            Placement::NewMachine => {
                MachineId { number: self.next_number("machine"), container: None }
            }
            Placement::NewContainer(kind, host) => {
                let alike = Machine::new(new.base.clone(), new.constraints.clone());
                let host = host.unwrap_or_else(|| self.place(alike, Placement::NewMachine));
                let index = self.next_number(&format!("{} on {host}", kind.name()));
                MachineId { container: Some((kind, index)), ..host }
            }
        };
        self.machines.insert(id, new);
        id
    }
}
