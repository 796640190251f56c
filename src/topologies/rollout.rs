//! Deploys a plan's parts through the adaptors. If that fails, a new topology is undeployed, while
//! an updated one keeps the changes made so far.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use tosca::Output;

use super::Topologies;
use super::adaptors::Run;
use super::deploy::Plan;
use super::record::{State, Topology};
use crate::engine::{Aftermath, Operation, Recovery, Step, Undoable, Update};
use crate::failure::{Failure, Reason};
use crate::proto::TopologyResult;
use crate::redaction::Redactor;

const BEGIN: &str = "begin";
const END: &str = "end";

impl Plan {
    fn changes(&self, adaptor: &str) -> bool {
        match self.parts.get(adaptor) {
            Some(part) => !self.before.has(adaptor, part) || self.differences.contains_key(adaptor),
            None => self.before.shares.contains_key(adaptor),
        }
    }

    fn all_secrets(&self) -> impl Iterator<Item = &Value> {
        self.secrets.iter().chain(&self.before.secrets)
    }
}

/// One operation's run of a plan.
pub struct Rollout<'a> {
    pub topologies: &'a Topologies,
    pub operation: &'a Operation,
    pub plan: &'a Plan,
}

impl Undoable for Rollout<'_> {
    type Output = TopologyResult;

    fn is_atomic(&self) -> bool {
        self.plan.is_new
    }

    /// A new topology is stored when its operation is admitted, so it has always begun.
    fn has_begun(&self) -> bool {
        !self.plan.dry_run && (self.plan.is_new || self.operation.has_begun(BEGIN))
    }

    fn result(&self) -> Option<TopologyResult> {
        Some(self.topologies.result(self.plan, &self.operation.done(END)?))
    }

    async fn apply(&self) -> Result<TopologyResult, Failure> {
        let topology = self.topologies.apply(self.operation, self.plan).await?;
        Ok(self.topologies.result(self.plan, &topology))
    }

    async fn settle(&self) {
        if self.operation.has_begun(BEGIN) {
            self.topologies.settle(self.operation, &self.plan.before.name).await;
        }
    }

    async fn record_failure(&self, failure: &Failure) -> Result<(), Failure> {
        self.topologies.mark_failed(self.operation, &self.plan.before.name, failure).await
    }

    async fn undo(&self) -> Result<Recovery, Failure> {
        let Plan { before, skip_wait, .. } = self.plan;
        self.topologies
            .undeploy(self.operation, &before.name, *skip_wait)
            .await
            .map(|()| Recovery::Removed)
    }

    fn describe(&self, aftermath: Aftermath<'_>) -> String {
        match aftermath {
            Aftermath::Untouched => "Nothing was changed".to_owned(),
            Aftermath::Kept => "What was changed stays; update it again, or undeploy it".to_owned(),
            Aftermath::Undone(_) => "What was made has been removed".to_owned(),
            Aftermath::NotUndone { obstacle } => format!("It could not be undone: {obstacle}"),
            Aftermath::UndoCutShort { cause } => {
                format!("{cause} while it was being undone; undeploy it to finish")
            }
        }
    }
}

impl Topologies {
    fn result(&self, plan: &Plan, topology: &Topology) -> TopologyResult {
        let names = self.translator.adaptors.iter().map(|adaptor| adaptor.name());
        TopologyResult {
            topology: (!(plan.dry_run && plan.is_new)).then(|| self.view(topology)),
            changed_adaptors: names.filter(|name| plan.changes(name)).map(str::to_owned).collect(),
            dry_run: plan.dry_run,
            changes: plan.differences.values().flatten().map(Into::into).collect(),
        }
    }

