//! AddRelation: relate two applications, and wait until both are ready.

use formats::bundle::Endpoint;
use juju::status::{Relation, Status};
use serde::{Deserialize, Serialize};

use super::{describe, pair_lock, require_relatable};
use crate::engine::{Claim, Operation, Planned, Step, Update, Workflow};
use crate::failure::Failure;
use crate::inventory::models::{FoundModel, NamedModel};
use crate::inventory::workloads::{Goal, Units};
use crate::proto::{AddRelationResult, Outcome, outcome};
use crate::readiness::confirmation::{confirm, missing_unless};
use crate::readiness::{Expectations, WaitSettings};
use crate::redaction::Redactor;
use crate::workflows::Context;
use crate::{readiness, views};

const RELATE: &str = "relate";
const EXPECT: &str = "expect relation-created";

pub struct AddRelation;

pub struct AddRelationRequest {
    pub model: NamedModel,
    pub ends: [Endpoint; 2],
    pub via_cidrs: Vec<String>,
    pub wait: WaitSettings,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    place: FoundModel,
    ends: [Endpoint; 2],
    via_cidrs: Vec<String>,
    /// The ends' applications that are in this model.
    local: Vec<String>,
    /// The ids of the relations that fitted the ends beforehand.
    earlier: Vec<u32>,
    wait: WaitSettings,
}

impl Plan {
    fn new_relation<'a>(&self, status: &'a Status) -> Option<&'a Relation> {
        status.relations_between(&self.ends).find(|found| !self.earlier.contains(&found.id))
    }
}

impl Workflow<Context> for AddRelation {
    const KIND: &'static str = "AddRelation";
    type Request = AddRelationRequest;
    type Plan = Plan;

    fn claim(_: &Context, request: &AddRelationRequest) -> Result<Claim, Failure> {
        Ok(request.model.claim(&describe(&request.ends)))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: AddRelationRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let AddRelationRequest { model, ends, via_cidrs, wait } = request;
        let place = model.find(&context.controllers).await?;
        let status = place.open(&context.controllers)?.status().await?;
        let mut local = Vec::new();
        for Endpoint { application, .. } in &ends {
            require_relatable(&status, application, "endpoints")?;
            local
                .extend(status.applications.contains_key(application).then(|| application.clone()));
        }
        if local.is_empty() {
            let problem = "both are consumed offers; one must be this model's own application";
            return Err(Failure::invalid_field("endpoints", problem));
        }
        if local.len() == ends.len() && !via_cidrs.is_empty() {
            let problem = "it is only for a relation to a consumed offer";
            return Err(Failure::invalid_field("via_cidrs", problem));
        }
        let earlier = status.relations_between(&ends).map(|relation| relation.id).collect();
        Ok(Planned::locking(
            [place.lock_on(&pair_lock(&ends))],
            Plan { place, ends, via_cidrs, local, earlier, wait },
        ))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let model = plan.place.open(&context.controllers)?;
        let name = describe(&plan.ends);
        if let Step::Fresh = operation.step::<bool>(RELATE) {
            let mut expectations = Expectations::default();
            expectations.relation(&*operation.retry_read(|| model.status()).await?, &plan.ends);
            let update = Update::new().headline(format!("adding {name}"));
            operation.commit(update.done(EXPECT, &expectations)).await;
        }
        let look = || async { Ok(plan.new_relation(&*model.status().await?).map(|_| true)) };
        let act = || model.add_relation(&plan.ends, &plan.via_cidrs);
        let created = operation
            .reconcile(RELATE, look, act)
            .await
            .map_err(|error| Failure::from(error).within(&format!("cannot add {name}: ")))?;
        if !created && !plan.via_cidrs.is_empty() {
            let warning = "the relation was there already, so via_cidrs had no effect";
            operation.commit(Update::new().warn(warning)).await;
        }

        if !plan.wait.skip {
            let goal = Goal {
                units: plan.local.iter().map(|name| (name.clone(), Units::AtLeast(0))).collect(),
                relations: vec![plan.ends.clone()],
                accept: plan.wait.accept.clone(),
            };
            let expectations = operation.done(EXPECT).filter(|_| created).unwrap_or_default();
            readiness::wait(operation, &model, &goal, &expectations, &plan.wait, Redactor::NONE)
                .await?;
        }
        let missing = || async {
            Ok(missing_unless(
                model.status().await?.relations_between(&plan.ends).next().is_some(),
                &name,
            ))
        };
        if plan.wait.skip {
            confirm(operation, missing).await?;
        }
        let status = operation.retry_read(|| model.status()).await?;
        let earlier = || status.relations_between(&plan.ends).next().filter(|_| !created);
        let relation = plan.new_relation(&status).or_else(earlier).map(views::relation);
        Ok(outcome::Result::AddRelation(AddRelationResult { relation, created }).into())
    }
}
