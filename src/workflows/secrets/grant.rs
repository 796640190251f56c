//! GrantSecret: let applications read a secret.

use serde::{Deserialize, Serialize};

use super::{FoundSecret, NamedSecret, lock, read, result};
use crate::engine::{Claim, Operation, Planned, Workflow};
use crate::failure::Failure;
use crate::inventory::models::require_application;
use crate::proto::{Outcome, outcome};
use crate::readiness::confirmation::confirm;
use crate::workflows::Context;

pub struct GrantSecret;

pub struct GrantSecretRequest {
    pub secret: NamedSecret,
    pub applications: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    secret: FoundSecret,
    applications: Vec<String>,
}

impl Workflow<Context> for GrantSecret {
    const KIND: &'static str = "GrantSecret";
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
        let status = secret.place.open(&context.controllers)?.status().await?;
        for application in &applications {
            require_application(&status, application)
                .map_err(|failure| failure.in_field("applications"))?;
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
        operation.retry_write(|| model.grant_secret(uri, applications)).await?;
        let missing = || async {
            let secret = read(&model, uri).await?.unwrap_or_default();
            let denied =
                applications.iter().filter(|name| secret.readers().all(|reader| reader != *name));
            Ok(denied.map(|name| format!("the grant to {name}")).collect())
        };
        confirm(operation, missing).await?;
        Ok(outcome::Result::GrantSecret(result(operation, &model, uri).await?).into())
    }
}
