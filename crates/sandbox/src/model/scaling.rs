//! Asking for units: by number on Kubernetes, and one by one on machines.

use super::{Application, Machine, MachineId, Placement, State, Unit};
use crate::error::{Error, Result};

const MAX_UNITS: usize = 2000;

impl State {
    pub fn set_scale(&mut self, name: &str, scale: usize) -> Result<()> {
        let application = self.application(name)?;
        application.check_alive()?;
        self.check_room_for_units(scale.saturating_sub(application.scale))?;
        self.application_mut(name)?.scale = scale;
        Ok(())
    }

    /// Returns the units' names. Those beyond the placements get new machines.
    pub fn add_units(&mut self, name: &str, count: usize, on: &[Placement]) -> Result<Vec<String>> {
        let application = self.application(name)?;
        application.check_alive()?;
        self.check_new_units(application, count, on)?;
        let (base, constraints) =
            (application.origin.base.clone(), application.constraints.clone());
        let added = (0..count).map(|index| {
            let placement = on.get(index).copied().unwrap_or(Placement::NewMachine);
            let machine = self.place(Machine::new(base.clone(), constraints.clone()), placement);
            let number = self.next_unit_number(name);
            let unit = self.new_unit(name, number, Some(machine), None);
            let unit_name = unit.name.clone();
            self.arriving.push(unit);
            unit_name
        });
        Ok(added.collect())
    }

    pub(super) fn check_new_units(
        &self,
        application: &Application,
        count: usize,
        placements: &[Placement],
    ) -> Result<()> {
        if application.is_subordinate() && count > 0 {
            return Err(Error::new("application is a subordinate"));
        }
        self.check_room_for_units(count)?;
        let placed = placements.iter().take(count);
        let unplaced = count - placed.len();
        let machines: usize = placed.clone().map(|placement| placement.new_machines()).sum();
        self.check_room_for_machines(machines + unplaced)?;
        placed
            .copied()
            .try_for_each(|placement| self.check_placement(placement, &application.origin.base))
    }

    pub(super) fn next_unit_number(&mut self, application: &str) -> u32 {
        self.next_number(&format!("unit of {application}"))
    }

    pub(super) fn new_unit(
        &mut self,
        application: &str,
        number: u32,
        machine: Option<MachineId>,
        principal: Option<String>,
    ) -> Unit {
        let mut unit = Unit::new(application, number, machine, principal);
        unit.serial = self.next_number("unit");
        self.provide_storage(&unit);
        unit
    }

    fn check_room_for_units(&self, more: usize) -> Result<()> {
        let wanted = match self.on_kubernetes {
            true => self.applications.values().map(|application| application.scale).sum(),
            false => self.units.len() + self.arriving.len(),
        };
        if more.saturating_add(wanted) > MAX_UNITS {
            return Err(Error::over_limit(MAX_UNITS, "units in a model"));
        }
        Ok(())
    }
}
