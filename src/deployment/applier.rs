//! Carries out a plan, stage by stage, and tells afterwards how far it got.
//!
//! Each finished change is journalled, so a resumed operation does not make it again.

use std::collections::{BTreeMap, BTreeSet};
use std::future::ready;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use formats::listing;
use futures::{StreamExt, stream};
use juju::UnitRemoval;
use serde::{Deserialize, Serialize};

use super::{Deployer, Plan, departures, effects};
use crate::engine::Update;
use crate::failure::{Failure, Reason};
use crate::inventory::workloads::{Action, Application, Change, Footprint, Uploads, Workload};
use crate::proto::ChangeAspect;
use crate::readiness::Expectations;
use crate::readiness::resolving::{Resolution, is_surplus, while_resolving};

const CONCURRENT_CHANGES: usize = 8;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ApplyOptions {
    /// Refreshes units that are in error, too.
    pub force_refresh: bool,
    pub removal: UnitRemoval,
}

/// One plan, as an operation carries it out.
pub struct Applier<'a> {
    pub deployer: &'a Deployer<'a>,
    pub wanted: &'a Workload,
    pub plan: &'a Plan,
    pub options: ApplyOptions,
    /// The prefix of the plan's step names, as one operation may carry out two plans.
    pub label: &'a str,
}

/// What a change gives: a machine's id, or a local charm's URL.
type Made = Option<String>;

