//! More or fewer units. Kubernetes takes a count, and machines take units one by one.

use std::cmp::Ordering;
use std::future::ready;
use std::sync::Arc;

use formats::directives::UnitPlacement;
use juju::UnitRemoval;
use juju::status::Status;
use serde::{Deserialize, Serialize};

use super::site::check_placement;
use super::{Change, Site};
use crate::failure::{Failure, Reason};
use crate::operations::{Operation, Step, Update};
use crate::proto::{ScalingResult, outcome};
use crate::workflows::readiness::{Expectations, Units, WaitSettings};
use crate::workflows::redaction::Secrets;
use crate::workflows::resolving::{Resolution, is_surplus, while_resolving};

const TAKE_CENSUS: &str = "take census";
const ADD_UNITS: &str = "add units";

#[derive(Serialize, Deserialize)]
pub struct Scale {
    pub count: u32,
    pub removal: UnitRemoval,
    pub wait: WaitSettings,
}

#[derive(Serialize, Deserialize)]
pub struct AddUnits {
    pub count: u32,
    pub placement: Vec<UnitPlacement>,
    pub wait: WaitSettings,
}

#[derive(Serialize, Deserialize)]
pub struct RemoveUnits {
    pub units: Vec<String>,
    pub removal: UnitRemoval,
    pub wait: WaitSettings,
}

impl Change for Scale {
    const KIND: &'static str = "ScaleApplication";
    type Request = Self;

    fn takes_over(request: &Self) -> bool {
        request.removal.force
    }

    async fn plan(site: &Site<'_>, request: Self) -> Result<Self, Failure> {
        if require_principal(site).await?.model.is_kubernetes() && request.removal.destroy_storage {
            let problem = "Juju keeps the storage of a Kubernetes application that scales down";
            return Err(Failure::invalid_field("destroy_storage", problem));
        }
        Ok(request)
    }

    async fn run(
        &self,
        operation: &Operation,
        site: &Site<'_>,
    ) -> Result<outcome::Result, Failure> {
        let Self { count, removal, ref wait } = *self;
        let before = Census::take(operation, site).await?;
        let expectations =
            expect(operation, site, (count as usize).cmp(&before.alive.len())).await?;
        if before.on_kubernetes {
            let doing = format!("scaling {} to {count}", site.name);
            let scale = || site.model.scale(site.name, count, removal.force);
            site.apply(operation, &doing, Secrets::NONE, scale).await?;
            if removal.force && !wait.skip {
                force_out(operation, site, count).await?;
            }
        } else {
            let surplus = before.alive.iter().skip(count as usize);
            let stuck = before.dying.iter().filter(|_| removal.force);
            remove(operation, site, surplus.chain(stuck).collect(), removal).await?;
            let lacking = (count as usize).saturating_sub(before.alive.len());
            add(operation, site, lacking, &[]).await?;
        }
        site.await_ready(operation, Units::Exactly(count), &expectations, wait, Secrets::NONE)
            .await?;
        before.compare(operation, site).await.map(outcome::Result::ScaleApplication)
    }
}

impl Change for AddUnits {
    const KIND: &'static str = "AddUnits";
    type Request = Self;

    async fn plan(site: &Site<'_>, request: Self) -> Result<Self, Failure> {
        let status = require_principal(site).await?;
        require_machines(&status)?;
        check_placement(&status, &request.placement, request.count)?;
        Ok(request)
    }

    async fn run(
        &self,
        operation: &Operation,
        site: &Site<'_>,
    ) -> Result<outcome::Result, Failure> {
        let before = Census::take(operation, site).await?;
        let expectations = expect(operation, site, Ordering::Greater).await?;
        add(operation, site, self.count as usize, &self.placement).await?;
        let units = Units::AtLeast(before.alive.len() as u32 + self.count);
        site.await_ready(operation, units, &expectations, &self.wait, Secrets::NONE).await?;
        before.compare(operation, site).await.map(outcome::Result::AddUnits)
    }
}

impl Change for RemoveUnits {
    const KIND: &'static str = "RemoveUnits";
    type Request = Self;

    fn takes_over(request: &Self) -> bool {
        request.removal.force
    }

    async fn plan(site: &Site<'_>, request: Self) -> Result<Self, Failure> {
        let status = require_principal(site).await?;
        require_machines(&status)?;
        site.require_units(&status, &request.units)?;
        Ok(request)
    }

