//! How things leave a model. A request only marks them as dying, and each goes once nothing
//! depends on it any more.

use std::collections::HashSet;

use formats::names;
use tokio::time::Instant;

use super::{Life, MachineId, State, Status, Unit};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Default)]
pub struct Lifecycle {
    pub life: Life,
    /// When a forced removal stops waiting.
    force_at: Option<Instant>,
}

impl Lifecycle {
    pub fn is_alive(self) -> bool {
        self.life == Life::Alive
    }

    /// Starts the removal, or adds force to one that is under way.
    pub fn destroy(&mut self, force_at: Option<Instant>) {
        self.force_at = self.force_at.into_iter().chain(force_at).min();
        if self.is_alive() {
            self.life = Life::Dying;
        }
    }

    fn follow(&mut self, holder: Self) {
        if !holder.is_alive() {
            self.destroy(holder.force_at);
        }
    }

    fn is_forced(self) -> bool {
        self.force_at.is_some()
    }

    fn is_overdue(self) -> bool {
        self.force_at.is_some_and(|at| at <= Instant::now())
    }
}

impl State {
    pub fn destroy(&mut self, force_at: Option<Instant>, with_storage: bool) {
        self.stores.goes_with_model |= with_storage;
        if self.lifecycle.is_alive() {
            self.status = Status::new("destroying", "");
        }
        self.lifecycle.destroy(force_at);
    }

    pub fn check_machine_is_vacant(&self, id: MachineId) -> Result<()> {
        if let Some((container, _)) = self.containers_on(id).next() {
            let message = format!("machine {id} is hosting containers \"{container}\"");
            return Err(Error::coded("machine is hosting containers", message));
        }
        self.occupants(id).next().map_or(Ok(()), |unit| {
            let message = format!("machine {id} has unit {:?} assigned", unit.name);
            Err(Error::coded("machine has assigned units", message))
        })
    }

    pub(super) fn clear_away(&mut self) {
        self.spread_dying();
        self.remove_dead_units();

        let in_scope: HashSet<u32> =
            self.units.values().flat_map(|unit| unit.scopes.iter().copied()).collect();
        self.relations.retain(|id, relation| {
            relation.lifecycle.is_alive()
                || (in_scope.contains(id) && !relation.lifecycle.is_overdue())
        });

        let is_related =
            |name: &str| self.relations.values().any(|relation| relation.seen_from(name).is_some());
        let staffed: HashSet<&String> = self.units.values().map(|unit| &unit.application).collect();
        self.applications.retain(|name, application| {
            application.lifecycle.is_alive() || staffed.contains(name) || is_related(name)
        });

        self.remote_applications
            .retain(|name, remote| remote.lifecycle.is_alive() || is_related(name));
        self.offers.retain(|_, offer| self.applications.contains_key(&offer.application));

        self.remove_vacated_machines();

        if !self.lifecycle.is_alive() && self.applications.is_empty() && self.machines.is_empty() {
            match self.held_volume.as_ref().filter(|_| !self.lifecycle.is_overdue()) {
                Some(why) => self.status.message.clone_from(why),
                None if self.stores.is_in_the_way() && !self.lifecycle.is_overdue() => {}
                None => {
                    self.stores.leave_model();
                    self.lifecycle.life = Life::Dead;
                }
            }
        }
    }

    fn spread_dying(&mut self) {
        self.applications
            .values_mut()
            .for_each(|application| application.lifecycle.follow(self.lifecycle));
        self.machines.values_mut().for_each(|machine| machine.lifecycle.follow(self.lifecycle));
        let mut host_fate = Lifecycle::default();
        for (id, machine) in &mut self.machines {
            match id.host() {
                None => host_fate = machine.lifecycle,
                Some(_) => machine.lifecycle.follow(host_fate),
            }
        }
        self.remote_applications
            .values_mut()
            .for_each(|remote| remote.lifecycle.follow(self.lifecycle));
        for relation in self.relations.values_mut() {
            for end in &relation.ends {
                let local = self
                    .applications
                    .get(&end.application)
                    .map(|application| application.lifecycle);
                let remote =
                    self.remote_applications.get(&end.application).map(|remote| remote.lifecycle);
                relation.lifecycle.follow(local.or(remote).unwrap_or_default());
            }
        }

        let mut arriving = std::mem::take(&mut self.arriving);
        for unit in
            arriving.extract_if(.., |unit| !self.fate_of(unit).is_alive()).collect::<Vec<_>>()
        {
            self.units.insert(unit.name.clone(), unit);
        }
        self.arriving = arriving;

        // Principals come first, since their subordinates follow them.
        for subordinates in [false, true] {
            let units = self.units.values().filter(|unit| unit.principal.is_some() == subordinates);
            let leaving: Vec<(String, Lifecycle)> = units
                .map(|unit| (unit, self.fate_of(unit)))
                .filter(|(_, lifecycle)| !lifecycle.is_alive())
                .map(|(unit, lifecycle)| (unit.name.clone(), lifecycle))
                .collect();
            for (name, lifecycle) in leaving {
                self.units.entry(name).and_modify(|unit| unit.lifecycle = lifecycle);
            }
        }
    }

