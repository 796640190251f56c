//! DeployTopology and UpdateTopology. A deployment is an update from nothing that undoes itself if it fails.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::time::{Instant, timeout_at};

use super::adaptors::Run;
use super::record::{self, State, Topology};
use super::{SentTemplate, Topologies};
use crate::caller;
use crate::failure::{Failure, Reason};
use crate::formats::tosca::{Output, Part};
use crate::operations::{Claim, Interruption, Operation, Planned, Step, Update, Workflow};
use crate::proto::{Outcome, TopologyResult, outcome};
use crate::workflows::redaction::Secrets;

const BEGIN: &str = "begin";
const END: &str = "end";
const FAILURE: &str = "failure";
/// How far past the deadline undoing may go. The engine allows a minute.
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(50);

pub struct DeployTopology(pub(super) Topologies);
pub struct UpdateTopology(pub(super) Topologies);

pub struct DeployRequest {
    pub name: String,
    pub template: SentTemplate,
    /// An update leaves it empty.
    pub cluster: String,
    pub dry_run: bool,
    pub skip_wait: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    before: Topology,
    is_new: bool,
    parts: BTreeMap<String, Part>,
    outputs: BTreeMap<String, Output>,
    secrets: Vec<Value>,
    warnings: Vec<String>,
    dry_run: bool,
    skip_wait: bool,
}

impl Workflow for DeployTopology {
    const KIND: &'static str = "DeployTopology";
    type Request = DeployRequest;
    type Plan = Plan;

    fn claim(&self, request: &DeployRequest) -> Result<Claim, Failure> {
        Ok(record::claim(&request.name, !request.dry_run, false))
    }

    async fn plan(
        &self,
        operation_id: &str,
        request: DeployRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let name = &request.name;
        if self.0.find(name).await?.is_some() {
            let message =
                format!("topology {name} exists already; update it, or choose another name");
            return Err(Reason::TopologyExists.because(message).in_field("name"));
        }
        let nothing = Topology::new(name.clone(), request.cluster.clone(), operation_id);
        let plan = Plan { is_new: true, ..self.0.plan(nothing, request).await? };
        Ok(Planned { creates: (!plan.dry_run).then(|| plan.before.record()).transpose()?, plan })
    }

    fn further_locks(&self, plan: &Plan) -> Vec<String> {
        plan.claims()
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        Ok(outcome::Result::DeployTopology(self.0.run(operation, plan).await?.into()).into())
    }

    async fn interrupted(
        &self,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        let ended = self.0.interrupted(operation, plan, why, failure).await;
        ended.map_or_else(Outcome::from, |result| {
            outcome::Result::DeployTopology(result.into()).into()
        })
    }
}

impl Workflow for UpdateTopology {
    const KIND: &'static str = "UpdateTopology";
    type Request = DeployRequest;
    type Plan = Plan;

    fn claim(&self, request: &DeployRequest) -> Result<Claim, Failure> {
        Ok(record::claim(&request.name, !request.dry_run, false))
    }

    async fn plan(&self, _: &str, request: DeployRequest) -> Result<Planned<Plan>, Failure> {
        Ok(self.0.plan(self.0.get(&request.name).await?, request).await?.into())
    }

    fn further_locks(&self, plan: &Plan) -> Vec<String> {
        plan.claims()
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        Ok(outcome::Result::UpdateTopology(self.0.run(operation, plan).await?.into()).into())
    }

    async fn interrupted(
        &self,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        let ended = self.0.interrupted(operation, plan, why, failure).await;
        ended.map_or_else(Outcome::from, |result| {
            outcome::Result::UpdateTopology(result.into()).into()
        })
    }
}

impl Plan {
    /// Held until the parts are on record, which then shows whose they are.
    fn claims(&self) -> Vec<String> {
        self.parts.values().filter(|_| !self.dry_run).flat_map(|part| part.claims.clone()).collect()
    }

    fn changes(&self, adaptor: &str) -> bool {
        match self.parts.get(adaptor) {
            Some(part) => !self.before.has(adaptor, part),
            None => self.before.shares.contains_key(adaptor),
        }
    }

    fn all_secrets(&self) -> impl Iterator<Item = &Value> {
        self.secrets.iter().chain(&self.before.secrets)
    }
}

