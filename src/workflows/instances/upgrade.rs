//! Upgrade: bring an instance to a new source, or to new parameters.

use std::collections::BTreeMap;

use formats::bundle::Parameters;

use super::apply::Desired;
use super::change::{ChangeRequest, Plan};
use super::sources::check_saas;
use crate::deployment;
use crate::deployment::{Amendments, ApplyOptions, Policy, Source};
use crate::engine::{Claim, Interruption, Operation, Planned, Workflow};
use crate::failure::Failure;
use crate::inventory::instances::revision::Kind;
use crate::inventory::workloads::Workload;
use crate::proto::{Outcome, outcome};
use crate::workflows::Context;

pub struct Upgrade;

pub struct UpgradeRequest {
    pub common: ChangeRequest,
    /// Without a source, the parameters apply to the current revision.
    pub source: Option<Source>,
    pub parameters: BTreeMap<String, Parameters>,
    pub trust: bool,
    pub policy: Policy,
    pub atomic: bool,
}

impl Workflow<Context> for Upgrade {
    const KIND: &'static str = "Upgrade";
    type Request = UpgradeRequest;
    type Plan = Plan;

    fn claim(context: &Context, request: &UpgradeRequest) -> Result<Claim, Failure> {
        request.common.claim(context)
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: UpgradeRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let UpgradeRequest { common, source, parameters, trust, policy, atomic } = request;
        let instances = &context.instances;
        let observed = common.observe(context).await?;
        let model = observed.place.open(&context.controllers)?;
        let is_trusted =
            |name: &str| observed.live.applications.get(name).is_some_and(|app| app.trust);
        let mut wanted = match source {
            Some(source) => {
                let amendments = Amendments { applications: parameters, trust };
                let loaded = source.load(context.suppliers(Some(&model)), amendments).await?;
                let is_lone_charm = loaded.is_lone_charm;
                let mut wanted = Workload::admit(loaded, &context.artifacts).await?;
                // A lone charm cannot ask for trust, so it keeps the trust that it has.
                for (name, application) in &mut wanted.applications {
                    application.trust |= is_lone_charm && is_trusted(name);
                }
                wanted
            }
            None => {
                let mut current = instances
                    .applied(&observed.instance, observed.instance.revision)
                    .await?
                    .workload;
                current.amend(parameters)?;
                current
            }
        };
        wanted.require_no_new_trust(|name| trust || is_trusted(name))?;
        check_saas(context, &observed.place.controller, &mut wanted, &observed.live).await?;
        deployment::resolve_channels(&model, &observed.live, &mut wanted).await?;
        let options = ApplyOptions { force_refresh: common.removal.force, removal: common.removal };
        let desired =
            Desired { kind: Kind::Upgrade, wanted, policy, options, atomic, wait: common.wait };
        observed.into_plan(desired, common.dry_run)
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        Ok(outcome::Result::Upgrade(plan.run(context, operation).await?.into()).into())
    }

    async fn interrupted(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        let ended = plan.interrupted(context, operation, why, failure).await;
        ended.map_or_else(Outcome::from, |result| outcome::Result::Upgrade(result.into()).into())
    }
}
