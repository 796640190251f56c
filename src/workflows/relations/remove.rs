//! RemoveRelation: remove one relation by its id, and wait until it is gone.

use std::sync::Arc;

use formats::bundle::Endpoint;
use formats::listing;
use juju::status::{Relation, Status};
use serde::{Deserialize, Serialize};

use super::removal::Remover;
use super::{Manner, RemovalRequest, describe, pair};
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Operation, Planned, Workflow};
use crate::proto::{Outcome, RemoveRelationResult, outcome};
use crate::workflows::controllers::Controllers;
use crate::workflows::models::FoundModel;
use crate::workflows::views;

pub struct RemoveRelation(pub(super) Arc<Controllers>);

#[derive(Serialize, Deserialize)]
pub struct Plan {
    place: FoundModel,
    ends: [Endpoint; 2],
    id: u32,
    /// The ends in full.
    endpoints: Vec<String>,
    manner: Manner,
}

impl Workflow for RemoveRelation {
    const KIND: &'static str = "RemoveRelation";
    type Request = RemovalRequest<[Endpoint; 2]>;
    type Plan = Plan;

    fn claim(&self, request: &Self::Request) -> Result<Claim, Failure> {
        Ok(request.model.claim(&describe(&request.what), request.manner.force))
    }

    async fn plan(&self, _: &str, request: Self::Request) -> Result<Planned<Plan>, Failure> {
        let RemovalRequest { model, what: ends, manner } = request;
        let place = model.find(&self.0).await?;
        let status = place.open(&self.0)?.status().await?;
        let relation = only_relation(&status, &ends)?;
        let (id, endpoints) = (relation.id, views::relation(relation).endpoints);
        Ok(Plan { place, ends, id, endpoints, manner }.into())
    }

    fn further_locks(&self, plan: &Plan) -> Vec<String> {
        vec![plan.place.lock_on(&pair(&plan.ends))]
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        let Plan { id, manner, .. } = *plan;
        let model = plan.place.open(&self.0)?;
        let gone = Remover { operation, model: model.clone(), name: describe(&plan.ends), manner }
            .remove(
                || model.remove_relation(id, manner.force),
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
