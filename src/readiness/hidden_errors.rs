//! Finds failed hooks that status no longer shows.
//!
//! Whenever a pod's state changes, Juju 4 overwrites its agent's status with `idle`, even if that
//! was a hook's error. The unit then looks ready, but its history still ends with the error.

use std::collections::BTreeMap;
use std::time::Duration;

use juju::Model;
use juju::status::Detail;
use tokio::time::Instant;

use super::assessment::Assessment;
use super::evidence::read_histories;

/// Several times as long as Juju 4 was seen to take to write a unit's history.
pub const HISTORY_DELAY: Duration = Duration::from_secs(10);

/// The hidden errors found during one unbroken period in which all units look ready.
#[derive(Default)]
pub struct HiddenErrors {
    /// Juju's message, by unit.
    pub found: BTreeMap<String, String>,
    /// The histories were complete, and showed no error.
    is_ruled_out: bool,
}

impl HiddenErrors {
    pub async fn look(
        &mut self,
        model: &Model,
        assessment: &Assessment<'_>,
        ready_since: Instant,
    ) -> Result<(), juju::Error> {
        if self.is_ruled_out {
            return Ok(());
        }
        let is_complete = ready_since.elapsed() >= HISTORY_DELAY;
        let units = assessment.units.iter().filter(|unit| unit.ready);
        let status_times: BTreeMap<_, _> = units
            .filter_map(|unit| Some((unit.name.to_owned(), unit.unit.workload_status.since?)))
            .collect();
        let histories = read_histories(model, status_times.clone()).await?;
        let errors = histories.into_iter().filter_map(|(unit, mut history)| {
            let Detail { status, info, since, .. } = history.pop()?;
            // A charm that has set its status since then has run another hook.
            let is_latest = since?.as_second() >= status_times.get(&unit)?.as_second();
            (status == "error" && is_latest).then_some((unit, info))
        });
        self.found = errors.collect();
        self.is_ruled_out = is_complete && self.found.is_empty();
        Ok(())
    }
}