    fn fate_of(&self, unit: &Unit) -> Lifecycle {
        let mut lifecycle = unit.lifecycle;
        let holders = [
            self.applications.get(&unit.application).map(|application| application.lifecycle),
            unit.machine.and_then(|id| self.machines.get(&id)).map(|machine| machine.lifecycle),
            unit.principal
                .as_ref()
                .and_then(|name| self.units.get(name))
                .map(|principal| principal.lifecycle),
        ];
        holders.into_iter().flatten().for_each(|holder| lifecycle.follow(holder));
        if self.is_surplus(unit) {
            lifecycle.destroy(None);
        }
        let is_forced_out =
            lifecycle.is_overdue() || (lifecycle.is_forced() && unit.has_failed_hook());
        if !lifecycle.is_alive() && (is_forced_out || !self.has_agent(unit)) {
            lifecycle.life = Life::Dead;
        }
        lifecycle
    }

    /// Whether a pod is beyond its application's scale, or a subordinate has lost its relation.
    fn is_surplus(&self, unit: &Unit) -> bool {
        let Some(principal) = &unit.principal else {
            let scale =
                self.applications.get(&unit.application).map_or(0, |application| application.scale);
            return self.on_kubernetes && names::unit_order(&unit.name).1 >= scale as u64;
        };
        let host = names::application_of(principal).unwrap_or_default();
        !self.relations.values().any(|relation| {
            relation.lifecycle.is_alive()
                && relation.is_container_scoped()
                && relation
                    .seen_from(&unit.application)
                    .is_some_and(|(_, far)| far.application == host)
        })
    }

    fn remove_vacated_machines(&mut self) {
        let occupied: HashSet<_> = self.units.values().filter_map(|unit| unit.machine).collect();
        let staying = self.machines.iter().filter(|(id, machine)| {
            // A manual machine is removed by its own agent, so with no agent only force removes it.
            let is_stuck = machine.manual.is_some()
                && !machine.has_started()
                && !machine.lifecycle.is_forced();
            machine.lifecycle.is_alive() || occupied.contains(id) || is_stuck
        });
        let with_hosts: HashSet<MachineId> =
            staying.flat_map(|(id, _)| id.host().into_iter().chain([*id])).collect();
        self.machines.retain(|id, _| with_hosts.contains(id));
    }

    fn remove_dead_units(&mut self) {
        // A principal outlasts its subordinates.
        let in_use: HashSet<String> =
            (self.units.values().filter(|unit| unit.lifecycle.life != Life::Dead))
                .filter_map(|unit| unit.principal.clone())
                .collect();
        let is_gone = |name: &String, unit: &mut Unit| {
            unit.lifecycle.life == Life::Dead && !in_use.contains(name)
        };
        for (name, unit) in self.units.extract_if(.., is_gone).collect::<Vec<_>>() {
            self.tasks.abandon_unit(&name);
            let application = self.applications.get(&unit.application);
            let destroy = unit.destroys_storage
                || application.is_some_and(|application| application.destroys_storage);
            self.stores.leave_unit(&name, destroy);
            // A machine is removed with its last unit, however it was added, but not
            // with its last container.
            if let Some(id) = unit.machine.filter(|id| self.check_machine_is_vacant(*id).is_ok()) {
                self.machines
                    .entry(id)
                    .and_modify(|machine| machine.lifecycle.follow(unit.lifecycle));
            }
        }
    }
}
