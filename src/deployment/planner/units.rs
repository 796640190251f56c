//! How many units to add or remove, and the machines that they need.

use std::collections::{BTreeMap, BTreeSet};

use formats::bundle::{Host, Machine, Placement};
use formats::listing;
use formats::names::host_of;

use super::{Count, Planner, Stage, settings};
use crate::inventory::workloads::{Action, Application};

impl Planner<'_> {
    pub(super) fn units_and_machines(&mut self) {
        if self.live.kubernetes {
            return self.scale();
        }
        self.recognise_machines();
        let mut additions = BTreeMap::new();
        for (name, wanted) in &self.wanted.applications {
            let places = self.lacking_units(name, wanted);
            if !places.is_empty() {
                additions.insert(name.as_str(), places);
            }
        }
        self.machines(&additions);
        self.order_additions(additions);
    }

    fn scale(&mut self) {
        let Self { wanted, live, .. } = *self;
        let applications = wanted.applications.values();
        if !wanted.machines.is_empty()
            || applications.clone().any(|app| !app.provisions.placement.is_empty())
        {
            let obstacle = "a Kubernetes model has no machines; leave out `machines` and `to`";
            self.plan.obstacles.push(obstacle.to_owned());
        }
        for (name, application) in &wanted.applications {
            let Some(running) = live.applications.get(name) else { continue };
            let to = self.count(name, application);
            if running.scale != to && !running.subordinate {
                self.add(Stage::FreeUnits, Action::Scale { from: running.scale, to }.on(name));
            }
        }
    }

    /// How many units an application is to have.
    fn count(&mut self, name: &str, wanted: &Application) -> u32 {
        let Some(running) = self.live.applications.get(name) else { return wanted.units };
        let (has, stated) = (self.live.count(running), wanted.units);
        match self.policy.counts.get(name) {
            Some(Count::Unchanged) => has,
            Some(Count::AtLeast) if has > stated && !running.subordinate => {
                self.plan.warnings.push(format!(
                    "{name} keeps its {has} units, where the bundle has {stated}; to remove some, name a count or set `converge`"
                ));
                has
            }
            Some(Count::AtLeast) | None => stated,
        }
    }

    /// Matches each of the bundle's machines to the machine that we made for it, or else to the one
    /// that hosts its first unit.
    fn recognise_machines(&mut self) {
        let mut known = self.footprint.machines.clone();
        known.retain(|_, id| self.live.machines.contains_key(id));
        for (name, wanted) in &self.wanted.applications {
            let units = self.live.applications.get(name).into_iter().flat_map(|app| &app.units);
            for (place, (_, machine)) in wanted.provisions.placement.iter().zip(units) {
                let host = host_of(machine);
                if let Host::Machine(key) = &place.host
                    && !known.contains_key(key)
                    && place.container.is_some() == (host != machine)
                    && self.live.machines.contains_key(host)
                    && known.values().all(|id| id != host)
                {
                    known.insert(key.clone(), host.to_owned());
                }
            }
        }
        self.plan.machines = known;
    }

    /// Returns the placements that no unit fills, and plans the removal of any surplus units.
    fn lacking_units(&mut self, name: &str, wanted: &Application) -> Vec<Placement> {
        let mut places = wanted.provisions.placement.clone();
        // An upgrade's `scale` may ask for more units than the bundle placed.
        places.resize(self.count(name, wanted) as usize, Placement::default());
        let running = match self.live.applications.get(name) {
            Some(running) if running.subordinate => return Vec::new(),
            Some(running) => running,
            // With no placements, deploying the application creates all its units.
            None if wanted.provisions.placement.is_empty() => return Vec::new(),
            None => return places,
        };

        let mut spare: Vec<_> = running.units.iter().collect();
        let mut fill = |places: &mut Vec<Placement>, fits: &dyn Fn(&Placement, &str) -> bool| {
            let mut filled = Vec::new();
            places.retain(|place| {
                let found = spare.iter().position(|(_, machine)| fits(place, machine));
                filled.extend(found.map(|position| spare.remove(position).0.clone()));
                found.is_none()
            });
            filled
        };
        fill(&mut places, &|place, machine| self.is_at(place, machine));
        fill(&mut places, &|place, _| place.host == Host::New);
        let misplaced = fill(&mut places, &|_, _| true);
        if !misplaced.is_empty() {
            self.plan.warnings.push(format!(
                "Juju cannot move a unit to where the bundle places it, so these stay: {}",
                listing(misplaced)
            ));
        }
        if !spare.is_empty() {
            let surplus = spare.into_iter().map(|(unit, _)| unit.clone()).collect();
            self.add(Stage::FreeUnits, Action::RemoveUnits(surplus).on(name));
        }
        places
    }

    fn is_at(&self, place: &Placement, machine: &str) -> bool {
        let host = match &place.host {
            Host::New => None,
            Host::Machine(key) => self.plan.machines.get(key),
            Host::Unit { application, index } => (self.live.applications.get(application))
                .and_then(|beside| Some(&beside.units.get(*index as usize)?.1)),
        };
        host.is_some_and(|host| match &place.container {
            Some(kind) => machine.starts_with(&format!("{}/{kind}/", host_of(host))),
            None => machine == host,
        })
    }

    fn machines(&mut self, additions: &BTreeMap<&str, Vec<Placement>>) {
        let Self { wanted, live, footprint, .. } = *self;
        let placed = wanted.applications.values().flat_map(|app| &app.provisions.placement);
        let (named, needed) = (machines_in(placed), machines_in(additions.values().flatten()));

        // Add machines in the bundle's numeric order, so that a new model gives them the same
        // numbers.
        let mut machines: Vec<_> = wanted.machines.iter().collect();
        machines.sort_by_key(|(key, _)| (key.len(), *key));
        let nothing = BTreeMap::new();
        for (turn, (key, machine)) in machines.into_iter().enumerate() {
            let declared = footprint.declared.machines.get(key);
            let has = match self.plan.machines.get(key).and_then(|id| live.machines.get(id)) {
                Some(annotations) => {
                    let differs = |earlier: &&Machine| {
                        (&earlier.base, &earlier.constraints)
                            != (&machine.base, &machine.constraints)
                    };
                    if declared.filter(differs).is_some() {
                        self.plan.warnings.push(format!(
                            "the bundle's machine {key} exists, and keeps its base and constraints"
                        ));
                    }
                    annotations
                }
                None if named.contains(key) && !needed.contains(key) => continue,
                None => {
                    self.add(Stage::Machine(turn), Action::AddMachine.on(key));
                    &nothing
                }
            };
            let declared = declared.map_or(&nothing, |earlier| &earlier.annotations);
            let notes = settings::annotations(&machine.annotations, declared, has);
            if !notes.is_empty() {
                self.add(Stage::Relate, Action::AnnotateMachine(notes).on(key));
            }
        }

        for (key, id) in self.plan.machines.clone() {
            if self.policy.prune && !wanted.machines.contains_key(&key) {
                self.add(Stage::RemoveMachines, Action::RemoveMachine { id }.on(key));
            }
        }
    }

    fn order_additions(&mut self, mut pending: BTreeMap<&str, Vec<Placement>>) {
        let is_free = |places: &[Placement]| places.iter().all(|place| place.host == Host::New);
        for (name, places) in pending.extract_if(.., |_, places| is_free(places)) {
            self.add(Stage::FreeUnits, Action::AddUnits(places).on(name));
        }
        for round in 0..pending.len() {
            let waiting: BTreeSet<&str> = pending.keys().copied().collect();
            let must_wait = |name: &str, place: &Placement| {
                matches!(&place.host, Host::Unit { application, .. }
                    if application != name && waiting.contains(application.as_str()))
            };
            // The bundle's placements have no cycle, so each round takes at least one application.
            let due = pending
                .extract_if(.., |name, places| !places.iter().any(|place| must_wait(name, place)));
            for (name, places) in due {
                self.add(Stage::PlacedUnits(round), Action::AddUnits(places).on(name));
            }
        }
        if !pending.is_empty() {
            let names = listing(pending.keys());
            self.plan.obstacles.push(format!("these are placed beside each other: {names}"));
        }
    }
}

fn machines_in<'a>(places: impl Iterator<Item = &'a Placement>) -> BTreeSet<&'a String> {
    let key = |place: &'a Placement| match &place.host {
        Host::Machine(key) => Some(key),
        Host::New | Host::Unit { .. } => None,
    };
    places.filter_map(key).collect()
}
