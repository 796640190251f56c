//! Observes Juju applications until their units have seen a change, and their goal has held for the
//! settle period.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use formats::listing;
use futures::future::OptionFuture;
use futures::{StreamExt, stream};
use juju::status::{Detail, Status};
use juju::{Model, Snapshots};
use tokio::time::{Instant, sleep_until};

use super::assessment::{Assessment, UnitAssessment};
use super::evidence::{Evidence, QUIET_LIMIT};
use super::hidden_errors::{HISTORY_DELAY, HiddenErrors};
use super::{Expectations, Observation, Observations, WaitSettings, assess};
use crate::failure::{Failure, Reason};
use crate::inventory::CONTROLLER;
use crate::inventory::workloads::Goal;
use crate::proto::{Progress, progress};
use crate::redaction::Redactor;
use crate::{engine, views};

/// The least grace for an error from before a forced change. Each skipped hook may take Juju 4 10 s
/// to pass on, and a pod whose `stop` hook fails takes 30 s to end.
const RECOVERY_GRACE: Duration = Duration::from_secs(90);

pub struct Tracker<'a> {
    model: Arc<Model>,
    snapshots: Snapshots,
    goal: &'a Goal,
    settings: &'a WaitSettings,
    redactor: &'a Redactor,
    /// The prefix of each subject, which keeps apart the units of several models.
    prefix: String,
    history: History,
    evidence: Evidence,
    hidden_errors: HiddenErrors,
    /// Whether the model retries failed hooks. The setting is read when a hook first fails.
    retries_hooks: Option<bool>,
    last_activity: Instant,
    had_outage: bool,
}

impl<'a> Tracker<'a> {
    /// Only snapshots that are read after this call count.
    pub fn new(
        model: &Arc<Model>,
        goal: &'a Goal,
        settings: &'a WaitSettings,
        redactor: &'a Redactor,
        prefix: String,
    ) -> Self {
        Self {
            model: model.clone(),
            snapshots: model.snapshots(),
            goal,
            settings,
            redactor,
            prefix,
            history: History::default(),
            evidence: Evidence::default(),
            hidden_errors: HiddenErrors::default(),
            retries_hooks: None,
            last_activity: Instant::now(),
            had_outage: false,
        }
    }

    pub fn expecting(self, expectations: &Expectations) -> Self {
        Self { evidence: Evidence::of(expectations), ..self }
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
        let observation = match reading {
            Ok(status) => self.observe(&status, read_after_settling).await,
            Err(error) => Err(error),
        };
        match observation {
            Err(error) if error.is_transient() => Ok(self.outage(error)),
            observation => Ok(observation?),
        }
    }

    async fn observe(
        &mut self,
        status: &Status,
        read_after_settling: bool,
    ) -> Result<Observation, juju::Error> {
        let settle = self.settings.settle;
        let assessment = assess(self.goal, status);
        let changed = self.history.record(&assessment);
        let held = !changed && (self.history.settled || read_after_settling);
        self.history.settled = assessment.is_ready() && (held || settle.is_zero());

        self.evidence.gather(&self.model, status, &assessment).await?;
        if self.history.ready_since.is_some_and(|since| since.elapsed() >= QUIET_LIMIT) {
            self.evidence.drop_doubts();
        }
        if changed {
            self.hidden_errors = HiddenErrors::default();
            let silence = if self.evidence.has_doubts() { settle.max(QUIET_LIMIT) } else { settle };
            self.last_activity =
                self.history.ready_since.map_or_else(Instant::now, |since| since + silence);
        }
        if status.model.hides_hook_errors()
            && let Some(since) = self.history.ready_since.filter(|_| self.history.settled)
            && assessment.units.iter().all(|unit| self.awaited_of(unit).is_none())
        {
            self.hidden_errors.look(&self.model, &assessment, since).await?;
        }
        let has_failed_hook = !self.hidden_errors.found.is_empty()
            || assessment.units.iter().any(|assessed| assessed.unit.has_failed_hook());
        if has_failed_hook && self.settings.grace_needs_retries && self.retries_hooks.is_none() {
            self.retries_hooks = Some(self.model.retries_hooks().await?);
        }
        Ok(self.report(&assessment))
    }

