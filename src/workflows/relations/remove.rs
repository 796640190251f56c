//! RemoveRelation: remove one relation by its id, and wait until it is gone.

use formats::bundle::Endpoint;
use formats::listing;
use juju::status::{Relation, Status};
use serde::{Deserialize, Serialize};

use super::removal::Remover;
use super::{RemovalOptions, RemovalRequest, describe, pair_lock};
use crate::engine::{Claim, Operation, Planned, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::models::FoundModel;
use crate::proto::{Outcome, RemoveRelationResult, outcome};
use crate::views;
use crate::workflows::Context;

pub struct RemoveRelation;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    place: FoundModel,
    ends: [Endpoint; 2],
    id: u32,
    /// The ends in full.
    endpoints: Vec<String>,
    #[serde(rename = "manner")]
    removal: RemovalOptions,
}

impl Workflow<Context> for RemoveRelation {
    const KIND: &'static str = "RemoveRelation";
    type Request = RemovalRequest<[Endpoint; 2]>;
    type Plan = Plan;

    fn claim(_: &Context, request: &Self::Request) -> Result<Claim, Failure> {
        Ok(request.model.claim(&describe(&request.what)).forced(request.removal.force))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: Self::Request,
    ) -> Result<Planned<Plan>, Failure> {
        let RemovalRequest { model, what: ends, removal } = request;
        let place = model.find(&context.controllers).await?;
        let status = place.open(&context.controllers)?.status().await?;
        let relation = only_relation(&status, &ends)?;
        let (id, endpoints) = (relation.id, views::relation(relation).endpoints);
        Ok(Planned::locking(
            [place.lock_on(&pair_lock(&ends))],
            Plan { place, ends, id, endpoints, removal },
        ))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let Plan { id, removal, .. } = *plan;
        let model = plan.place.open(&context.controllers)?;
        let gone = Remover { operation, model: model.clone(), name: describe(&plan.ends), removal }
            .remove(
                || model.remove_relation(id, removal.force),
                |status| {
                    let relation = status.relations.iter().find(|relation| relation.id == id)?;
                    Some(relation.applications().collect())
                },
            )
            .await?;
        let endpoints = plan.endpoints.clone();
        Ok(outcome::Result::RemoveRelation(RemoveRelationResult { endpoints, gone }).into())
    }
}

fn only_relation<'a>(status: &'a Status, ends: &[Endpoint; 2]) -> Result<&'a Relation, Failure> {
    let name = |relation: &Relation| views::relation(relation).endpoints.join(" ");
    match status.relations_between(ends).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] => {
            let (model, known) = (&status.model.name, listing(status.relations.iter().map(name)));
            let message = format!("model {model} has no {} (it has: {known})", describe(ends));
            Err(Reason::RelationNotFound.because(message).in_field("endpoints"))
        }
        ref several => {
            let candidates = listing(several.iter().copied().map(name));
            let problem = format!("several relations fit; write one of: {candidates}");
            Err(Failure::invalid_field("endpoints", problem))
        }
    }
}