    async fn apply(&self, operation: &Operation, plan: &Plan) -> Result<Topology, Failure> {
        let Plan { before, parts, .. } = plan;
        if let Step::Done(topology) = operation.step(END) {
            return Ok(topology);
        }
        let warn = |update| plan.warnings.iter().fold(update, Update::warn);
        if !plan.dry_run && !operation.has_begun(BEGIN) {
            self.require_unchanged(before).await?;
            self.require_unclaimed(&before.name, parts).await?;
        }
        let is_as_wanted = before.state == State::Deployed
            && before.declared_outputs == plan.outputs
            && !self.translator.adaptors.iter().any(|adaptor| plan.changes(adaptor.name()));
        if plan.dry_run || is_as_wanted {
            operation.commit(warn(Update::new()).done(END, before)).await;
            return Ok(before.clone());
        }
        if !operation.has_begun(BEGIN) {
            let (secrets, changed_by) =
                (plan.all_secrets().cloned().collect(), operation.id().to_owned());
            let begun = Topology { state: State::Deploying, secrets, changed_by, ..before.clone() };
            operation.commit(warn(begun.update()?).done(BEGIN, &())).await;
        }

        let (mut topology, secrets) =
            (self.get(&before.name).await?, Redactor::among(plan.all_secrets()));
        let run =
            Run { subject: self.subject(before, &secrets), operation, skip_wait: plan.skip_wait };
        for (adaptor, part) in self.translator.pair(parts) {
            let name = adaptor.name();
            if topology.has(name, part) && !plan.differences.contains_key(name) {
                continue;
            }
            let earlier = before.shares.get(name).map_or(&[][..], |share| &share.parts);
            let possible = earlier.iter().filter(|previous| *previous != part).chain([part]);
            topology.set(name, possible.cloned().collect(), State::Deploying);
            operation
                .commit(topology.update()?.headline(format!("deploying through {name}")))
                .await;
            let deployed = if earlier.is_empty() {
                adaptor.execute(&run, part)
            } else {
                adaptor.update(&run, earlier, part)
            };
            deployed.await?;
            topology.set(name, vec![part.clone()], State::Deployed);
            operation.commit(topology.update()?).await;
        }
        self.remove_shares(&run, &mut topology, |adaptor| !parts.contains_key(adaptor)).await?;

        topology.outputs = self.outputs(&run, plan).await;
        let topology = Topology {
            state: State::Deployed,
            declared_outputs: plan.outputs.clone(),
            secrets: plan.secrets.clone(),
            ..topology
        };
        operation.commit(topology.update()?.done(END, &topology)).await;
        Ok(topology)
    }

    /// Reads the template's outputs. An unreadable output is null, and does not fail the
    /// deployment.
    async fn outputs(&self, run: &Run<'_>, plan: &Plan) -> Map<String, Value> {
        let mut attributes: BTreeMap<String, Map<String, Value>> = BTreeMap::new();
        if plan.outputs.values().any(|output| matches!(output, Output::Attribute { .. })) {
            for (adaptor, part) in self.translator.pair(&plan.parts) {
                match adaptor.query(&run.subject, part).await {
                    Ok(report) => {
                        for (node, more) in report.attributes {
                            attributes.entry(node).or_default().extend(more);
                        }
                    }
                    Err(failure) => {
                        let warning = failure.within("cannot read outputs: ").message;
                        run.operation.commit(Update::new().warn(warning)).await;
                    }
                }
            }
        }
        let (mut outputs, mut warnings) = (Map::new(), Update::new());
        for (name, output) in &plan.outputs {
            let value = match output {
                Output::Value(value) => Some(value),
                Output::Attribute { node, attribute } => {
                    attributes.get(node).and_then(|values| values.get(attribute))
                }
            };
            if value.is_none() {
                warnings = warnings.warn(format!(
                    "output {name} is null, since no adaptor reports that attribute"
                ));
            }
            outputs.insert(name.clone(), value.cloned().unwrap_or_default());
        }
        run.operation.commit(warnings).await;
        outputs
    }

    /// Fails if another operation changed the topology between planning and taking the lock.
    async fn require_unchanged(&self, planned: &Topology) -> Result<(), Failure> {
        let now = self.get(&planned.name).await?;
        if (&now.changed_by, now.state) == (&planned.changed_by, planned.state) {
            return Ok(());
        }
        Err(Reason::OperationConflict.because(format!(
            "another operation has just changed topology {}; try again",
            now.name
        )))
    }
}
