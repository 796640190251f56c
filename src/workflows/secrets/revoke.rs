//! RevokeSecret: take a secret from applications.

use serde::{Deserialize, Serialize};

use super::{FoundSecret, GrantSecretRequest, lock, read, result};
use crate::engine::{Claim, Operation, Planned, Workflow};
use crate::failure::Failure;
use crate::inventory::models::require_application;
use crate::proto::{Outcome, outcome};
use crate::readiness::confirmation::confirm;
use crate::workflows::Context;

pub struct RevokeSecret;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    secret: FoundSecret,
    applications: Vec<String>,
}

impl Workflow<Context> for RevokeSecret {
    const KIND: &'static str = "RevokeSecret";
    type Request = GrantSecretRequest;
    type Plan = Plan;

    fn claim(_: &Context, request: &GrantSecretRequest) -> Result<Claim, Failure> {
        Ok(request.secret.claim())
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: GrantSecretRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let GrantSecretRequest { secret, applications } = request;
        let secret = secret.find(&context.controllers).await?;
        // A misspelt name would seem to be revoked already.
        let status = secret.place.open(&context.controllers)?.status().await?;
        for application in &applications {
            require_application(&status, application).map_err(|it| it.in_field("applications"))?;
        }
        Ok(Planned::locking([lock(&secret.place, &secret.name)], Plan { secret, applications }))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let Plan { secret: FoundSecret { place, uri, .. }, applications } = plan;
        let model = place.open(&context.controllers)?;
        let remaining = || async {
            let secret = read(&model, uri).await?.unwrap_or_default();
            let has_access = |name: &&String| secret.readers().any(|reader| reader == *name);
            Ok(Vec::from_iter(applications.iter().filter(has_access).cloned()))
        };
        let revoke = || async {
            let readers: Vec<String> = remaining().await?;
            if readers.is_empty() { Ok(()) } else { model.revoke_secret(uri, &readers).await }
        };
        operation.retry_write(revoke).await?;
        let missing = || async {
            Ok(remaining()
                .await?
                .iter()
                .map(|name| format!("the revocation from {name}"))
                .collect())
        };
        confirm(operation, missing).await?;
        Ok(outcome::Result::RevokeSecret(result(operation, &model, uri).await?).into())
    }
}
