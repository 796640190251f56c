//! More or fewer units. Kubernetes takes a count, and machines take units one by one.

use std::cmp::Ordering;
use std::future::ready;
use std::sync::Arc;

use formats::bundle::MAX_UNITS;
use formats::directives::UnitPlacement;
use juju::UnitRemoval;
use juju::status::Status;
use serde::{Deserialize, Serialize};

use super::reference::check_placement;
use super::{ApplicationRef, Change};
use crate::engine::{Operation, Update};
use crate::failure::{Failure, Reason};
use crate::inventory::workloads::Units;
use crate::proto::{ScalingResult, outcome};
use crate::readiness::resolving::{Resolution, is_surplus, while_resolving};
use crate::readiness::{Expectations, WaitSettings};
use crate::redaction::Redactor;

const TAKE_CENSUS: &str = "take census";
const CHOOSE_COUNT: &str = "choose count";
const ADD_UNITS: &str = "add units";

#[derive(Serialize, Deserialize)]
pub struct ScaleApplication {
    pub count: Scale,
    pub removal: UnitRemoval,
    pub wait: WaitSettings,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Scale {
    To(u32),
    By { by: i32 },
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

impl Scale {
    fn count(self, application: &str, status: &Status) -> Result<u32, Failure> {
        let by = match self {
            Self::To(count) => return Ok(count),
            Self::By { by } => by,
        };
        let alive = status.units_of(application).iter().filter(|(_, unit)| unit.is_alive()).count();
        // On Kubernetes the units lag behind the scale.
        let scale = status.applications.get(application).filter(|_| status.model.is_kubernetes());
        let has = scale.map_or(alive as u32, |found| found.scale);
        has.checked_add_signed(by).filter(|count| *count <= MAX_UNITS).ok_or_else(|| {
            let problem =
                format!("{application} has {has} units, and must keep between 0 and {MAX_UNITS}");
            Failure::invalid_field("by", problem)
        })
    }
}

impl Change for ScaleApplication {
    const KIND: &'static str = "ScaleApplication";
    type Request = Self;

    fn takes_over(request: &Self) -> bool {
        request.removal.force
    }

    async fn plan(target: &ApplicationRef<'_>, request: Self) -> Result<Self, Failure> {
        let status = require_principal(target).await?;
        request.count.count(target.name, &status)?;
        if status.model.is_kubernetes() && request.removal.destroy_storage {
            let problem = "Juju keeps the storage of a Kubernetes application that scales down";
            return Err(Failure::invalid_field("destroy_storage", problem));
        }
        Ok(request)
    }

    async fn run(
        &self,
        operation: &Operation,
        target: &ApplicationRef<'_>,
    ) -> Result<outcome::Result, Failure> {
        let Self { count: scale, removal, ref wait } = *self;
        let count = match scale {
            Scale::To(count) => count,
            Scale::By { .. } => {
                let choose = async { scale.count(target.name, &*target.status(operation).await?) };
                operation.remember(CHOOSE_COUNT, choose).await?
            }
        };
        let before = Census::take(operation, target).await?;
        let expectations =
            expect(operation, target, (count as usize).cmp(&before.alive.len())).await?;
        if before.on_kubernetes {
            let doing = format!("scaling {} to {count}", target.name);
            let scale = || target.model.scale(target.name, count, removal.force);
            target.apply(operation, &doing, Redactor::NONE, scale).await?;
            if removal.force && !wait.skip {
                force_out(operation, target, count).await?;
            }
        } else {
            let surplus = before.alive.iter().skip(count as usize);
            let stuck = before.dying.iter().filter(|_| removal.force);
            remove(operation, target, surplus.chain(stuck).collect(), removal).await?;
            let lacking = (count as usize).saturating_sub(before.alive.len());
            add(operation, target, lacking, &[]).await?;
        }
        target
            .await_ready(operation, Units::Exactly(count), &expectations, wait, Redactor::NONE)
            .await?;
        before.compare(operation, target).await.map(outcome::Result::ScaleApplication)
    }
}

impl Change for AddUnits {
    const KIND: &'static str = "AddUnits";
    type Request = Self;

    async fn plan(target: &ApplicationRef<'_>, request: Self) -> Result<Self, Failure> {
        let status = require_principal(target).await?;
        require_machines(&status)?;
        check_placement(&status, &request.placement, request.count)?;
        Ok(request)
    }

    async fn run(
        &self,
        operation: &Operation,
        target: &ApplicationRef<'_>,
    ) -> Result<outcome::Result, Failure> {
        let before = Census::take(operation, target).await?;
        let expectations = expect(operation, target, Ordering::Greater).await?;
        add(operation, target, self.count as usize, &self.placement).await?;
        let units = Units::AtLeast(before.alive.len() as u32 + self.count);
        target.await_ready(operation, units, &expectations, &self.wait, Redactor::NONE).await?;
        before.compare(operation, target).await.map(outcome::Result::AddUnits)
    }
}

impl Change for RemoveUnits {
    const KIND: &'static str = "RemoveUnits";
    type Request = Self;

    fn takes_over(request: &Self) -> bool {
        request.removal.force
    }

    async fn plan(target: &ApplicationRef<'_>, request: Self) -> Result<Self, Failure> {
        let status = require_principal(target).await?;
        require_machines(&status)?;
        target.require_units(&status, &request.units)?;
        Ok(request)
    }

    async fn run(
        &self,
        operation: &Operation,
        target: &ApplicationRef<'_>,
    ) -> Result<outcome::Result, Failure> {
        let before = Census::take(operation, target).await?;
        let expectations = expect(operation, target, Ordering::Less).await?;
        remove(operation, target, self.units.iter().collect(), self.removal).await?;
        let staying = before.alive.iter().filter(|unit| !self.units.contains(unit));
        let units = Units::Exactly(staying.count() as u32);
        target.await_ready(operation, units, &expectations, &self.wait, Redactor::NONE).await?;
        before.compare(operation, target).await.map(outcome::Result::RemoveUnits)
    }
}

/// The units before the change. They are journalled, so a resumed operation uses the same list.
#[derive(Serialize, Deserialize)]
struct Census {
    on_kubernetes: bool,
    /// The units that are not being removed, oldest first.
    alive: Vec<String>,
    dying: Vec<String>,
}

impl Census {
    async fn take(operation: &Operation, target: &ApplicationRef<'_>) -> Result<Self, Failure> {
        operation.remember(TAKE_CENSUS, Self::read(operation, target)).await
    }

    async fn read(operation: &Operation, target: &ApplicationRef<'_>) -> Result<Self, Failure> {
        let status = target.status(operation).await?;
        let units = |alive| {
            let units = status.units_of(target.name).into_iter();
            units
                .filter(|(_, unit)| unit.is_alive() == alive)
                .map(|(name, _)| name.to_owned())
                .collect()
        };
        Ok(Self {
            on_kubernetes: status.model.is_kubernetes(),
            alive: units(true),
            dying: units(false),
        })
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
        target: &ApplicationRef<'_>,
    ) -> Result<ScalingResult, Failure> {
        let units = target.units(&*target.status(operation).await?);
        Ok(ScalingResult {
            application: target.name.to_owned(),
            added: self.newcomers(units.clone()),
            removed: self.all().filter(|unit| !units.contains(unit)).cloned().collect(),
            units,
        })
    }
}

/// `direction` is how the new count compares with the old.
async fn expect(
    operation: &Operation,
    target: &ApplicationRef<'_>,
    direction: Ordering,
) -> Result<Expectations, Failure> {
    let note = |expected: &mut Expectations, status: &Status| {
        if direction.is_ne() {
            expected.scaling(status, target.name, direction.is_gt());
        }
    };
    target.expect(operation, "expect relation hooks", note).await
}

/// On Kubernetes, Juju ignores `force` for a unit whose hook fails as it leaves.
async fn force_out(
    operation: &Operation,
    target: &ApplicationRef<'_>,
    count: u32,
) -> Result<(), Failure> {
    let have_left = |status: &Status| match target.units(status).len() {
        present if present <= count as usize => Ok(()),
        present => {
            Err(format!("{} of the units of {} to go", present - count as usize, target.name))
        }
    };
    let deployer = target.deployer(operation, Redactor::NONE)?;
    let choose =
        |_, unit: String| ready(is_surplus(&unit, target.name, count).then_some(Resolution::Skip));
    while_resolving(operation, &target.model, choose, deployer.wait(have_left)).await
}

async fn add(
    operation: &Operation,
    target: &ApplicationRef<'_>,
    count: usize,
    placement: &[UnitPlacement],
) -> Result<(), Failure> {
    if count > 0 && !operation.has_begun(ADD_UNITS) {
        operation.commit(Update::new().headline(format!("adding units to {}", target.name))).await;
    }
    target
        .deployer(operation, Redactor::NONE)?
        .add_units(ADD_UNITS, target.name, count, placement)
        .await
}

async fn remove(
    operation: &Operation,
    target: &ApplicationRef<'_>,
    units: Vec<&String>,
    removal: UnitRemoval,
) -> Result<(), Failure> {
    for unit in units {
        operation.commit(Update::new().headline(format!("removing {unit}"))).await;
        target.deployer(operation, Redactor::NONE)?.remove_unit(target.name, unit, removal).await?;
    }
    Ok(())
}

async fn require_principal(target: &ApplicationRef<'_>) -> Result<Arc<Status>, Failure> {
    let status = target.require().await?;
    if let Some(application) = status.applications.get(target.name)
        && application.units.is_empty()
        && target.model.charm_metadata(&application.charm).await?.subordinate
    {
        let problem =
            format!("{} is a subordinate, whose units follow those of its principals", target.name);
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
