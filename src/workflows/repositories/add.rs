//! AddRepository: see that it answers, and only then store it.

use super::{Repositories, Repository};
use crate::caller::{self, Touch};
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Operation, Planned, Step, Update, Workflow};
use crate::proto::{AddRepositoryResult, Outcome, outcome};

const STORE: &str = "store";

pub struct AddRepository(pub(super) Repositories);

impl Workflow for AddRepository {
    const KIND: &'static str = "AddRepository";
    type Request = Repository;
    type Plan = Repository;

    fn claim(&self, repository: &Repository) -> Result<Claim, Failure> {
        caller::touch(Touch::Server)?;
        Ok(super::claim(&repository.name))
    }

    async fn plan(&self, _: &str, repository: Repository) -> Result<Planned<Repository>, Failure> {
        self.0.refuse_declared(&repository.name).await?;
        self.is_new(&repository).await?;
        self.0.check(&repository.site).await?;
        Ok(repository.into())
    }

    async fn run(&self, operation: &Operation, plan: &Repository) -> Result<Outcome, Failure> {
        let created = match operation.step(STORE) {
            Step::Done(created) => created,
            Step::Fresh | Step::Intended => {
                // Again, as the plan was made before the lock was taken.
                let created = self.is_new(plan).await?;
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

impl AddRepository {
    /// Callers' sources name a repository, so a name keeps to one URL.
    async fn is_new(&self, Repository { name, site }: &Repository) -> Result<bool, Failure> {
        match self.0.find(name).await? {
            Some(earlier) if earlier.site.root != site.root => {
                let message = format!(
                    "repository {name} is at {}; remove it first, or choose another name",
                    earlier.site.root
                );
                Err(Reason::RepositoryExists.because(message).in_field("name"))
            }
            earlier => Ok(earlier.is_none()),
        }
    }
}
