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

use super::assessment::{Assessment, Shortfall, Standard, UnitAssessment};
use super::diagnosis::{MAX_SUSPECTS, Severity, Suspect, Trail};
use super::evidence::{Evidence, QUIET_LIMIT};
use super::hidden_errors::{HISTORY_DELAY, HiddenErrors};
use super::unwanted::{Holder, Unwanted};
use super::{Expectations, JujuCriteria, Observation, Observations, Subjects, WaitSettings};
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
    standard: Standard<'a>,
    settings: &'a WaitSettings,
    redactor: Arc<Redactor>,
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
        criteria: &'a JujuCriteria,
        settings: &'a WaitSettings,
        redactor: &Redactor,
        prefix: String,
    ) -> Self {
        Self {
            model: model.clone(),
            snapshots: model.snapshots(),
            standard: Standard { goal, criteria, allows_actions: false },
            settings,
            redactor: Arc::new(redactor.clone()),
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
            Ok(status) => {
                let unmet = self.standard.criteria.unmet_expressions(&status).await?;
                self.observe(&status, unmet, read_after_settling).await
            }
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
        unmet_expressions: Vec<(String, String)>,
        read_after_settling: bool,
    ) -> Result<Observation, juju::Error> {
        let settle = self.settings.settle;
        let mut assessment = self.standard.assess(status);
        let unmet = unmet_expressions.into_iter();
        assessment.shortfalls.extend(unmet.map(|(subject, state)| Shortfall {
            subject,
            state,
            message: "",
        }));
        let changed = self.history.record(&assessment);
        let held = !changed && (self.history.settled || read_after_settling);
        self.history.settled = assessment.is_ready() && (held || settle.is_zero());

        self.evidence.gather(&self.model, status, &assessment, &self.settings.fail_on).await?;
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
        let fail_on = &self.settings.fail_on;
        let unwanted = self.history.unwanted.record(fail_on, &self.standard, status, &assessment);
        let fatal = (assessment.units.iter().find_map(|unit| self.lasting_fault(unit)))
            .or_else(|| self.lasting_hidden_error())
            .or_else(|| unwanted.iter().find_map(|holder| self.lasting_state(holder)));
        Ok(self.report(status, &assessment, fatal))
    }

    fn report(
        &self,
        status: &Status,
        assessment: &Assessment<'_>,
        fatal: Option<Failure>,
    ) -> Observation {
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
        let units = assessment.units.iter().map(|unit| self.progress(unit));
        Observation {
            outstanding: shortfalls.chain(unaware).chain(hidden).chain(settling).collect(),
            unlisted: 0,
            subjects: Subjects::All(recovery.into_iter().chain(units).map(Arc::new).collect()),
            suspects: self.suspects(status, assessment, fatal.as_ref()),
            last_activity: self.last_activity,
            outage: None,
            fatal,
        }
    }

    /// The units that are waited for, the worst first, or else what the applications lack.
    fn suspects(
        &self,
        status: &Status,
        assessment: &Assessment<'_>,
        fatal: Option<&Failure>,
    ) -> Vec<Suspect> {
        let culprit = fatal.and_then(|failure| failure.metadata.get("unit"));
        let severity = |it: &UnitAssessment| match it.name {
            name if culprit.is_some_and(|culprit| culprit == name) => Some(Severity::Fatal),
            name if self.history.failing_since.contains_key(name)
                || self.hidden_errors.found.contains_key(name) =>
            {
                Some(Severity::Failing)
            }
            _ if !self.is_pending(it) => None,
            _ if it.unit.workload_status.status == "blocked" => Some(Severity::Failing),
            _ => Some(Severity::Pending),
        };
        let mut units: Vec<_> =
            assessment.units.iter().filter_map(|it| Some((severity(it)?, it))).collect();
        units.sort_by_key(|(severity, _)| *severity);
        let units = units.into_iter().map(|(severity, assessed)| {
            let id = &assessed.unit.machine;
            let machine = status.machine(id).filter(|machine| !machine.has_started());
            let machine = machine.map(|machine| Box::new(views::machine(id, machine)));
            let trail =
                Trail::Unit { model: self.model.clone(), redactor: self.redactor.clone(), machine };
            let mut progress = self.progress(assessed);
            if let Some(error) = self.hidden_errors.found.get(assessed.name) {
                progress.message = format!("{}, after an error ({error})", progress.message);
            }
            Suspect { severity, progress: Arc::new(progress), trail }
        });
        let has_pending_unit = |application: &str| {
            let mut units = assessment.units.iter().filter(|unit| self.is_pending(unit));
            units.any(|unit| unit.name.split('/').next() == Some(application))
        };
        let others = assessment.shortfalls.iter().filter(|it| !has_pending_unit(&it.subject));
        let others = others.map(|Shortfall { subject, state, message }| {
            let message = views::in_words(state, &self.redactor.scrub(message));
            Suspect::plain(Arc::new(Progress {
                subject: self.subject(subject),
                message,
                ..Progress::default()
            }))
        });
        units.chain(others).take(MAX_SUSPECTS).collect()
    }

    fn is_pending(&self, unit: &UnitAssessment<'_>) -> bool {
        unit.counts && !unit.ready || self.awaited_of(unit).is_some()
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

    fn lasting_state(&self, Holder { name, state, held_for }: &Holder<'_>) -> Option<Failure> {
        let least = if self.evidence.may_be_stale(name) { RECOVERY_GRACE } else { Duration::ZERO };
        let grace = self.settings.error_grace.max(least);
        let (subject, message) = (self.subject(name), self.redactor.scrub(&state.info));
        let account = format!("{subject} has been {} for {grace:?}", state.status);
        let failure = Reason::WorkloadFailed.because(views::in_words(&account, &message));
        let key = if name.contains('/') { "unit" } else { "application" };
        (*held_for >= grace).then(|| failure.with(key, name).with("state", &state.status))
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
        let outage = engine::outage(self.subject(CONTROLLER), &error);
        Observation::of_outage(
            "the controller".to_owned(),
            outage,
            error.into(),
            self.last_activity,
        )
    }

    fn progress(&self, assessed: &UnitAssessment<'_>) -> Progress {
        let clean = |text: &str| self.redactor.scrub(text);
        let mut view = views::unit(assessed.name, assessed.unit);
        view.workload.iter_mut().for_each(|workload| workload.message = clean(&workload.message));
        let (state, awaited) = (assessed.describe(clean), self.awaited_of(assessed));
        Progress {
            subject: self.subject(assessed.name),
            message: awaited.map_or(state.clone(), |hook| format!("{state}, yet to run {hook}")),
            pending: self.is_pending(assessed),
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
    unwanted: Unwanted,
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
