//! RemoveSecretRevision. It is apart from RemoveSecret, where an older server would ignore a
//! revision and remove them all.

use serde::{Deserialize, Serialize};

use super::{FoundSecret, NamedSecret, lock, read, require_revision, result};
use crate::engine::{Claim, Operation, Planned, Workflow};
use crate::failure::{Failure, Reason};
use crate::proto::{Outcome, outcome};
use crate::readiness::confirmation::until_gone;
use crate::workflows::Context;

pub struct RemoveSecretRevision;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    secret: FoundSecret,
    revision: u32,
}

impl Workflow<Context> for RemoveSecretRevision {
    const KIND: &'static str = "RemoveSecretRevision";
    type Request = (NamedSecret, u32);
    type Plan = Plan;

    fn claim(_: &Context, (secret, _): &Self::Request) -> Result<Claim, Failure> {
        Ok(secret.claim())
    }

    async fn plan(
        context: &Context,
        _: &str,
        (secret, revision): Self::Request,
    ) -> Result<Planned<Plan>, Failure> {
        let secret = secret.find(&context.controllers).await?;
        let found = read(&*secret.place.open(&context.controllers)?, &secret.uri)
            .await?
            .unwrap_or_default();
        require_revision(&found, revision)?;
        if found.revisions().len() == 1 {
            let message =
                format!("that is the only revision of {}; remove the secret instead", secret.name);
            return Err(Reason::ChangeNotPossible.because(message));
        }
        Ok(Planned::locking([lock(&secret.place, &secret.name)], Plan { secret, revision }))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let Plan { secret: FoundSecret { place, uri, .. }, revision } = plan;
        let model = place.open(&context.controllers)?;
        let is_listed = || async {
            Ok(read(&model, uri).await?.is_some_and(|it| it.revisions().contains(revision)))
        };
        let look = || async { Ok((!is_listed().await?).then_some(())) };
        operation
            .reconcile("remove", look, || model.remove_secret_revision(uri, *revision))
            .await?;
        until_gone(operation, &format!("revision {revision}"), is_listed).await?;
        Ok(outcome::Result::RemoveSecretRevision(result(operation, &model, uri).await?).into())
    }
}
