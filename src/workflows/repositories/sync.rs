//! SyncRepositories: probe each repository, and report each result as it arrives.

use std::collections::BTreeSet;

use formats::listing;
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use crate::engine::{Claim, Operation, Planned, Update, Workflow};
use crate::failure::{Failure, Reason};
use crate::proto::{Outcome, Progress, RepositoryCheck, SyncRepositoriesResult, outcome};
use crate::workflows::Context;

const CHECKS_AT_ONCE: usize = 8;

pub struct SyncRepositories;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    names: BTreeSet<String>,
}

impl Workflow<Context> for SyncRepositories {
    const KIND: &'static str = "SyncRepositories";
    /// The repositories to check. An empty set means all of them.
    type Request = BTreeSet<String>;
    type Plan = Plan;

    fn claim(_: &Context, names: &Self::Request) -> Result<Claim, Failure> {
        let target = if names.is_empty() { "all repositories".to_owned() } else { listing(names) };
        Ok(Claim::on(target))
    }

    async fn plan(
        context: &Context,
        _: &str,
        mut names: Self::Request,
    ) -> Result<Planned<Plan>, Failure> {
        for name in &names {
            context.repositories.get(name).await?;
        }
        if names.is_empty() {
            names.extend(
                context.repositories.all().await?.into_iter().map(|repository| repository.name),
            );
        }
        Ok(Plan { names }.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        Plan { names }: &Plan,
    ) -> Result<Outcome, Failure> {
        let asking = names.iter().map(|name| progress(name, "waiting for its answer", true));
        operation.commit(Update::new().progress(asking)).await;

        let checks =
            futures::stream::iter(names.clone()).map(|name| check(context, operation, name));
        let mut checks: Vec<_> = checks.buffer_unordered(CHECKS_AT_ONCE).collect().await;
        checks.sort_by(|a, b| a.name.cmp(&b.name));

        let failed: Vec<_> =
            checks.iter().filter(|check| !check.healthy).map(|check| &check.name).collect();
        let error = (!failed.is_empty()).then(|| {
            let message = format!("these repositories cannot be used: {}", listing(failed));
            Reason::RepositoryUnhealthy.because(message).into()
        });
        let result = SyncRepositoriesResult { checks };
        Ok(Outcome { error, result: Some(outcome::Result::SyncRepositories(result)) })
    }
}

async fn check(context: &Context, operation: &Operation, name: String) -> RepositoryCheck {
    let answer =
        async { context.repositories.check(&context.repositories.get(&name).await?.site).await }
            .await;
    let (healthy, reason, message) = match answer {
        Ok(status) => (true, "", format!("it answered {status}")),
        Err(failure) => (false, failure.reason.as_str(), failure.message),
    };
    operation.commit(Update::new().progress([progress(&name, &message, false)])).await;
    operation.note_activity();
    RepositoryCheck { name, healthy, reason: reason.to_owned(), message }
}

fn progress(name: &str, message: &str, pending: bool) -> Progress {
    Progress { subject: name.to_owned(), message: message.to_owned(), pending, detail: None }
}
