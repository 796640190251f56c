//! RemoveRepository. Nothing depends on a repository, as a request stores all that it downloads.

use serde::{Deserialize, Serialize};

use crate::caller;
use crate::caller::Scope;
use crate::engine::{Claim, Operation, Planned, Update, Workflow};
use crate::failure::Failure;
use crate::inventory::repositories;
use crate::proto::{Outcome, RemoveRepositoryResult, outcome};
use crate::workflows::Context;

pub struct RemoveRepository;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    name: String,
}

impl Workflow<Context> for RemoveRepository {
    const KIND: &'static str = "RemoveRepository";
    type Request = String;
    type Plan = Plan;

    fn claim(_: &Context, name: &String) -> Result<Claim, Failure> {
        caller::authorise(Scope::Server)?;
        Ok(repositories::claim(name))
    }

    async fn plan(context: &Context, _: &str, name: String) -> Result<Planned<Plan>, Failure> {
        context.repositories.refuse_declared(&name).await?;
        context.repositories.get(&name).await?;
        Ok(Plan { name }.into())
    }

    async fn run(
        _: &Context,
        operation: &Operation,
        Plan { name }: &Plan,
    ) -> Result<Outcome, Failure> {
        operation.shield(operation.commit(Update::new().delete(repositories::key(name)))).await;
        Ok(outcome::Result::RemoveRepository(RemoveRepositoryResult { name: name.clone() }).into())
    }
}
