//! Upgrade: bring an instance to a new source, or to new parameters.

use std::collections::BTreeMap;

use super::Instances;
use super::reviser::Course;
use super::revising::{Plan, Revising};
use super::revision::Kind;
use crate::failure::Failure;
use crate::operations::{Claim, Interruption, Operation, Planned, Workflow};
use crate::proto::{Outcome, outcome};
use crate::workflows::deployment::{
    self, Amendments, Manner, Parameters, Policy, Source, Workload,
};

pub struct Upgrade(pub(in crate::workflows) Instances);

pub struct UpgradeRequest {
    pub common: Revising,
    /// Without one, the parameters are for the current revision.
    pub source: Option<Source>,
    pub parameters: BTreeMap<String, Parameters>,
    pub trust: bool,
    pub policy: Policy,
    pub atomic: bool,
}

impl Workflow for Upgrade {
    const KIND: &'static str = "Upgrade";
    type Request = UpgradeRequest;
    type Plan = Plan;

    fn claim(&self, request: &UpgradeRequest) -> Result<Claim, Failure> {
        request.common.claim(&self.0)
    }

    async fn plan(&self, _: &str, request: UpgradeRequest) -> Result<Planned<Plan>, Failure> {
        let UpgradeRequest { common, source, parameters, trust, policy, atomic } = request;
        let (instances, survey) = (&self.0, common.survey(&self.0).await?);
        let model = survey.place.open(&instances.controllers)?;
        let is_trusted = |name: &str| survey.live.applications.get(name).is_some_and(|it| it.trust);
        let mut wanted = match source {
            Some(source) => {
                let amendments = Amendments { applications: parameters, trust };
                let loaded = source.load(instances.suppliers(Some(&model)), amendments).await?;
                let is_lone_charm = loaded.is_lone_charm;
                let mut wanted = Workload::admit(loaded, &instances.artifacts).await?;
                // A lone charm has no way to say that it still wants it.
                for (name, application) in &mut wanted.applications {
                    application.trust |= is_lone_charm && is_trusted(name);
                }
                wanted
            }
            None => {
                let mut current =
                    instances.applied(&survey.instance, survey.instance.revision).await?.workload;
                current.amend(parameters)?;
                current
            }
        };
        wanted.require_no_new_trust(|name| trust || is_trusted(name))?;
        instances.check_saas(&survey.place.controller, &mut wanted, &survey.live).await?;
        deployment::resolve_channels(&model, &survey.live, &mut wanted).await?;
        let manner = Manner { force_refresh: common.removal.force, removal: common.removal };
        let course =
            Course { kind: Kind::Upgrade, wanted, policy, manner, atomic, wait: common.wait };
        survey.into_plan(course, common.dry_run)
    }

    fn further_locks(&self, plan: &Plan) -> Vec<String> {
        plan.locks()
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        Ok(outcome::Result::Upgrade(plan.run(&self.0, operation).await?.into()).into())
    }

    async fn interrupted(
        &self,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        let ended = plan.interrupted(&self.0, operation, why, failure).await;
        ended.map_or_else(Outcome::from, |result| outcome::Result::Upgrade(result.into()).into())
    }
}
