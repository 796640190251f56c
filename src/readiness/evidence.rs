//! Reads units' histories until each shows the hook that a change was expected to cause.

use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use juju::Model;
use juju::status::{Detail, Status};

use super::assessment::{Assessment, UnitAssessment};
use super::expectations::{Expectation, Expectations, Verdict, reaches};

/// How long all units must be ready and idle before the wait gives up on a hook that may never run.
/// This is three times as long as Juju 4 may take to notify an agent.
pub const QUIET_LIMIT: Duration = Duration::from_secs(30);
const CONCURRENT_READS: usize = 8;

#[derive(Default)]
pub struct Evidence {
    outstanding: Vec<(Expectation, Verdict)>,
    histories: HashMap<String, Vec<Detail>>,
}

impl Evidence {
    pub fn of(expectations: &Expectations) -> Self {
        let outstanding =
            expectations.0.iter().map(|expected| (expected.clone(), Verdict::Due)).collect();
        Self { outstanding, histories: HashMap::new() }
    }

    /// Only a unit that could end the wait, by being ready or in a state of `fail_on`, needs its
    /// history read, and only once it has done something.
    pub async fn gather(
        &mut self,
        model: &Model,
        status: &Status,
        assessment: &Assessment<'_>,
        fail_on: &[String],
    ) -> Result<(), juju::Error> {
        let mut unread = HashMap::<String, Timestamp>::new();
        for (Expectation { unit: name, since, .. }, _) in &self.outstanding {
            let is_decisive = |it: &&UnitAssessment| {
                it.ready
                    || it.unit.agent_status.status == "idle"
                        && fail_on.contains(&it.unit.workload_status.status)
            };
            let Some(unit) =
                assessment.units.iter().find(|unit| unit.name == name).filter(is_decisive)
            else {
                continue;
            };
            let present = unit.unit.last_activity();
            let is_read = self.histories.get(name).is_some_and(|history| reaches(history, present));
            if present != Some(*since) && !is_read {
                let earliest = unread.entry(name.clone()).or_insert(*since);
                *earliest = (*earliest).min(*since);
            }
        }
        self.histories.extend(read_histories(model, unread).await?);

        self.outstanding.retain_mut(|(expectation, verdict)| {
            let history = self.histories.get(&expectation.unit).map_or(&[][..], Vec::as_slice);
            *verdict = expectation.judge(status, history);
            *verdict != Verdict::Seen
        });
        Ok(())
    }

    /// Stops waiting for doubtful hooks. Call this once the units have been idle for
    /// [`QUIET_LIMIT`].
    pub fn drop_doubts(&mut self) {
        self.outstanding.retain(|(_, verdict)| *verdict == Verdict::Due);
    }

    pub fn has_doubts(&self) -> bool {
        self.outstanding.iter().any(|(_, verdict)| *verdict == Verdict::Doubtful)
    }

    /// The first hook that a unit has yet to be seen to run.
    pub fn awaited_of(&self, unit: &str) -> Option<&str> {
        self.of_unit(unit).next().map(Expectation::hook)
    }

    /// Whether a unit, or any unit of an application, may be showing its state from before the change.
    pub fn may_be_stale(&self, name: &str) -> bool {
        let mut units = self.outstanding.iter().map(|(expected, _)| &expected.unit);
        units.any(|unit| unit == name || unit.split('/').next() == Some(name))
    }

    /// Whether the unit's error is one that the change is meant to end.
    pub fn is_recovering(&self, unit: &str) -> bool {
        self.of_unit(unit).any(|expectation| expectation.needs_retry)
    }

    fn of_unit<'a>(&'a self, unit: &str) -> impl Iterator<Item = &'a Expectation> {
        self.outstanding
            .iter()
            .map(|(expected, _)| expected)
            .filter(move |expected| expected.unit == unit)
    }
}

/// Each unit's history, from the time given for it.
pub async fn read_histories(
    model: &Model,
    units: impl IntoIterator<Item = (String, Timestamp)>,
) -> Result<Vec<(String, Vec<Detail>)>, juju::Error> {
    let reads: Vec<_> =
        units.into_iter().map(|(unit, since)| history(model, unit, since)).collect();
    stream::iter(reads).buffer_unordered(CONCURRENT_READS).try_collect().await
}

/// A controller that cannot give a history leaves only the unit's activity to go by.
async fn history(
    model: &Model,
    unit: String,
    since: Timestamp,
) -> Result<(String, Vec<Detail>), juju::Error> {
    match model.agent_history(&unit, since).await {
        Err(juju::Error::Refused { refusal, .. }) => {
            tracing::debug!(unit, %refusal, "no status history");
            Ok((unit, Vec::new()))
        }
        history => Ok((unit, history?)),
    }
}
