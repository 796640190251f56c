//! Observes Juju applications until their goal has held for the settle period.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep_until};

use super::assessment::{Assessment, UnitAssessment};
use super::{Goal, Observation, Observations, WaitSettings, assess};
use crate::failure::{Failure, Reason};
use crate::juju::status::{Detail, Status};
use crate::juju::{self, Model, Snapshots};
use crate::proto::{Progress, progress};
use crate::workflows::persistence::{self, CONTROLLER};
use crate::workflows::redaction::Secrets;
use crate::workflows::views;

pub struct Tracker<'a> {
    snapshots: Snapshots,
    goal: &'a Goal,
    settings: &'a WaitSettings,
    secrets: &'a Secrets,
    /// Begins each subject, to keep apart the units of several models.
    prefix: String,
    history: History,
    heard: Instant,
    had_outage: bool,
}

impl<'a> Tracker<'a> {
    /// Only snapshots that are read after this call count.
    pub fn new(
        model: &Arc<Model>,
        goal: &'a Goal,
        settings: &'a WaitSettings,
        secrets: &'a Secrets,
        prefix: String,
    ) -> Self {
        let (snapshots, history, heard) = (model.snapshots(), History::default(), Instant::now());
        Self { snapshots, goal, settings, secrets, prefix, history, heard, had_outage: false }
    }

    pub fn observations(self) -> Observations<'a> {
        stream::unfold(self, |mut tracker| async { Some((tracker.next().await, tracker)) }).boxed()
    }

    async fn next(&mut self) -> Result<Observation, Failure> {
        let settling = self.history.ready_since.filter(|_| !self.history.settled);
        let settle_ends =
            OptionFuture::from(settling.map(|since| sleep_until(since + self.settings.settle)));
        let (reading, read_after_settling) = tokio::select! {
            biased;
            Some(()) = settle_ends => (self.snapshots.fresh().await, true),
            reading = self.snapshots.next() => (reading, false),
        };
        match reading {
            Ok(status) => Ok(self.observe(&status, read_after_settling)),
            Err(error) if error.is_transient() => Ok(self.outage(error)),
            Err(error) => Err(error.into()),
        }
    }

    fn observe(&mut self, status: &Status, read_after_settling: bool) -> Observation {
        let WaitSettings { settle, error_grace, .. } = *self.settings;
        let assessment = assess(self.goal, status);
        let changed = self.history.record(&assessment);
        let held = !changed && (self.history.settled || read_after_settling);
        self.history.settled = assessment.is_ready() && (held || settle.is_zero());
        if changed {
            self.heard = self.history.ready_since.map_or_else(Instant::now, |since| since + settle);
        }

        let clean = |text: &str| self.secrets.scrub(text);
        let shortfalls = assessment
            .shortfalls
            .iter()
            .map(|shortfall| format!("{}{}", self.prefix, shortfall.describe(clean)));
        let settling = (assessment.is_ready() && !self.history.settled)
            .then(|| format!("readiness to hold for {settle:?}"));
        let recovery = self.had_outage.then(|| persistence::recovery(self.subject(CONTROLLER)));
        let dead_end = self.history.lasting_fault(&assessment, error_grace).map(|(unit, fault)| {
            let message = format!(
                "{} has been in error for {error_grace:?}: {}",
                self.subject(unit),
                clean(fault)
            );
            Reason::WorkloadFailed.because(message).with("unit", unit)
        });
        Observation {
            outstanding: shortfalls.chain(settling).collect(),
            subjects: recovery
                .into_iter()
                .chain(assessment.units.iter().map(|unit| self.progress(unit)))
                .collect(),
            heard: self.heard,
            outage: None,
            dead_end,
        }
    }

    /// Anything may happen during an outage, so nothing seen before it counts.
    fn outage(&mut self, error: juju::Error) -> Observation {
        (self.history, self.had_outage) = (History::default(), true);
        Observation {
            outstanding: vec!["the controller".to_owned()],
            subjects: vec![persistence::outage(self.subject(CONTROLLER), &error)],
            heard: self.heard,
            outage: Some(error.into()),
            dead_end: None,
        }
    }

    fn progress(&self, assessed: &UnitAssessment<'_>) -> Progress {
        let clean = |text: &str| self.secrets.scrub(text);
        let mut view = views::unit(assessed.name, assessed.unit);
        view.workload.iter_mut().for_each(|workload| workload.message = clean(&workload.message));
        Progress {
            subject: self.subject(assessed.name),
            message: assessed.describe(clean),
            pending: assessed.counts && !assessed.ready,
            detail: Some(progress::Detail::Unit(Box::new(view))),
        }
    }

    fn subject(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

/// What is remembered from one snapshot to the next.
#[derive(Default)]
struct History {
    /// Each unit's agent and workload status. Their times betray a hook that ran between polls.
    units: Vec<(String, Detail, Detail)>,
    shortfalls: Option<Vec<String>>,
    ready_since: Option<Instant>,
    /// Whether a snapshot from after the settle period showed no change.
    settled: bool,
    failing_since: HashMap<String, Instant>,
}

impl History {
    /// Tells whether anything changed, which restarts the settle period.
    fn record(&mut self, assessment: &Assessment<'_>) -> bool {
        let now = Instant::now();
        let counted = || assessment.units.iter().filter(|unit| unit.counts);
        let activity = |u: &UnitAssessment<'_>| {
            (u.name.to_owned(), u.unit.agent_status.clone(), u.unit.workload_status.clone())
        };
        let units: Vec<_> = counted().map(activity).collect();
        let shortfalls =
            Some(assessment.shortfalls.iter().map(|s| s.describe(str::to_owned)).collect());
        let changed = units != self.units || shortfalls != self.shortfalls;
        (self.units, self.shortfalls) = (units, shortfalls);

        let unbroken = self.ready_since.filter(|_| !changed);
        self.ready_since = assessment.is_ready().then(|| unbroken.unwrap_or(now));

        let failing = counted().filter_map(|unit| {
            let since = self.failing_since.get(unit.name).copied();
            // While Juju retries a failed hook the error does not show, but it is not over.
            let retrying = since.is_some() && unit.unit.agent_status.status == "executing";
            (unit.fault.is_some() || retrying).then(|| (unit.name.to_owned(), since.unwrap_or(now)))
        });
        self.failing_since = failing.collect();
        changed
    }

    fn lasting_fault<'a>(
        &self,
        assessment: &'a Assessment<'_>,
        grace: Duration,
    ) -> Option<(&'a str, &'a str)> {
        let mut faults =
            assessment.units.iter().filter_map(|unit| Some((unit.name, unit.fault.as_deref()?)));
        faults.find(|(name, _)| {
            self.failing_since.get(*name).is_some_and(|since| since.elapsed() >= grace)
        })
    }
}
