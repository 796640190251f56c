//! What Juju's background workers do: add the units that are wanted, elect leaders, and clear away
//! the dead. It runs after every change, and changes nothing when there is nothing to do.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{Life, Machine, State, Unit};
use crate::formats::names;
use crate::sandbox::clouds::Cloud;
use crate::sandbox::faults::Holdups;

impl State {
    pub(super) fn reconcile(&mut self, cloud: &Cloud, holdups: &Holdups) {
        self.add_principals(cloud, holdups);
        self.add_subordinates(holdups);
        self.remove_the_dead();
        if !holdups.leaders {
            self.elect_leaders();
        }
    }

    /// How many more units an application may have just now.
    fn room(&self, application: &str, wanted: usize, holdups: &Holdups) -> usize {
        let limit = holdups.unit_limits.get(application).copied().unwrap_or(usize::MAX);
        wanted.min(limit).saturating_sub(self.units_of(application).count())
    }

    fn add_principals(&mut self, cloud: &Cloud, holdups: &Holdups) {
        let alive =
            self.applications.values().filter(|application| application.life == Life::Alive);
        let missing: Vec<_> = alive
            .flat_map(|application| {
                let room = self.room(&application.name, application.scale, holdups);
                (0..room).map(|_| (application.name.clone(), application.base.clone()))
            })
            .collect();
        for (application, base) in missing {
            let machine = (!cloud.is_kubernetes()).then(|| {
                let id = self.next_number("machine");
                self.machines.insert(id, Machine { base, created: Timestamp::now() });
                id
            });
            self.add_unit(&application, machine, None);
        }
    }

    /// A subordinate appears beside each principal that has joined a container-scoped relation.
    fn add_subordinates(&mut self, holdups: &Holdups) {
        let placed: HashSet<(&str, &str)> = (self.units.values())
            .filter_map(|unit| Some((unit.application.as_str(), unit.principal.as_deref()?)))
            .collect();
        let mut missing = BTreeSet::new();
        for relation in self.relations.values().filter(|relation| relation.is_container_scoped()) {
            let [a, b] = relation.ends.as_slice() else { continue };
            for (own, far) in [(&a.application, &b.application), (&b.application, &a.application)] {
                let application = self.applications.get(own);
                if !application.is_some_and(|app| app.is_subordinate() && app.life == Life::Alive) {
                    continue;
                }
                let principals = self.units_of(far).filter(|unit| {
                    unit.principal.is_none()
                        && unit.scopes.contains(&relation.id)
                        && !placed.contains(&(own.as_str(), unit.name.as_str()))
                });
                missing
                    .extend(principals.map(|unit| (own.clone(), unit.name.clone(), unit.machine)));
            }
        }
        for (application, principal, machine) in missing {
            if self.room(&application, usize::MAX, holdups) > 0 {
                self.add_unit(&application, machine, Some(principal));
            }
        }
    }

    fn add_unit(&mut self, application: &str, machine: Option<u32>, principal: Option<String>) {
        let number = self.next_number(&format!("unit of {application}"));
        let unit = Unit::new(application, number, machine, principal);
        self.units.insert(unit.name.clone(), unit);
    }

    fn remove_the_dead(&mut self) {
        let forced = self.force_at.is_some();
        let out_of_patience = self.force_at.is_some_and(|at| at <= Instant::now());
        for unit in self.units.values_mut() {
            let application = self.applications.get(&unit.application);
            if out_of_patience || (forced && unit.hook_error.is_some()) {
                unit.life = Life::Dead;
            } else if unit.is_alive() && application.is_none_or(|a| a.life != Life::Alive) {
                unit.life = Life::Dying;
            }
        }

        // A principal outlasts its subordinates.
        let in_use: HashSet<String> = (self.units.values().filter(|unit| unit.life != Life::Dead))
            .filter_map(|unit| unit.principal.clone())
            .collect();
        let is_gone =
            |name: &String, unit: &mut Unit| unit.life == Life::Dead && !in_use.contains(name);
        for (name, _) in self.units.extract_if(.., is_gone) {
            self.tasks.abandon_unit(&name);
        }

        let emptied: Vec<String> = (self.applications.values())
            .filter(|app| app.life != Life::Alive && self.units_of(&app.name).next().is_none())
            .map(|application| application.name.clone())
            .collect();
        for name in emptied {
            self.applications.remove(&name);
            self.relations.retain(|_, relation| relation.seen_from(&name).is_none());
        }
        if self.life == Life::Dying && self.applications.is_empty() {
            self.machines.clear();
            self.life = Life::Dead;
        }
    }

    fn elect_leaders(&mut self) {
        for application in self.applications.values_mut() {
            if application.leader.as_ref().is_some_and(|leader| self.units.contains_key(leader)) {
                continue;
            }
            let candidates = (self.units.values())
                .filter(|unit| unit.application == application.name && unit.is_alive());
            let oldest = candidates.min_by_key(|unit| names::unit_order(&unit.name));
            application.leader = oldest.map(|unit| unit.name.clone());
        }
    }
}
