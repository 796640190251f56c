//! AddRepository: store a repository only after it has answered a probe.

use crate::caller;
use crate::caller::Scope;
use crate::engine::{Claim, Operation, Planned, Step, Update, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::repositories;
use crate::inventory::repositories::Repository;
use crate::proto::{AddRepositoryResult, Outcome, outcome};
use crate::workflows::Context;

const STORE: &str = "store";

pub struct AddRepository;

impl Workflow<Context> for AddRepository {
    const KIND: &'static str = "AddRepository";
    type Request = Repository;
    type Plan = Repository;

    fn claim(_: &Context, repository: &Repository) -> Result<Claim, Failure> {
        caller::authorise(Scope::Server)?;
        Ok(repositories::claim(&repository.name))
    }

    async fn plan(
        context: &Context,
        _: &str,
        repository: Repository,
    ) -> Result<Planned<Repository>, Failure> {
        context.repositories.refuse_declared(&repository.name).await?;
        is_new(context, &repository).await?;
        context.repositories.check(&repository.site).await?;
        Ok(repository.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Repository,
    ) -> Result<Outcome, Failure> {
        let created = match operation.step(STORE) {
            Step::Done(created) => created,
            Step::Fresh | Step::Intended => {
                // Check again, as the plan was made before the lock was taken.
                let created = is_new(context, plan).await?;
                let mut update = Update::new().put(plan.record()?).done(STORE, &created);
                if plan.site.credentials.is_some() && !plan.site.root.is_secure() {
                    update = update.warn("its credentials travel unencrypted; prefer https");
                }
                operation.shield(operation.commit(update)).await;
                created
            }
        };
        let result = AddRepositoryResult { repository: Some(plan.view()), created };
        Ok(outcome::Result::AddRepository(result).into())
    }
}

/// Whether the name is new. Sources refer to a repository by name, so changing its URL is refused.
async fn is_new(
    context: &Context,
    Repository { name, site }: &Repository,
) -> Result<bool, Failure> {
    match context.repositories.find(name).await? {
        Some(earlier) if earlier.site.url() != site.url() => {
            let message = format!(
                "repository {name} is at {}; remove it first, or choose another name",
                earlier.site.url()
            );
            Err(Reason::RepositoryExists.because(message).in_field("name"))
        }
        earlier => Ok(earlier.is_none()),
    }
}