    async fn run(
        &self,
        operation: &Operation,
        site: &Site<'_>,
    ) -> Result<outcome::Result, Failure> {
        let before = Census::take(operation, site).await?;
        let expectations = expect(operation, site, Ordering::Less).await?;
        remove(operation, site, self.units.iter().collect(), self.removal).await?;
        let staying = before.alive.iter().filter(|unit| !self.units.contains(unit));
        let units = Units::Exactly(staying.count() as u32);
        site.await_ready(operation, units, &expectations, &self.wait, Secrets::NONE).await?;
        before.compare(operation, site).await.map(outcome::Result::RemoveUnits)
    }
}

/// The units from before the change. It is journalled, so a resumed operation counts from the same.
#[derive(Serialize, Deserialize)]
struct Census {
    on_kubernetes: bool,
    /// Oldest first.
    alive: Vec<String>,
    dying: Vec<String>,
}

impl Census {
    async fn take(operation: &Operation, site: &Site<'_>) -> Result<Self, Failure> {
        if let Step::Done(census) = operation.step(TAKE_CENSUS) {
            return Ok(census);
        }
        let status = site.status(operation).await?;
        let units = |alive| {
            let units = status.units_of(site.name).into_iter();
            units
                .filter(|(_, unit)| unit.is_alive() == alive)
                .map(|(name, _)| name.to_owned())
                .collect()
        };
        let census = Self {
            on_kubernetes: status.model.is_kubernetes(),
            alive: units(true),
            dying: units(false),
        };
        operation.commit(Update::new().done(TAKE_CENSUS, &census)).await;
        Ok(census)
    }

    fn all(&self) -> impl Iterator<Item = &String> {
        self.alive.iter().chain(&self.dying)
    }

    fn newcomers(&self, mut units: Vec<String>) -> Vec<String> {
        units.retain(|unit| !self.all().any(|known| known == unit));
        units
    }

    async fn compare(
        &self,
        operation: &Operation,
        site: &Site<'_>,
    ) -> Result<ScalingResult, Failure> {
        let units = site.units(&*site.status(operation).await?);
        Ok(ScalingResult {
            application: site.name.to_owned(),
            added: self.newcomers(units.clone()),
            removed: self.all().filter(|unit| !units.contains(unit)).cloned().collect(),
            units,
        })
    }
}

/// `direction` is how the new count compares with the old.
async fn expect(
    operation: &Operation,
    site: &Site<'_>,
    direction: Ordering,
) -> Result<Expectations, Failure> {
    let note = |expected: &mut Expectations, status: &Status| {
        if direction.is_ne() {
            expected.scaling(status, site.name, direction.is_gt());
        }
    };
    site.expect(operation, "expect relation hooks", note).await
}

/// On Kubernetes, Juju ignores `force` for a unit whose hook fails as it leaves.
async fn force_out(operation: &Operation, site: &Site<'_>, count: u32) -> Result<(), Failure> {
    let have_left = |status: &Status| match site.units(status).len() {
        present if present <= count as usize => Ok(()),
        present => Err(format!("{} of the units of {} to go", present - count as usize, site.name)),
    };
    let deployer = site.deployer(operation, Secrets::NONE);
    let choose =
        |_, unit: String| ready(is_surplus(&unit, site.name, count).then_some(Resolution::Skip));
    while_resolving(operation, &site.model, choose, deployer.wait(have_left)).await
}

async fn add(
    operation: &Operation,
    site: &Site<'_>,
    count: usize,
    placement: &[UnitPlacement],
) -> Result<(), Failure> {
    if count > 0 && !operation.has_begun(ADD_UNITS) {
        operation.commit(Update::new().headline(format!("adding units to {}", site.name))).await;
    }
    site.deployer(operation, Secrets::NONE).add_units(ADD_UNITS, site.name, count, placement).await
}

async fn remove(
    operation: &Operation,
    site: &Site<'_>,
    units: Vec<&String>,
    removal: UnitRemoval,
) -> Result<(), Failure> {
    for unit in units {
        operation.commit(Update::new().headline(format!("removing {unit}"))).await;
        site.deployer(operation, Secrets::NONE).remove_unit(site.name, unit, removal).await?;
    }
    Ok(())
}

async fn require_principal(site: &Site<'_>) -> Result<Arc<Status>, Failure> {
    let status = site.require().await?;
    if let Some(application) = status.applications.get(site.name)
        && application.units.is_empty()
        && site.model.charm_metadata(&application.charm).await?.subordinate
    {
        let problem =
            format!("{} is a subordinate, whose units follow those of its principals", site.name);
        return Err(Failure::invalid_field("application", problem));
    }
    Ok(status)
}

fn require_machines(status: &Status) -> Result<(), Failure> {
    if status.model.is_kubernetes() {
        let message = format!(
            "model {} is on Kubernetes, where units are only counted; use ScaleApplication",
            status.model.name
        );
        return Err(Reason::CloudUnsuitable.because(message));
    }
    Ok(())
}
