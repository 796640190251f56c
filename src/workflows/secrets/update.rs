//! UpdateSecret: replace a secret's values or its description, in at most one new revision.

use formats::secret::Content;
use juju::Secret;
use serde::{Deserialize, Serialize};

use super::{FoundSecret, NamedSecret, lock, read, result, scrubbed};
use crate::engine::{Claim, Operation, Planned, Workflow};
use crate::failure::Failure;
use crate::proto::{Outcome, outcome};
use crate::readiness::confirmation::{confirm, missing_unless};
use crate::workflows::Context;

pub struct UpdateSecret;

pub struct UpdateSecretRequest {
    pub secret: NamedSecret,
    pub description: Option<String>,
    pub content: Option<Content>,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    secret: FoundSecret,
    description: Option<String>,
    content: Option<Content>,
}

impl Plan {
    /// Whether the secret shows this update. Values are never read back, so a later revision
    /// counts.
    fn shows_in(&self, now: &Secret) -> bool {
        (self.content.is_none() || now.latest_revision > self.secret.revision)
            && self.description.as_ref().is_none_or(|wanted| *wanted == now.description)
    }
}

impl Workflow<Context> for UpdateSecret {
    const KIND: &'static str = "UpdateSecret";
    type Request = UpdateSecretRequest;
    type Plan = Plan;

    fn claim(_: &Context, request: &UpdateSecretRequest) -> Result<Claim, Failure> {
        Ok(request.secret.claim())
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: UpdateSecretRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let UpdateSecretRequest { secret, description, content } = request;
        let secret = secret.find(&context.controllers).await?;
        Ok(Planned::locking(
            [lock(&secret.place, &secret.name)],
            Plan { secret, description, content },
        ))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let Plan { secret: FoundSecret { place, uri, .. }, description, content } = plan;
        let model = place.open(&context.controllers)?;
        let look =
            || async { Ok(read(&model, uri).await?.filter(|now| plan.shows_in(now)).map(drop)) };
        let (description, content) = (description.as_deref(), content.as_ref());
        let act = || scrubbed(content, model.update_secret(uri, description, content));
        operation.reconcile("update", look, act).await?;
        // Juju makes no revision for values that it has already, so only the description must show.
        let missing = || async {
            let now = read(&model, uri).await?.map(|secret| secret.description);
            Ok(missing_unless(
                description.is_none() || now.as_deref() == description,
                "the description",
            ))
        };
        confirm(operation, missing).await?;
        Ok(outcome::Result::UpdateSecret(result(operation, &model, uri).await?).into())
    }
}
