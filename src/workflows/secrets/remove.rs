//! RemoveSecret: remove a secret by its URI, so never a later one of the same name.

use std::sync::Arc;

use super::{FoundSecret, NamedSecret, lock, read};
use crate::failure::Failure;
use crate::operations::{Claim, Operation, Planned, Workflow};
use crate::proto::{Outcome, RemoveSecretResult, outcome};
use crate::workflows::confirmation::until_gone;
use crate::workflows::controllers::Controllers;
use crate::workflows::persistence::reconcile;

pub struct RemoveSecret(pub(super) Arc<Controllers>);

impl Workflow for RemoveSecret {
    const KIND: &'static str = "RemoveSecret";
    type Request = NamedSecret;
    type Plan = FoundSecret;

    fn claim(&self, secret: &NamedSecret) -> Result<Claim, Failure> {
        Ok(secret.claim())
    }

    async fn plan(&self, _: &str, secret: NamedSecret) -> Result<Planned<FoundSecret>, Failure> {
        Ok(secret.find(&self.0).await?.into())
    }

    fn further_locks(&self, secret: &FoundSecret) -> Vec<String> {
        lock(&secret.place, &secret.name)
    }

    async fn run(&self, operation: &Operation, secret: &FoundSecret) -> Result<Outcome, Failure> {
        let (model, uri) = (secret.place.open(&self.0)?, &secret.uri);
        let look = || async { Ok(read(&model, uri).await?.is_none().then_some(())) };
        reconcile(operation, "remove", look, || model.remove_secret(uri)).await?;
        // Until then, its name cannot be used again.
        until_gone(operation, uri, || async { Ok(look().await?.is_none()) }).await?;
        Ok(outcome::Result::RemoveSecret(RemoveSecretResult { uri: uri.clone() }).into())
    }
}
