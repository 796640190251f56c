//! ResolveUnits: retry or skip a failed hook.

use formats::listing;
use juju::status::Status;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{ApplicationRef, Change};
use crate::engine::{Operation, Update};
use crate::failure::Failure;
use crate::inventory::workloads::Units;
use crate::proto::{ResolveUnitsResult, outcome};
use crate::readiness;
use crate::readiness::{Expectations, QUIET_LIMIT, WaitSettings};
use crate::redaction::Redactor;

const FIND_ERRORS: &str = "find errors";

#[derive(Serialize, Deserialize)]
pub struct ResolveUnits {
    /// An empty list means all the units that are in error.
    pub units: Vec<String>,
    pub skip_hook: bool,
    pub wait: WaitSettings,
}

/// A unit and its message, which names the hook.
type HookError = (String, String);

impl Change for ResolveUnits {
    const KIND: &'static str = "ResolveUnits";
    /// The lock's holder is often an operation that waits for this very hook.
    const HOLDS_LOCK: bool = false;
    type Request = Self;

    async fn plan(target: &ApplicationRef<'_>, request: Self) -> Result<Self, Failure> {
        let status = target.require().await?;
        target.require_units(&status, &request.units)?;
        let failed: Vec<_> =
            errors(&status, target.name).into_iter().map(|(unit, _)| unit).collect();
        if let Some(unit) = request.units.iter().find(|unit| !failed.contains(unit)) {
            let problem = format!("{unit} is not in error (these are: {})", listing(failed));
            return Err(Failure::invalid_field("units", problem));
        }
        Ok(request)
    }

    async fn run(
        &self,
        operation: &Operation,
        target: &ApplicationRef<'_>,
    ) -> Result<outcome::Result, Failure> {
        let found = operation.remember(FIND_ERRORS, self.find_errors(operation, target)).await?;
        let before = target.status(operation).await?;
        for error @ (unit, _) in &found {
            // A retry must not skip the next hook that fails.
            let look = || async {
                Ok((!errors(&*target.model.status().await?, target.name).contains(error))
                    .then_some(()))
            };
            let act = || target.model.resolve_unit(unit, !self.skip_hook);
            let doing = format!("resolving {unit}");
            operation.commit(Update::new().headline(&doing)).await;
            let resolved = operation.reconcile(&doing, look, act).await;
            resolved.map_err(|error| Failure::from(error).within(&format!("{doing}: ")))?;
        }
        if !self.wait.skip {
            await_agents(operation, target, &found, &before).await?;
        }
        // An application that was being removed goes, and will never be ready.
        let status = target.status(operation).await?;
        if status.applications.get(target.name).is_some_and(|app| app.is_alive()) {
            target
                .await_ready(
                    operation,
                    Units::AtLeast(0),
                    &Expectations::default(),
                    &self.wait,
                    Redactor::NONE,
                )
                .await?;
        }
        let units = found.into_iter().map(|(unit, _)| unit).collect();
        Ok(outcome::Result::ResolveUnits(ResolveUnitsResult { units }))
    }
}

impl ResolveUnits {
    async fn find_errors(
        &self,
        operation: &Operation,
        target: &ApplicationRef<'_>,
    ) -> Result<Vec<HookError>, Failure> {
        let mut found = errors(&*target.status(operation).await?, target.name);
        found.retain(|(unit, _)| self.units.is_empty() || self.units.contains(unit));

        Ok(found)
    }
}

/// Waits until the agents have seen their resolutions. Before that, an old error looks like a new
/// one.
async fn await_agents(
    operation: &Operation,
    target: &ApplicationRef<'_>,
    resolved: &[HookError],
    before: &Status,
) -> Result<(), Failure> {
    let have_heard = |now: &Status| {
        let units = resolved.iter().map(|(name, _)| name);
        let unaware = units.filter(|name| {
            now.unit(name).zip(before.unit(name)).is_some_and(|(now, before)| {
                now.has_failed_hook() && now.last_activity() == before.last_activity()
            })
        });
        match unaware.collect::<Vec<_>>() {
            unaware if unaware.is_empty() => Ok(()),
            unaware => Err(format!("{} to hear of the resolution", listing(unaware))),
        }
    };
    let heard = readiness::until(operation, &target.model, have_heard);
    // After a crash, the error that was read may be the new one already.
    Ok(timeout(QUIET_LIMIT, heard).await.unwrap_or(Ok(()))?)
}

fn errors(status: &Status, application: &str) -> Vec<HookError> {
    let units = status.units_of(application).into_iter();
    let failed = units.filter(|(_, unit)| unit.has_failed_hook());
    failed.map(|(name, unit)| (name.to_owned(), unit.workload_status.info.clone())).collect()
}