impl Applier<'_> {
    /// Makes the changes that can be undone.
    pub async fn build(&self, skip_wait: bool) -> Result<(), Failure> {
        let is_last = self.plan.before_the_wait == self.plan.stages.len();
        self.run(0..self.plan.before_the_wait, skip_wait && is_last).await
    }

    /// Removes the applications and machines that have left the bundle.
    pub async fn prune(&self, skip_wait: bool) -> Result<(), Failure> {
        self.run(self.plan.before_the_wait..self.plan.stages.len(), skip_wait).await
    }

    /// Whether the operation has gone past the changes that can be undone.
    pub fn has_begun_pruning(&self) -> bool {
        self.has_begun(&self.stage_step(self.plan.before_the_wait))
    }

    /// The hooks that the changes so far should cause.
    pub fn expectations(&self) -> Expectations {
        let mut all = Expectations::default();
        for stage in 0..self.plan.stages.len() {
            all.extend(
                self.deployer.operation.done(&self.expectation_step(stage)).unwrap_or_default(),
            );
        }
        all
    }

    /// What may have been changed so far.
    pub fn touched(&self) -> BTreeSet<(ChangeAspect, String)> {
        let begun = self.changes().filter(|(stage, step, change)| {
            let gate = if change.takes_a_name() { act(step) } else { self.stage_step(*stage) };
            self.has_begun(&gate)
        });
        let mut touched: BTreeSet<_> = begun.map(|(.., change)| change.topic()).collect();
        // A refresh drops the options that the new charm lacks.
        let refreshed = touched.iter().filter(|(aspect, _)| *aspect == ChangeAspect::Charm);
        let reconfigured: Vec<_> =
            refreshed.map(|(_, name)| (ChangeAspect::Config, name.clone())).collect();
        touched.extend(reconfigured);
        touched
    }

    /// Records in `footprint` the machines and uploads made so far, and drops uploads that are in
    /// doubt.
    pub fn update_footprint(&self, footprint: &mut Footprint) {
        let touched = self.touched();
        footprint.machines = self.machines();
        footprint.inherited.extend(self.plan.adopted.iter().cloned());
        for (_, step, change @ Change { subject, action }) in self.changes() {
            let is_touched = touched.contains(&change.topic());
            match (action, self.made(&step), self.wanted.applications.get(subject)) {
                (Action::Deploy { .. } | Action::Refresh { .. }, Some(url), Some(given)) => {
                    let (charm, resources) = (given.charm.clone(), given.resources.clone());
                    footprint.uploads.insert(subject.clone(), Uploads { url, charm, resources });
                }
                (Action::Deploy { .. } | Action::Refresh { .. }, ..) if is_touched => {
                    footprint.uploads.remove(subject);
                }
                (Action::RemoveMachine { .. }, Some(_), _) => {
                    footprint.machines.remove(subject);
                }
                _ => {}
            }
            // An application that was never deployed is not ours, even if somebody takes its name,
            // and its storage is not fixed yet.
            if matches!(action, Action::Deploy { .. }) {
                footprint.inherited.remove(subject);
                if !is_touched {
                    footprint.declared.applications.remove(subject);
                }
            }
        }
    }

    async fn run(&self, stages: Range<usize>, skip_last_wait: bool) -> Result<(), Failure> {
        for (number, stage) in
            self.plan.stages.iter().enumerate().take(stages.end).skip(stages.start)
        {
            if !self.has_begun(&self.stage_step(number)) {
                self.begin_stage(number, stage).await?;
            }
            self.run_stage(number, stage).await?;
            let is_skipped = skip_last_wait && number + 1 == stages.end;
            // Once the next stage has begun, what this stage removed may have been made again.
            let is_over = self.has_begun(&self.stage_step(number + 1));
            if !is_skipped && !is_over && stage.iter().any(departures::must_be_seen) {
                self.await_departures(stage).await?;
            }
        }
        Ok(())
    }

    async fn begin_stage(&self, number: usize, stage: &[Change]) -> Result<(), Failure> {
        let mut update = Update::new().intend(&self.stage_step(number)).headline(headline(stage));
        if stage.iter().any(effects::causes_hooks) {
            let status = self.deployer.status().await?;
            let expected = effects::expectations(stage, &status, self.options.force_refresh);
            update = update.done(&self.expectation_step(number), &expected);
        }
        self.deployer.operation.commit(update).await;
        Ok(())
    }

    /// On Kubernetes, Juju ignores `force` for a unit whose hook fails as it leaves.
    async fn await_departures(&self, stage: &[Change]) -> Result<(), Failure> {
        let Deployer { operation, model, .. } = self.deployer;
        let is_forced_out = |unit: &str| {
            self.options.removal.force
                && stage.iter().any(|change| {
                    matches!(change.action, Action::Scale { to, .. } if is_surplus(unit, &change.subject, to))
                })
        };
        let departed = self.deployer.wait(|status| departures::are_over(stage, status));
        let choose = |_, unit: String| ready(is_forced_out(&unit).then_some(Resolution::Skip));
        while_resolving(operation, model, choose, departed).await
    }

    /// Runs a stage's changes concurrently. After a failure no more begin, but those in flight
    /// finish, so that their effects are known.
    async fn run_stage(&self, number: usize, stage: &[Change]) -> Result<(), Failure> {
        let has_failed = &AtomicBool::new(false);
        let changes = stage.iter().enumerate().map(|(index, change)| async move {
            let step = self.step(number, index);
            if has_failed.load(Ordering::Relaxed) || self.made(&step).is_some() {
                return Ok(());
            }
            let made = self.make(&act(&step), change).await;
            let made = made.inspect_err(|_| has_failed.store(true, Ordering::Relaxed))?;
            self.deployer.operation.commit(Update::new().done(&step, &made)).await;
            Ok(())
        });
        let changes =
            stream::iter(changes.collect::<Vec<_>>()).buffer_unordered(CONCURRENT_CHANGES);
        changes.collect::<Vec<_>>().await.into_iter().collect()
    }

    async fn make(&self, step: &str, change: &Change) -> Result<Made, Failure> {
        let (deployer, name) = (self.deployer, change.subject.as_str());
        let ApplyOptions { force_refresh, removal } = self.options;
        match &change.action {
            Action::Deploy { units, .. } => {
                return deployer.deploy(step, name, self.application(name)?, *units, &[]).await;
            }
            Action::Refresh { charm, storage, .. } => {
                let wanted = self.application(name)?;
                return deployer
                    .refresh(name, wanted, charm.is_none(), storage, force_refresh)
                    .await;
            }
            Action::AddMachine => {
                let wanted = self.wanted.machines.get(name).cloned().unwrap_or_default();
                return deployer.add_machine(step, &wanted).await.map(Some);
            }
            Action::RemoveMachine { id } => deployer.remove_machine(id, removal.force).await?,
            Action::AddUnits(places) => {
                deployer.place_units(step, name, places, &self.machines()).await?;
            }
            Action::RemoveUnits(units) => {
                for unit in units {
                    deployer.remove_unit(name, unit, removal).await?;
                }
            }
            _ if change.takes_a_name() => self.connect(step, change).await?,
            _ => {
                let controller = &self.deployer.controller()?;
                deployer.write(&change.describe(), || self.adjust(controller, change)).await?;
            }
        }
        Ok(None)
    }

    /// The model's machine ids by the bundle's keys, including the machines added so far.
    pub(super) fn machines(&self) -> BTreeMap<String, String> {
        let added =
            self.changes().filter(|(.., change)| matches!(change.action, Action::AddMachine));
        let added = added
            .filter_map(|(_, step, change)| Some((change.subject.clone(), self.made(&step)??)));
        self.plan.machines.clone().into_iter().chain(added).collect()
    }

    /// Every change, with the number of its stage and the name of its step.
    fn changes(&self) -> impl Iterator<Item = (usize, String, &Change)> {
        self.plan.stages.iter().enumerate().flat_map(move |(number, stage)| {
            stage
                .iter()
                .enumerate()
                .map(move |(index, change)| (number, self.step(number, index), change))
        })
    }

    fn application(&self, name: &str) -> Result<&Application, Failure> {
        let lacking = || Reason::Internal.because(format!("the plan's workload lacks {name}"));
        self.wanted.applications.get(name).ok_or_else(lacking)
    }

    fn made(&self, step: &str) -> Option<Made> {
        self.deployer.operation.done(step)
    }

    fn has_begun(&self, step: &str) -> bool {
        self.deployer.operation.has_begun(step)
    }

    fn stage_step(&self, stage: usize) -> String {
        format!("{} stage {stage}", self.label)
    }

    fn expectation_step(&self, stage: usize) -> String {
        format!("{} expectations", self.stage_step(stage))
    }

    fn step(&self, stage: usize, index: usize) -> String {
        format!("{} change {index}", self.stage_step(stage))
    }
}

/// The step name for the one call within a change that is not idempotent.
fn act(step: &str) -> String {
    format!("{step}: act")
}

fn headline(stage: &[Change]) -> String {
    let mut subjects: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for change in stage {
        subjects.entry(change.doing()).or_default().insert(&change.subject);
    }
    let parts = subjects.into_iter().map(|(doing, names)| format!("{doing} {}", listing(names)));
    parts.collect::<Vec<_>>().join("; ")
}
