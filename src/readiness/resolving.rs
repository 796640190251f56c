//! Resolves failed hooks when a caller has asked for force, and Juju's own force is not enough.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use juju::Model;
use juju::status::{Status, Unit};
use tokio::time::{Instant, sleep};

use crate::engine::{Operation, Update};

/// The least time between two resolutions of one unit.
const PAUSE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub enum Resolution {
    Retry,
    Skip,
}

/// Resolves each failed hook as `choose` says for its unit, until `work` ends.
pub async fn while_resolving<T, F>(
    operation: &Operation,
    model: &Arc<Model>,
    choose: impl Fn(Arc<Status>, String) -> F,
    work: impl Future<Output = T>,
) -> T
where
    F: Future<Output = Option<Resolution>>,
{
    let resolve = async {
        let mut snapshots = model.snapshots();
        let mut resolved = HashMap::<String, (Option<Timestamp>, Instant)>::new();
        loop {
            // `work` reads the same status, and reports what is wrong with it.
            let Ok(status) = snapshots.next().await else {
                sleep(PAUSE).await;
                continue;
            };
            let failed: Vec<_> =
                status.all_units().filter(|(_, unit)| unit.has_failed_hook()).collect();
            for (name, unit) in failed {
                let failed_at = unit.last_activity();
                let is_due = resolved
                    .get(name)
                    .is_none_or(|(earlier, at)| *earlier != failed_at && at.elapsed() >= PAUSE);
                if is_due
                    && let Some(resolution) = choose(status.clone(), name.to_owned()).await
                    && resolve(operation, model, name, unit, resolution).await
                {
                    resolved.insert(name.to_owned(), (failed_at, Instant::now()));
                }
            }
        }
    };
    tokio::select! {
        biased;
        done = work => done,
        never = resolve => never,
    }
}

/// Resolves a unit, and returns whether Juju answered. A refusal leaves the unit in error, which
/// the wait reports.
async fn resolve(
    operation: &Operation,
    model: &Model,
    name: &str,
    unit: &Unit,
    resolution: Resolution,
) -> bool {
    let warning =
        match operation.shield(model.resolve_unit(name, resolution == Resolution::Retry)).await {
            Err(error) if error.is_transient() => return false,
            Err(error) => format!("cannot resolve {name}: {error}"),
            Ok(()) if resolution == Resolution::Retry => return true,
            Ok(()) => {
                format!("skipping a hook of {name} to force it on ({})", unit.workload_status.info)
            }
        };
    operation.commit(Update::new().warn(warning)).await;
    true
}

/// Whether a unit is one of those that scaling a Kubernetes application to `count` removes.
pub fn is_surplus(unit: &str, application: &str, count: u32) -> bool {
    let number = unit.strip_prefix(application).and_then(|rest| rest.strip_prefix('/'));
    number.and_then(|number| number.parse::<u32>().ok()).is_some_and(|number| number >= count)
}
