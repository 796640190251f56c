//! What Juju's background workers do: add the units that are wanted, elect leaders, and clear away
//! the dead. It runs after every change, and changes nothing when there is nothing to do.

use std::collections::{BTreeSet, HashSet};

use formats::names;

use super::{Machine, Provisioning, State};
use crate::faults::Stalls;

impl State {
    pub(super) fn reconcile(&mut self, stalls: &Stalls) {
        if !stalls.downloads {
            self.downloading.clear();
        }
        self.clear_away();
        self.drop_stray_annotations();
        self.secrets.keep_those_of(|name| {
            self.applications.contains_key(name) || self.units.contains_key(name)
        });
        self.start_machines(stalls);
        self.admit_arrivals(stalls);
        self.add_pods(stalls);
        self.add_subordinates(stalls);
        if !stalls.leaders {
            self.elect_leaders();
        }
    }

    fn has_room(&self, application: &str, stalls: &Stalls) -> bool {
        let limit = stalls.unit_limits.get(application);
        limit.is_none_or(|limit| self.units_of(application).count() < *limit)
    }

    fn start_machines(&mut self, stalls: &Stalls) {
        let pending = self.machines.iter().filter(|(_, machine)| {
            machine.manual.is_none() && machine.provisioning == Provisioning::Pending
        });
        // Hosts sort first, so a container starts in the same round as its host.
        for id in pending.map(|(id, _)| *id).collect::<Vec<_>>() {
            let has_host =
                id.host().is_none_or(|host| self.machine(host).is_ok_and(Machine::has_started));
            let next = match &stalls.machine_failure {
                _ if stalls.machines || !has_host => continue,
                Some(message) => Provisioning::Failed(message.clone()),
                None => Provisioning::Started,
            };
            self.machines.entry(id).and_modify(|machine| machine.advance(next));
        }
    }

    fn admit_arrivals(&mut self, stalls: &Stalls) {
        for unit in std::mem::take(&mut self.arriving) {
            if self.has_room(&unit.application, stalls) {
                self.units.insert(unit.name.clone(), unit);
            } else {
                self.arriving.push(unit);
            }
        }
    }

    /// Pods are numbered from 0 up to the scale, so a number comes back after scaling down and up.
    fn add_pods(&mut self, stalls: &Stalls) {
        let alive =
            self.applications.values().filter(|application| application.lifecycle.is_alive());
        let missing: Vec<(String, u32)> = alive
            .flat_map(|application| (0..).take(application.scale).map(|n| (&application.name, n)))
            .filter(|(name, number)| !self.units.contains_key(&format!("{name}/{number}")))
            .map(|(name, number)| (name.clone(), number))
            .collect();
        for (application, number) in missing {
            if self.has_room(&application, stalls) {
                let unit = self.new_unit(&application, number, None, None);
                self.units.insert(unit.name.clone(), unit);
            }
        }
    }

    /// A subordinate appears beside each principal that has joined a container-scoped relation.
    fn add_subordinates(&mut self, stalls: &Stalls) {
        let placed: HashSet<(&str, &str)> = (self.units.values())
            .filter_map(|unit| Some((unit.application.as_str(), unit.principal.as_deref()?)))
            .collect();
        let mut missing = BTreeSet::new();
        for relation in self
            .relations
            .values()
            .filter(|relation| relation.is_container_scoped() && relation.lifecycle.is_alive())
        {
            let [a, b] = relation.ends.as_slice() else { continue };
            for (own, far) in [(&a.application, &b.application), (&b.application, &a.application)] {
                let application = self.applications.get(own);
                if !application.is_some_and(|app| app.is_subordinate() && app.lifecycle.is_alive())
                {
                    continue;
                }
                let principals = self.units_of(far).filter(|unit| {
                    unit.principal.is_none()
                        && unit.is_alive()
                        && unit.scopes.contains(&relation.id)
                        && !placed.contains(&(own.as_str(), unit.name.as_str()))
                });
                missing
                    .extend(principals.map(|unit| (own.clone(), unit.name.clone(), unit.machine)));
            }
        }
        for (application, principal, machine) in missing {
            if self.has_room(&application, stalls) {
                let number = self.next_unit_number(&application);
                let unit = self.new_unit(&application, number, machine, Some(principal));
                self.units.insert(unit.name.clone(), unit);
            }
        }
    }

    fn elect_leaders(&mut self) {
        let leaderless = self.applications.values().filter(|application| {
            !application.leader.as_ref().is_some_and(|leader| self.units.contains_key(leader))
        });
        let elected: Vec<(String, Option<String>)> = leaderless
            .map(|application| {
                let units = self.units_of(&application.name);
                let candidates = units.filter(|unit| unit.is_alive() && self.has_agent(unit));
                let oldest = candidates.min_by_key(|unit| names::unit_order(&unit.name));
                (application.name.clone(), oldest.map(|unit| unit.name.clone()))
            })
            .collect();
        for (name, leader) in elected {
            self.applications.entry(name).and_modify(|application| application.leader = leader);
        }
    }
}
