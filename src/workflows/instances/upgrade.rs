//! Upgrade: bring an instance to a new source or to new parameters, or install it if it is absent.

use std::collections::{BTreeMap, BTreeSet};

use formats::bundle::Parameters;
use formats::labels::Labels;
use formats::listing;
use serde::{Deserialize, Serialize};

use super::actions::UpgradeActions;
use super::change::{ChangeRequest, Observed, Wanted};
use super::history::Counts;
use super::install::{Install, InstallRequest};
use super::new_model::NewModelRequest;
use super::sources::{check_saas, reuse_equal_charms};
use super::{change, install};
use crate::caller::{self, Scope};
use crate::deployment;
use crate::deployment::{Amendments, Source};
use crate::engine::{Claim, Interruption, Operation, Planned, Workflow};
use crate::failure::Failure;
use crate::inventory::instances::revision::Kind;
use crate::inventory::workloads::Workload;
use crate::proto::{Outcome, RevisionResult, outcome};
use crate::workflows::Context;

pub struct Upgrade;

pub struct UpgradeRequest {
    pub common: ChangeRequest,
    /// Without a source, the parameters apply to the current revision.
    pub source: Option<Source>,
    pub parameters: BTreeMap<String, Parameters>,
    pub keep_parameters: bool,
    pub trust: bool,
    pub prune: bool,
    pub adopt: bool,
    /// The model to install in, if there is no such instance.
    pub if_absent: Option<NewModelRequest>,
    pub actions: UpgradeActions,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Plan {
    Change(Box<change::Plan>),
    Install(Box<install::Plan>),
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
        operation_id: &str,
        mut request: UpgradeRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let controller = &context.controllers.get(&request.common.controller)?;
        if let Some(model) = request.if_absent.take()
            && context.instances.find(controller.name(), &request.common.name).await?.is_none()
        {
            caller::authorise(Scope::Model(model.owned(controller).name))
                .map_err(|it| it.in_field("new_model.model"))?;
            let planned =
                Install::plan(context, operation_id, request.into_install(model)?).await?;
            return Ok(planned.map(|plan| Plan::Install(plan.into())));
        }
        Ok(request.plan_change(context).await?.map(|plan| Plan::Change(plan.into())))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let result = match plan {
            Plan::Change(plan) => plan.run(context, operation).await,
            Plan::Install(plan) => plan.run(context, operation).await,
        };
        result.map(succeeded)
    }

    async fn interrupted(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        let ended = match plan {
            Plan::Change(plan) => plan.interrupted(context, operation, why, failure).await,
            Plan::Install(plan) => plan.interrupted(context, operation, why, failure).await,
        };
        ended.map_or_else(Outcome::from, succeeded)
    }
}

fn succeeded(result: RevisionResult) -> Outcome {
    outcome::Result::Upgrade(result.into()).into()
}

impl UpgradeRequest {
    fn into_install(self, model: NewModelRequest) -> Result<InstallRequest, Failure> {
        let Self { common, source, parameters, trust, actions, .. } = self;
        common.require_revision(0)?;
        let ChangeRequest { controller, name, atomic, dry_run, show_values, wait, .. } = common;
        let lacking =
            || Failure::invalid_field("source", format!("{name} is absent, so it needs one"));
        let source = source.ok_or_else(lacking)?;
        Ok(InstallRequest {
            labels: Labels::new(),
            controller,
            name,
            model,
            source,
            parameters,
            trust,
            atomic,
            dry_run,
            show_values,
            wait,
            after: actions.after,
        })
    }

    async fn plan_change(mut self, context: &Context) -> Result<Planned<change::Plan>, Failure> {
        let observed = self.common.observe(context).await?;
        self.actions.check_on_model(context, &observed.instance, self.source.is_none()).await?;
        let scaled = self.parameters.iter().filter(|(_, parameters)| parameters.scale.is_some());
        let named = scaled.map(|(name, _)| name.clone()).collect();
        let (mut workload, unstated) = match self.source.take() {
            Some(source) => self.read(context, &observed, source).await?,
            None => {
                let instance = &observed.instance;
                let mut current =
                    context.instances.applied(instance, instance.revision).await?.workload;
                current.amend(std::mem::take(&mut self.parameters))?;
                (current, BTreeSet::new())
            }
        };
        let Self { common, trust, prune, adopt, actions, .. } = self;
        actions.check_applications(&workload)?;
        workload.require_no_new_trust(|name| trust || observed.is_trusted(name))?;
        check_saas(context, &observed.place.controller, &mut workload, &observed.live).await?;
        let model = observed.place.open(&context.controllers)?;
        deployment::resolve_channels(&model, &observed.live, &mut workload).await?;

        let counts = Counts { named, unstated, reverts_failures: false };
        let force_refresh = common.removal.force;
        let wanted =
            Wanted { kind: Kind::Upgrade, workload, counts, prune, adopt, force_refresh, actions };
        observed.into_plan(common, wanted)
    }

    /// The workload of a new source, and the applications for which it states no number of units.
    async fn read(
        &self,
        context: &Context,
        observed: &Observed,
        mut source: Source,
    ) -> Result<(Workload, BTreeSet<String>), Failure> {
        let earlier = observed.overrides(context).await?;
        let mut amendments = Amendments {
            applications: self.parameters.clone(),
            earlier_counts: observed.earlier_counts(),
            trust: self.trust,
            ..Amendments::default()
        };
        if self.keep_parameters {
            let unknown = "the current revision is from a version that did not store overlays and \
                parameters; give them all once, without this field";
            let earlier = earlier
                .as_ref()
                .ok_or_else(|| Failure::invalid_field("keep_parameters", unknown))?;
            source.carry_over(earlier, &context.artifacts).await?;
            amendments.carried.clone_from(&earlier.parameters);
        }
        let model = observed.place.open(&context.controllers)?;
        let mut loaded = source.load(context.suppliers(Some(&model)), amendments).await?;
        self.actions.check_in_source(&loaded)?;
        reuse_equal_charms(context, observed, &mut loaded).await?;

        let (is_lone_charm, unstated) = (loaded.is_lone_charm, loaded.uncounted.clone());
        let is_counted = |name: &str| !unstated.contains(name);
        let dropped = earlier.unwrap_or_default().missing_from(&loaded.overrides, is_counted);
        let mut workload = Workload::admit(loaded, &context.artifacts).await?;
        if !dropped.is_empty() && !self.keep_parameters {
            workload.warnings.push(format!(
                "this drops what earlier requests laid over the source: {}; `keep_parameters` carries it over",
                listing(dropped)
            ));
        }
        // A lone charm cannot ask for trust, so it keeps the trust that it has.
        for (name, application) in &mut workload.applications {
            application.trust |= is_lone_charm && observed.is_trusted(name);
        }
        Ok((workload, unstated))
    }
}