    fn report(&self, assessment: &Assessment<'_>) -> Observation {
        let clean = |text: &str| self.redactor.scrub(text);
        let shortfalls = assessment
            .shortfalls
            .iter()
            .map(|shortfall| format!("{}{}", self.prefix, shortfall.describe(clean)));
        let unaware = assessment.units.iter().filter(|unit| self.awaited_of(unit).is_some());
        let unaware: Vec<_> = unaware.map(|unit| self.subject(unit.name)).collect();
        let unaware =
            (!unaware.is_empty()).then(|| format!("{} to see the change", listing(unaware)));
        let hidden = self.hidden_errors.found.iter();
        let hidden = hidden.map(|(unit, error)| self.describe_hidden(unit, error));
        let settling = (assessment.is_ready() && !self.history.settled && unaware.is_none())
            .then(|| format!("readiness to hold for {:?}", self.settings.settle));
        let recovery = self.had_outage.then(|| engine::recovery(self.subject(CONTROLLER)));
        Observation {
            outstanding: shortfalls.chain(unaware).chain(hidden).chain(settling).collect(),
            subjects: recovery
                .into_iter()
                .chain(assessment.units.iter().map(|unit| self.progress(unit)))
                .collect(),
            last_activity: self.last_activity,
            outage: None,
            fatal: (assessment.units.iter().find_map(|unit| self.lasting_fault(unit)))
                .or_else(|| self.lasting_hidden_error()),
        }
    }

    /// The hook that a unit which looks ready has yet to run.
    fn awaited_of(&self, unit: &UnitAssessment<'_>) -> Option<&str> {
        self.evidence.awaited_of(unit.name).filter(|_| unit.ready)
    }

    fn lasting_fault(&self, unit: &UnitAssessment<'_>) -> Option<Failure> {
        let fault = self.redactor.scrub(unit.fault.as_deref()?);
        let failing_for = self.history.failing_since.get(unit.name)?.elapsed();
        let subject = self.subject(unit.name);
        let mut grace = self.settings.error_grace;
        let message = if self.evidence.is_recovering(unit.name) {
            // The error is older than the change, which needs time to reach the unit.
            grace = grace.max(RECOVERY_GRACE);
            format!("{subject} is still in error after {grace:?}: {fault}")
        } else if unit.unit.has_failed_hook() && self.retries_hooks == Some(false) {
            grace = Duration::ZERO;
            format!("{subject} is in error, and its model does not retry hooks: {fault}")
        } else {
            format!("{subject} has been in error for {grace:?}: {fault}")
        };
        (failing_for >= grace)
            .then(|| Reason::WorkloadFailed.because(message).with("unit", unit.name))
    }

    /// Fails for a hidden error only after a delay, since a unit that has just recovered looks the
    /// same until its history has been written.
    fn lasting_hidden_error(&self) -> Option<Failure> {
        let (unit, error) = self.hidden_errors.found.first_key_value()?;
        let is_retried = self.retries_hooks != Some(false);
        let grace = if is_retried { self.settings.error_grace } else { Duration::ZERO };
        let has_lasted = self.history.ready_since?.elapsed() >= grace.max(HISTORY_DELAY);
        let failure = Reason::WorkloadFailed.because(self.describe_hidden(unit, error));
        has_lasted.then(|| failure.with("unit", unit))
    }

    fn describe_hidden(&self, unit: &str, error: &str) -> String {
        let error = self.redactor.scrub(error);
        format!("{} looks idle, but its history ends with an error ({error})", self.subject(unit))
    }

    /// Anything may happen during an outage, so nothing seen before it counts.
    fn outage(&mut self, error: juju::Error) -> Observation {
        (self.history, self.had_outage) = (History::default(), true);
        Observation {
            outstanding: vec!["the controller".to_owned()],
            subjects: vec![engine::outage(self.subject(CONTROLLER), &error)],
            last_activity: self.last_activity,
            outage: Some(error.into()),
            fatal: None,
        }
    }

    fn progress(&self, assessed: &UnitAssessment<'_>) -> Progress {
        let clean = |text: &str| self.redactor.scrub(text);
        let mut view = views::unit(assessed.name, assessed.unit);
        view.workload.iter_mut().for_each(|workload| workload.message = clean(&workload.message));
        let (state, awaited) = (assessed.describe(clean), self.awaited_of(assessed));
        Progress {
            subject: self.subject(assessed.name),
            message: awaited.map_or(state.clone(), |hook| format!("{state}, yet to run {hook}")),
            pending: assessed.counts && !assessed.ready || awaited.is_some(),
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
    /// Each unit's agent and workload status. Their timestamps reveal a hook that ran between
    /// polls.
    units: Vec<(String, Detail, Detail)>,
    shortfalls: Option<Vec<String>>,
    ready_since: Option<Instant>,
    /// Whether a snapshot from after the settle period showed no change.
    settled: bool,
    failing_since: HashMap<String, Instant>,
}

impl History {
    /// Records a snapshot, and returns whether anything changed, which restarts the settle period.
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
}
