//! Waiting until a goal has held for the settle period, and saying all along what is missing.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::time::{Instant, sleep_until};

use super::assessment::{Assessment, UnitAssessment};
use super::{Goal, WaitSettings, assess};
use crate::failure::{Failure, Reason};
use crate::formats::names;
use crate::juju::Model;
use crate::juju::status::{Detail, Status};
use crate::operations::{Operation, Update};
use crate::proto::{Progress, progress};
use crate::workflows::persistence::Outage;
use crate::workflows::redaction::Secrets;
use crate::workflows::views;

const SHORTFALLS_SHOWN: usize = 10;

/// Gives the snapshot that ended the wait. Only snapshots read after this call count.
pub async fn wait(
    operation: &Operation,
    model: &Arc<Model>,
    goal: &Goal,
    settings: &WaitSettings,
    secrets: &Secrets,
) -> Result<Arc<Status>, Failure> {
    let mut snapshots = model.snapshots();
    let outage = Outage::of(operation);
    let mut history = History::default();
    loop {
        let settle_ends = OptionFuture::from(
            history.ready_since.map(|since| sleep_until(since + settings.settle)),
        );
        let (reading, read_after_settling) = tokio::select! {
            biased;
            Some(()) = settle_ends => (snapshots.fresh().await, true),
            reading = snapshots.next() => (reading, false),
        };
        let Some(status) = outage.screen(reading).await? else {
            // Anything may happen during an outage, so nothing seen before it counts.
            history = History::default();
            continue;
        };

        let assessment = assess(goal, &status);
        let changed = history.record(&assessment);
        if let Some(since) = history.ready_since {
            operation.expect_silence_until(since + settings.settle);
        } else if changed {
            operation.heard();
        }
        operation.commit(report(operation, &assessment, settings.settle, secrets)).await;

        if assessment.is_ready() && (settings.settle.is_zero() || read_after_settling && !changed) {
            return Ok(status);
        }
        if let Some((unit, fault)) = history.lasting_fault(&assessment, settings.error_grace) {
            let message = format!(
                "{unit} has been in error for {:?}: {}",
                settings.error_grace,
                secrets.scrub(fault)
            );
            return Err(Reason::WorkloadFailed.because(message).with("unit", unit));
        }
    }
}

/// What the wait remembers from one snapshot to the next.
#[derive(Default)]
struct History {
    /// Each unit's agent and workload status. Their times betray a hook that ran between polls.
    units: Vec<(String, Detail, Detail)>,
    shortfalls: Vec<String>,
    ready_since: Option<Instant>,
    failing_since: HashMap<String, Instant>,
}

impl History {
    /// Tells whether anything changed, which restarts the settle period.
    fn record(&mut self, assessment: &Assessment<'_>) -> bool {
        let now = Instant::now();
        let activity = |u: &UnitAssessment<'_>| {
            (u.name.to_owned(), u.unit.agent_status.clone(), u.unit.workload_status.clone())
        };
        let units: Vec<_> = assessment.units.iter().map(activity).collect();
        let shortfalls: Vec<_> =
            assessment.shortfalls.iter().map(|s| s.describe(str::to_owned)).collect();
        let changed = units != self.units || shortfalls != self.shortfalls;
        (self.units, self.shortfalls) = (units, shortfalls);

        let unbroken = self.ready_since.filter(|_| !changed);
        self.ready_since = assessment.is_ready().then(|| unbroken.unwrap_or(now));

        let failing = assessment.units.iter().filter_map(|unit| {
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
        let faults =
            assessment.units.iter().filter_map(|unit| Some((unit.name, unit.fault.as_deref()?)));
        faults.into_iter().find(|(name, _)| {
            self.failing_since.get(*name).is_some_and(|since| since.elapsed() >= grace)
        })
    }
}

fn report(
    operation: &Operation,
    assessment: &Assessment<'_>,
    settle: Duration,
    secrets: &Secrets,
) -> Update {
    let clean = |text: &str| secrets.scrub(text);
    let units = assessment.units.iter().map(|assessed| {
        let mut view = views::unit(assessed.name, assessed.unit);
        view.workload.iter_mut().for_each(|workload| workload.message = clean(&workload.message));
        view.agent.iter_mut().for_each(|agent| agent.message = clean(&agent.message));
        Progress {
            subject: assessed.name.to_owned(),
            message: assessed.describe(clean),
            pending: !assessed.ready,
            detail: Some(progress::Detail::Unit(Box::new(view))),
        }
    });
    let present: HashSet<&str> = assessment.units.iter().map(|unit| unit.name).collect();
    let vanished = operation
        .pending_subjects()
        .into_iter()
        .filter(|subject| {
            names::application_of(subject).is_ok() && !present.contains(subject.as_str())
        })
        .map(|subject| Progress { subject, message: "gone".to_owned(), ..Progress::default() });

    let shown = assessment
        .shortfalls
        .iter()
        .take(SHORTFALLS_SHOWN)
        .map(|shortfall| shortfall.describe(clean));
    let shown = shown.collect::<Vec<_>>().join("; ");
    let headline = match assessment.shortfalls.len() {
        0 if settle.is_zero() => "all ready".to_owned(),
        0 => format!("waiting for readiness to hold for {settle:?}"),
        1..=SHORTFALLS_SHOWN => format!("waiting for {shown}"),
        all => format!("waiting for {shown}; and {} more applications", all - SHORTFALLS_SHOWN),
    };
    Update::new().progress(units).progress(vanished).headline(headline)
}
