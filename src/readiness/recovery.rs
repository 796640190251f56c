//! Recovers units that were in error when a forced change was made.
//!
//! Juju leaves a hook's error standing, or retries the hook only minutes later, though the cause is
//! gone. So the hook is retried at once. Juju 4 ignores force, but on machines a retry that fails
//! brings the new charm in, unless the hook is upgrade-charm. That hook has to be skipped, and is
//! skipped only if it is the old charm's.

use std::sync::Arc;
use std::time::Duration;

use juju::Model;
use juju::status::Status;
use tokio::time::Instant;

use super::expectations::{Expectations, reaches};
use super::resolving::{Resolution, while_resolving};
use crate::engine::Operation;

const RECOVERY_PERIOD: Duration = Duration::from_secs(120);

pub async fn while_recovering<T>(
    operation: &Operation,
    model: &Arc<Model>,
    expectations: &Expectations,
    work: impl Future<Output = T>,
) -> T {
    let began = Instant::now();
    let choose = |status: Arc<Status>, unit: String| async move {
        if began.elapsed() > RECOVERY_PERIOD {
            return None;
        }
        choose(model, expectations, &status, &unit).await
    };
    while_resolving(operation, model, choose, work).await
}

async fn choose(
    model: &Model,
    expectations: &Expectations,
    status: &Status,
    name: &str,
) -> Option<Resolution> {
    let unit = status.unit(name).filter(|unit| !status.is_outdated(name, unit))?;
    let first =
        expectations.0.iter().find(|expected| expected.unit == name && expected.needs_retry)?;
    // A refresh comes before any other change, so only the first expectation can be for one.
    let is_held_back = first.has_new_charm(status)
        && unit.workload_status.info.contains("\"upgrade-charm\"")
        && !status.model.refreshes_failed_units();
    if !is_held_back {
        return Some(Resolution::Retry);
    }
    let history = model.agent_history(name, first.since).await.ok()?;
    let is_known =
        unit.last_activity() == Some(first.since) || reaches(&history, unit.last_activity());
    is_known.then(|| {
        if first.has_begun_upgrade(&history) { Resolution::Retry } else { Resolution::Skip }
    })
}