impl Topologies {
    async fn plan(&self, mut before: Topology, request: DeployRequest) -> Result<Plan, Failure> {
        let DeployRequest { name, template, dry_run, skip_wait, cluster: _ } = request;
        let translation = self.read(&name, template).await?.if_valid()?;
        let parts = self.translator.pair(&translation.parts);
        parts.iter().try_for_each(|(adaptor, part)| adaptor.permit(part))?;
        self.require_unclaimed(&name, &translation.parts).await?;
        // By name, since the default may be another by the next call.
        if translation.parts.contains_key(record::KUBERNETES) || !before.cluster.is_empty() {
            before.cluster = self
                .clusters
                .describe(&before.cluster)
                .await
                .map_err(|it| it.in_field("cluster"))?
                .name;
        }
        before.touches(translation.parts.keys()).into_iter().try_for_each(caller::touch)?;
        let secrets = Secrets::among(&translation.secrets);
        for (adaptor, part) in parts {
            if !dry_run && !before.has(adaptor.name(), part) {
                adaptor.check(&self.subject(&before, &secrets), part).await?;
            }
        }
        Ok(Plan {
            before,
            is_new: false,
            parts: translation.parts,
            outputs: translation.outputs,
            secrets: translation.secrets,
            warnings: translation.findings.warnings.iter().map(ToString::to_string).collect(),
            dry_run,
            skip_wait,
        })
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<TopologyResult, Failure> {
        let failure = match operation.step(FAILURE) {
            Step::Done(failure) => failure,
            Step::Fresh | Step::Intended => match self.apply(operation, plan).await {
                Ok(topology) => return Ok(self.result(plan, &topology)),
                Err(failure) => failure,
            },
        };
        Err(self.give_up(operation, plan, failure, plan.is_new).await)
    }

    async fn interrupted(
        &self,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Result<TopologyResult, Failure> {
        if let Step::Done(topology) = operation.step(END) {
            return Ok(self.result(plan, &topology));
        }
        let failure = match operation.step(FAILURE) {
            Step::Done(earlier) => earlier,
            Step::Fresh | Step::Intended => failure,
        };
        let undoes = plan.is_new && why != Interruption::Superseded;
        let limit = operation.deadline().max(Instant::now()) + CLEAN_UP_LIMIT;
        if operation.has_begun(BEGIN) {
            self.settle(operation, &plan.before.name).await;
        }
        let Ok(failure) =
            timeout_at(limit, self.give_up(operation, plan, failure.clone(), undoes)).await
        else {
            let failure =
                failure.noting("Time ran out while it was being undone; undeploy it to finish");
            self.mark_failed(operation, &plan.before.name, &failure).await?;
            return Err(failure);
        };
        Err(failure)
    }

    fn result(&self, plan: &Plan, topology: &Topology) -> TopologyResult {
        let names = self.translator.adaptors.iter().map(|adaptor| adaptor.name());
        TopologyResult {
            topology: (!(plan.dry_run && plan.is_new)).then(|| self.view(topology)),
            changed_adaptors: names.filter(|name| plan.changes(name)).map(str::to_owned).collect(),
            dry_run: plan.dry_run,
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
            && !self.translator.adaptors.iter().any(|it| plan.changes(it.name()));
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
            (self.get(&before.name).await?, Secrets::among(plan.all_secrets()));
        let run =
            Run { subject: self.subject(before, &secrets), operation, skip_wait: plan.skip_wait };
        for (adaptor, part) in self.translator.pair(parts) {
            let name = adaptor.name();
            if topology.has(name, part) {
                continue;
            }
            let earlier = before.shares.get(name).map_or(&[][..], |share| &share.parts);
            let possible = earlier.iter().filter(|it| *it != part).chain([part]);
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

    /// One that cannot be read is null, which is no reason to undo a deployment.
    async fn outputs(&self, run: &Run<'_>, plan: &Plan) -> Map<String, Value> {
        let mut attributes: BTreeMap<String, Map<String, Value>> = BTreeMap::new();
        if plan.outputs.values().any(|output| matches!(output, Output::Attribute { .. })) {
            for (adaptor, part) in self.translator.pair(&plan.parts) {
                match adaptor.query(&run.subject, part).await {
                    Ok(report) => report
                        .attributes
                        .into_iter()
                        .for_each(|(node, more)| attributes.entry(node).or_default().extend(more)),
                    Err(failure) => {
                        run.operation
                            .commit(
                                Update::new().warn(failure.within("cannot read outputs: ").message),
                            )
                            .await
                    }
                }
            }
        }
        let (mut outputs, mut warnings) = (Map::new(), Update::new());
        for (name, output) in &plan.outputs {
            let value = match output {
                Output::Value(value) => Some(value),
                Output::Attribute { node, attribute } => {
                    attributes.get(node).and_then(|it| it.get(attribute))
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

    /// A plan is made before its lock is taken, so another operation may have come between.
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

    /// Stores the failure first, so that a restart goes on undoing instead of deploying.
    async fn give_up(
        &self,
        operation: &Operation,
        plan: &Plan,
        failure: Failure,
        undoes: bool,
    ) -> Failure {
        if plan.dry_run || !plan.is_new && !operation.has_begun(BEGIN) {
            return failure.noting("Nothing was changed");
        }
        operation.commit(Update::new().done(FAILURE, &failure)).await;
        let name = &plan.before.name;
        if let Err(failure) = self.mark_failed(operation, name, &failure).await {
            return failure;
        }
        if !undoes {
            return failure.noting("What was changed stays; update it again, or undeploy it");
        }
        match self.undeploy(operation, name, plan.skip_wait).await {
            Ok(()) => failure.noting("What was made has been removed").with("undone", true),
            Err(obstacle) => failure.noting(format!("It could not be undone: {obstacle}")),
        }
    }
}
