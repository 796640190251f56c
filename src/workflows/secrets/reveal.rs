//! RevealSecret. It is a plain call, so that the values pass through no plan and no event.

use formats::listing;
use juju::Secret;

use super::{NamedSecret, require_revision, view};
use crate::caller;
use crate::failure::{Failure, Reason};
use crate::proto::{RevealSecretResponse, SecretContent};
use crate::workflows::Context;

pub async fn reveal(
    context: &Context,
    named: &NamedSecret,
    owner: Option<&str>,
    revision: Option<u32>,
) -> Result<RevealSecretResponse, Failure> {
    caller::note_target(&format!("secret {} in {}", named.secret, named.model.name));
    let model = named.model.open(&context.controllers).await?;
    let secrets = model.secrets().await?;
    let secret = choose(&secrets, named, owner)?;
    let revision = revision.unwrap_or(secret.latest_revision);
    require_revision(secret, revision)?;
    caller::note_target(&format!("{} revision {revision} in {}", secret.uri, named.model.name));

    let mut content = SecretContent::default();
    for (key, value) in model.reveal_secret(&secret.uri, revision).await? {
        match String::from_utf8(value) {
            Ok(text) => drop(content.text.insert(key, text)),
            Err(other) => drop(content.binary.insert(key, other.into_bytes().into())),
        }
    }
    Ok(RevealSecretResponse { secret: Some(view(secret)), revision, content: Some(content) })
}

fn choose<'a>(
    secrets: &'a [Secret],
    named: &NamedSecret,
    owner: Option<&str>,
) -> Result<&'a Secret, Failure> {
    // A charm passes on a URI as `secret://MODEL/ID`.
    let wanted = &named.secret;
    let id = wanted.strip_prefix("secret:").unwrap_or(wanted).rsplit('/').next();
    let is_meant = |it: &&Secret| it.label == *wanted || it.uri.strip_prefix("secret:") == id;
    let is_owned = |it: &&Secret| owner.is_none() || it.owner().as_deref() == owner;
    let describe = |it: &Secret| {
        let name = if it.label.is_empty() { &it.uri } else { &it.label };
        it.owner().map_or(name.clone(), |owner| format!("{name} of {owner}"))
    };
    match &Vec::from_iter(secrets.iter().filter(is_meant).filter(is_owned))[..] {
        [secret] => Ok(secret),
        [] => {
            let (model, known) = (&named.model.name, listing(secrets.iter().map(describe)));
            let message = format!("model {model} has no such secret {wanted:?} (it has: {known})");
            Err(Reason::SecretNotFound.because(message).in_field("secret"))
        }
        several => {
            let all = listing(several.iter().map(|it| format!("{} ({})", describe(it), it.uri)));
            Err(Failure::invalid_field(
                "secret",
                format!("it could be any of {all}; give the owner or the URI"),
            ))
        }
    }
}
