//! RemoveSecret: remove a secret by its URI, so never a later one of the same name.

use super::{FoundSecret, NamedSecret, lock, read};
use crate::engine::{Claim, Operation, Planned, Workflow};
use crate::failure::Failure;
use crate::proto::{Outcome, RemoveSecretResult, outcome};
use crate::readiness::confirmation::until_gone;
use crate::workflows::Context;

pub struct RemoveSecret;

impl Workflow<Context> for RemoveSecret {
    const KIND: &'static str = "RemoveSecret";
    type Request = NamedSecret;
    type Plan = FoundSecret;

    fn claim(_: &Context, secret: &NamedSecret) -> Result<Claim, Failure> {
        Ok(secret.claim())
    }

    async fn plan(
        context: &Context,
        _: &str,
        secret: NamedSecret,
    ) -> Result<Planned<FoundSecret>, Failure> {
        let secret = secret.find(&context.controllers).await?;
        Ok(Planned::locking([lock(&secret.place, &secret.name)], secret))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        secret: &FoundSecret,
    ) -> Result<Outcome, Failure> {
        let (model, uri) = (secret.place.open(&context.controllers)?, &secret.uri);
        let look = || async { Ok(read(&model, uri).await?.is_none().then_some(())) };
        operation.reconcile("remove", look, || model.remove_secret(uri)).await?;
        // The secret's name cannot be used again until the secret is gone.
        until_gone(operation, uri, || async { Ok(look().await?.is_none()) }).await?;
        Ok(outcome::Result::RemoveSecret(RemoveSecretResult { uri: uri.clone() }).into())
    }
}
