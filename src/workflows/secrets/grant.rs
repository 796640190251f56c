//! GrantSecret: let applications read a secret.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{FoundSecret, NamedSecret, lock, read, result};
use crate::failure::Failure;
use crate::operations::{Claim, Operation, Planned, Workflow};
use crate::proto::{Outcome, outcome};
use crate::workflows::actions::require_application;
use crate::workflows::confirmation::confirm;
use crate::workflows::controllers::Controllers;
use crate::workflows::persistence::persist;

pub struct GrantSecret(pub(super) Arc<Controllers>);

pub struct GrantSecretRequest {
    pub secret: NamedSecret,
    pub applications: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    secret: FoundSecret,
    applications: Vec<String>,
}

impl Workflow for GrantSecret {
    const KIND: &'static str = "GrantSecret";
    type Request = GrantSecretRequest;
    type Plan = Plan;

    fn claim(&self, request: &GrantSecretRequest) -> Result<Claim, Failure> {
        Ok(request.secret.claim())
    }

    async fn plan(&self, _: &str, request: GrantSecretRequest) -> Result<Planned<Plan>, Failure> {
        let GrantSecretRequest { secret, applications } = request;
        let secret = secret.find(&self.0).await?;
        let status = secret.place.open(&self.0)?.status().await?;
        for application in &applications {
            require_application(&status, application)
                .map_err(|failure| failure.in_field("applications"))?;
        }
        Ok(Plan { secret, applications }.into())
    }

    fn further_locks(&self, plan: &Plan) -> Vec<String> {
        lock(&plan.secret.place, &plan.secret.name)
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        let Plan { secret: FoundSecret { place, uri, .. }, applications } = plan;
        let model = place.open(&self.0)?;
        persist(operation, || operation.shield(model.grant_secret(uri, applications))).await?;
        let missing = || async {
            let secret = read(&model, uri).await?.unwrap_or_default();
            let denied = applications.iter().filter(|name| secret.readers().all(|it| it != *name));
            Ok(denied.map(|name| format!("the grant to {name}")).collect())
        };
        confirm(operation, missing).await?;
        Ok(outcome::Result::GrantSecret(result(operation, &model, uri).await?).into())
    }
}
