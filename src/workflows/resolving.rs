//! Gets units past failed hooks where a caller has asked for force, and Juju's own falls short.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::juju::Model;
use crate::juju::status::{Status, Unit};
use crate::operations::Operation;

/// The least time between two resolutions of one unit.
const PAUSE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub enum Resolution {
    Retry,
    Skip,
}

/// Resolves each failed hook of the units that are `chosen`, until `work` ends.
pub async fn while_resolving<T>(
    operation: &Operation,
    model: &Arc<Model>,
    resolution: Resolution,
    chosen: impl Fn(&Status, &str, &Unit) -> bool,
    work: impl Future<Output = T>,
) -> T {
    let resolve = async {
        let mut snapshots = model.snapshots();
        let mut resolved_at = HashMap::<String, Instant>::new();
        loop {
            // `work` reads the same status, and reports what is wrong with it.
            let Ok(status) = snapshots.next().await else {
                tokio::time::sleep(PAUSE).await;
                continue;
            };
            for (name, unit) in status.all_units() {
                let is_due = resolved_at.get(name).is_none_or(|at| at.elapsed() >= PAUSE);
                if unit.has_failed_hook() && is_due && chosen(&status, name, unit) {
                    resolved_at.insert(name.to_owned(), Instant::now());
                    let call = model.resolve_unit(name, resolution == Resolution::Retry);
                    if let Err(error) = operation.shield(call).await {
                        tracing::warn!(unit = name, %error, "cannot resolve a unit");
                    }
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

/// Whether a unit is one of those that scaling a Kubernetes application to `count` removes.
pub fn is_surplus(unit: &str, application: &str, count: u32) -> bool {
    let number = unit.strip_prefix(application).and_then(|rest| rest.strip_prefix('/'));
    number.and_then(|number| number.parse::<u32>().ok()).is_some_and(|number| number >= count)
}
