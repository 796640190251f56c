//! Makes and removes a bundle's machines, and puts units where it places them.

use std::collections::BTreeMap;

use formats::bundle::{Host, Machine, Placement};
use formats::directives::UnitPlacement;
use formats::listing;
use formats::names::host_of;
use juju::status::Status;

use super::Deployer;
use crate::engine::Update;
use crate::failure::{Failure, Reason};

impl Deployer<'_> {
    /// Adds a machine, and returns its id. The model is locked, so after a lost reply a new vacant
    /// machine must be ours.
    pub(super) async fn add_machine(
        &self,
        step: &str,
        wanted: &Machine,
    ) -> Result<String, Failure> {
        let census = format!("{step}: census");
        let before = self.operation.remember(&census, self.wait(machines_once_assigned)).await?;
        let look = || async {
            let status = self.model.status().await?;
            let is_ours = |id: &&String| !before.contains(id) && status.occupants(id).is_empty();
            Ok(status.machines.keys().find(is_ours).cloned())
        };
        let act = || self.model.add_machine(wanted.base.as_ref(), &wanted.constraints);
        let added = self.operation.reconcile(step, look, act).await;
        added.map_err(|error| self.failure("add a machine", error))
    }

    /// Removes a machine. A machine that is in use stays, with a warning.
    pub(super) async fn remove_machine(&self, id: &str, force: bool) -> Result<(), Failure> {
        let occupants = |status: &Status| {
            let containers = status.machine(id).into_iter().flat_map(|host| &host.containers);
            let mut leaving = containers.filter(|(_, container)| !container.is_alive());
            match leaving.next() {
                Some((container, _)) => Err(format!("container {container} to go")),
                None => Ok(status.occupants(id).into_iter().map(str::to_owned).collect()),
            }
        };
        let occupants: Vec<String> = self.wait(occupants).await?;
        if occupants.is_empty() {
            let destroy = || self.model.destroy_machine(id, force);
            return self.write(&format!("remove machine {id}"), destroy).await;
        }
        let warning = format!("machine {id} stays, since it has {}", listing(occupants));
        self.operation.commit(Update::new().warn(warning)).await;
        Ok(())
    }

    /// `machines` has the model's ids by the bundle's keys.
    pub(super) async fn place_units(
        &self,
        step: &str,
        application: &str,
        places: &[Placement],
        machines: &BTreeMap<String, String>,
    ) -> Result<(), Failure> {
        if places.iter().all(|place| *place == Placement::default()) {
            return self.add_units(step, application, places.len(), &[]).await;
        }
        // Add the units one by one, since a unit may be placed beside the one before it.
        for (index, place) in places.iter().enumerate() {
            let place = self.locate(place, machines).await?;
            self.add_units(&format!("{step}: unit {index}"), application, 1, place.as_slice())
                .await?;
        }
        Ok(())
    }

    async fn locate(
        &self,
        Placement { container, host }: &Placement,
        machines: &BTreeMap<String, String>,
    ) -> Result<Option<UnitPlacement>, Failure> {
        let host = match host {
            Host::New => None,
            Host::Machine(key) => Some(machines.get(key).cloned().ok_or_else(|| {
                Reason::MachineNotFound.because(format!("the bundle's machine {key} is gone"))
            })?),
            Host::Unit { application, index } => {
                let machine = |status: &Status| {
                    let units = status.units_of(application).into_iter();
                    let unit = units.filter(|(_, unit)| unit.is_alive()).nth(*index as usize);
                    let machine = unit.map(|(_, unit)| unit.machine.clone());
                    machine
                        .filter(|id| !id.is_empty())
                        .ok_or_else(|| format!("unit {index} of {application} to get a machine"))
                };
                Some(self.wait(machine).await?)
            }
        };
        Ok(match container.clone() {
            // Containers do not nest, so a container placed beside another goes on the same host.
            Some(kind) => Some(UnitPlacement::Container {
                kind,
                host: host.map(|id| host_of(&id).to_owned()),
            }),
            None => host.map(UnitPlacement::Machine),
        })
    }
}

/// Lists the machines once every unit has one, since Juju would give a vacant machine to a waiting
/// unit.
fn machines_once_assigned(status: &Status) -> Result<Vec<String>, String> {
    let units = status.applications.values().flat_map(|application| &application.units);
    let mut waiting = units.filter(|(_, unit)| {
        unit.machine.is_empty() && unit.is_alive() && unit.workload_status.status != "error"
    });
    match waiting.next() {
        Some((unit, _)) => Err(format!("{unit} to get a machine")),
        None => Ok(status.machines.keys().cloned().collect()),
    }
}
