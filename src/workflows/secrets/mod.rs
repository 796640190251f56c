//! User secrets. Values are kept only in the operation's plan, which is stored encrypted.

mod create;
mod grant;
mod remove;
mod remove_revision;
mod reveal;
mod revoke;
mod update;

use formats::listing;
use formats::secret::Content;
use juju::{Model, Secret};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::create::{CreateSecret, CreateSecretRequest};
pub use self::grant::{GrantSecret, GrantSecretRequest};
pub use self::remove::RemoveSecret;
pub use self::remove_revision::RemoveSecretRevision;
pub use self::reveal::reveal;
pub use self::revoke::RevokeSecret;
pub use self::update::{UpdateSecret, UpdateSecretRequest};
use super::Context;
use crate::engine::{Claim, Operation};
use crate::failure::{Failure, Reason};
use crate::inventory::controllers::Controllers;
use crate::inventory::models::{FoundModel, NamedModel};
use crate::proto;
use crate::redaction::Redactor;

pub async fn list(
    context: &Context,
    model: &NamedModel,
    with_charms: bool,
) -> Result<Vec<proto::Secret>, Failure> {
    let model = model.open(&context.controllers).await?;
    let secrets = if with_charms { model.secrets().await? } else { model.user_secrets().await? };
    Ok(secrets.iter().map(view).collect())
}

/// A secret as a request names it.
pub struct NamedSecret {
    pub model: NamedModel,
    /// The secret's name or URI.
    pub secret: String,
}

/// A secret that was found.
#[derive(Serialize, Deserialize)]
pub struct FoundSecret {
    place: FoundModel,
    uri: String,
    /// The secret's name, or its URI if it has no name.
    name: String,
    revision: u32,
}

impl NamedSecret {
    fn claim(&self) -> Claim {
        self.model.claim(&format!("secret {}", self.secret))
    }

    async fn find(&self, controllers: &Controllers) -> Result<FoundSecret, Failure> {
        let place = self.model.find(controllers).await?;
        let secrets = place.open(controllers)?.user_secrets().await?;
        let name = |secret: &Secret| {
            if secret.label.is_empty() { secret.uri.clone() } else { secret.label.clone() }
        };
        let by_uri = secrets.iter().find(|secret| secret.uri == self.secret);
        let Some(secret) =
            by_uri.or_else(|| secrets.iter().find(|found| found.label == self.secret))
        else {
            let (model, known) = (&place.name, listing(secrets.iter().map(name)));
            let message =
                format!("model {model} has no secret {:?} (it has: {known})", self.secret);
            return Err(Reason::SecretNotFound.because(message).in_field("secret"));
        };
        let (uri, revision) = (secret.uri.clone(), secret.latest_revision);
        Ok(FoundSecret { place, uri, name: name(secret), revision })
    }
}

fn lock(place: &FoundModel, name: &str) -> String {
    place.lock_on(&format!("secret {name}"))
}

async fn read(model: &Model, uri: &str) -> Result<Option<Secret>, juju::Error> {
    Ok(model.user_secrets().await?.into_iter().find(|secret| secret.uri == uri))
}

fn require_revision(secret: &Secret, revision: u32) -> Result<(), Failure> {
    if secret.revisions().contains(&revision) {
        return Ok(());
    }
    let known = listing(secret.revisions().iter().map(u32::to_string));
    let message = format!("{} has no revision {revision} (it has: {known})", secret.uri);
    Err(Reason::RevisionNotFound.because(message).in_field("revision"))
}

/// The secret as it is after a change.
async fn result(
    operation: &Operation,
    model: &Model,
    uri: &str,
) -> Result<proto::SecretResult, Failure> {
    let secret = operation.retry_read(|| read(model, uri)).await?.ok_or_else(|| {
        Reason::SecretNotFound.because(format!("{uri} was removed just after it was written"))
    })?;
    Ok(proto::SecretResult { secret: Some(view(&secret)) })
}

/// Redacts a write's error. A secret back end may quote the content, and even a transient error is
/// shown as progress.
async fn scrubbed<T>(
    content: Option<&Content>,
    write: impl Future<Output = Result<T, juju::Error>>,
) -> Result<T, juju::Error> {
    write.await.map_err(|error| {
        let spellings = content.into_iter().flat_map(Content::spellings);
        Redactor::among(&spellings.map(Value::from).collect::<Vec<_>>()).scrub_error(error)
    })
}

fn view(secret: &Secret) -> proto::Secret {
    let mut applications: Vec<String> = secret.readers().map(str::to_owned).collect();
    applications.sort();
    proto::Secret {
        uri: secret.uri.clone(),
        name: secret.label.clone(),
        description: secret.description.clone(),
        revision: secret.latest_revision,
        applications,
        owner: secret.owner().unwrap_or_default(),
        revisions: secret.revisions(),
        create_time: secret.create_time.map(proto::timestamp),
        update_time: secret.update_time.map(proto::timestamp),
    }
}
