//! DeployTopology and UpdateTopology, up to their plan. A deployment is an update from nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tosca::{Output, Part};

use super::record::{self, Topology};
use super::{SentTemplate, Topologies};
use crate::caller;
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Interruption, Operation, Planned, Workflow};
use crate::proto::{Outcome, outcome};
use crate::workflows::redaction::Secrets;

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
    pub(super) before: Topology,
    pub(super) is_new: bool,
    pub(super) parts: BTreeMap<String, Part>,
    pub(super) outputs: BTreeMap<String, Output>,
    pub(super) secrets: Vec<Value>,
    pub(super) warnings: Vec<String>,
    pub(super) dry_run: bool,
    pub(super) skip_wait: bool,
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
}
