//! RemoveRepository. Nothing depends on one, as a request stores all that it has downloaded.

use serde::{Deserialize, Serialize};

use super::Repositories;
use crate::caller::{self, Touch};
use crate::failure::Failure;
use crate::operations::{Claim, Operation, Planned, Update, Workflow};
use crate::proto::{Outcome, RemoveRepositoryResult, outcome};

pub struct RemoveRepository(pub(super) Repositories);

#[derive(Serialize, Deserialize)]
pub struct Plan {
    name: String,
}

impl Workflow for RemoveRepository {
    const KIND: &'static str = "RemoveRepository";
    type Request = String;
    type Plan = Plan;

    fn claim(&self, name: &String) -> Result<Claim, Failure> {
        caller::touch(Touch::Server)?;
        Ok(super::claim(name))
    }

    async fn plan(&self, _: &str, name: String) -> Result<Planned<Plan>, Failure> {
        self.0.refuse_declared(&name).await?;
        self.0.get(&name).await?;
        Ok(Plan { name }.into())
    }

    async fn run(&self, operation: &Operation, Plan { name }: &Plan) -> Result<Outcome, Failure> {
        operation.shield(operation.commit(Update::new().delete(super::key(name)))).await;
        Ok(outcome::Result::RemoveRepository(RemoveRepositoryResult { name: name.clone() }).into())
    }
}
