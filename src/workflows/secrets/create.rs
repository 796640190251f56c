//! CreateSecret. Juju keeps secrets' names unique, so a retry cannot make two.

use formats::secret::Content;
use juju::{Model, Refusal};
use serde::{Deserialize, Serialize};

use super::{lock, result, scrubbed};
use crate::engine::{Claim, Operation, Planned, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::models::{FoundModel, NamedModel};
use crate::proto::{Outcome, outcome};
use crate::workflows::Context;

pub struct CreateSecret;

pub struct CreateSecretRequest {
    pub model: NamedModel,
    pub name: String,
    pub description: String,
    pub content: Content,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    place: FoundModel,
    name: String,
    description: String,
    content: Content,
}

impl Workflow<Context> for CreateSecret {
    const KIND: &'static str = "CreateSecret";
    type Request = CreateSecretRequest;
    type Plan = Plan;

    fn claim(_: &Context, request: &CreateSecretRequest) -> Result<Claim, Failure> {
        Ok(request.model.claim(&format!("secret {}", request.name)))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: CreateSecretRequest,
    ) -> Result<Planned<Plan>, Failure> {
        let CreateSecretRequest { model, name, description, content } = request;
        let place = model.find(&context.controllers).await?;
        if uri_of(&*place.open(&context.controllers)?, &name).await?.is_some() {
            return Err(taken(&place, &name));
        }
        Ok(Planned::locking([lock(&place, &name)], Plan { place, name, description, content }))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let Plan { place, name, description, content } = plan;
        let model = place.open(&context.controllers)?;
        let act = || scrubbed(Some(content), model.create_secret(name, description, content));
        let uri = match operation.reconcile("create", || uri_of(&model, name), act).await {
            Err(error) if error.is(Refusal::is_already_exists) => return Err(taken(place, name)),
            created => created?,
        };
        Ok(outcome::Result::CreateSecret(result(operation, &model, &uri).await?).into())
    }
}

async fn uri_of(model: &Model, name: &str) -> Result<Option<String>, juju::Error> {
    let secrets = model.user_secrets().await?;
    Ok(secrets.into_iter().find(|secret| secret.label == name).map(|secret| secret.uri))
}

fn taken(place: &FoundModel, name: &str) -> Failure {
    let message =
        format!("model {} has a secret {name}; update it, or choose another name", place.name);
    Reason::SecretExists.because(message).in_field("name")
}
