//! AddSshKeys and RemoveSshKeys.

use std::sync::Arc;

use formats::listing;
use juju::Model;
use serde::{Deserialize, Serialize};
use tools::ssh::AuthorizedKey;

use crate::engine::Operation;
use crate::failure::{Failure, Reason};
use crate::proto::{SshKey, SshKeysResult, outcome};
use crate::readiness::confirmation::confirm;
use crate::workflows::model_change::ModelChange;

const PART: &str = "the SSH keys";

#[derive(Serialize, Deserialize)]
pub struct AddSshKeys {
    /// Whole lines.
    pub keys: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct RemoveSshKeys {
    /// Fingerprints, comments or whole lines. Checking makes them all lines.
    pub keys: Vec<String>,
}

pub async fn ssh_keys(model: &Model) -> Result<Vec<SshKey>, juju::Error> {
    Ok(views(&model.ssh_keys().await?))
}

/// Juju lists a line that is no key too.
fn views(lines: &[String]) -> Vec<SshKey> {
    let view =
        |AuthorizedKey { line, fingerprint, comment }| SshKey { fingerprint, comment, key: line };
    lines.iter().filter_map(|line| AuthorizedKey::parse(line)).map(view).collect()
}

/// Those of `keys` that the model has, or those that it lacks.
async fn those(model: &Model, keys: &[SshKey], present: bool) -> Result<Vec<SshKey>, juju::Error> {
    let listed = ssh_keys(model).await?;
    let is_listed = |key: &SshKey| listed.iter().any(|it| it.fingerprint == key.fingerprint);
    Ok(keys.iter().filter(|key| is_listed(key) == present).cloned().collect())
}

impl ModelChange for AddSshKeys {
    const KIND: &'static str = "AddSshKeys";

    fn part(&self) -> String {
        PART.to_owned()
    }

    async fn run(
        &self,
        operation: &Operation,
        model: &Arc<Model>,
    ) -> Result<outcome::Result, Failure> {
        let keys = views(&self.keys);
        for key in operation.retry_read(|| those(model, &keys, false)).await? {
            operation.retry_write(|| model.add_ssh_key(&key.key)).await?;
        }
        let missing = || async {
            Ok(those(model, &keys, false).await?.into_iter().map(|it| it.fingerprint).collect())
        };
        confirm(operation, missing).await?;
        Ok(outcome::Result::AddSshKeys(SshKeysResult { keys }))
    }
}

impl ModelChange for RemoveSshKeys {
    const KIND: &'static str = "RemoveSshKeys";

    fn part(&self) -> String {
        PART.to_owned()
    }

    async fn check(&mut self, model: &Arc<Model>) -> Result<(), Failure> {
        let listed = ssh_keys(model).await?;
        for name in &mut self.keys {
            let wanted = AuthorizedKey::parse(name).map_or(name.clone(), |key| key.fingerprint);
            *name = match Vec::from_iter(
                listed.iter().filter(|it| it.fingerprint == wanted || it.comment == wanted),
            )[..]
            {
                [key] => key.key.clone(),
                [] => {
                    let known = listing(
                        listed.iter().map(|it| format!("{} {}", it.fingerprint, it.comment)),
                    );
                    let message = format!("the model has no key {wanted:?} (it has: {known})");
                    return Err(Reason::SshKeyNotFound.because(message).in_field("keys"));
                }
                _ => {
                    return Err(Failure::invalid_field(
                        "keys",
                        format!("several have the comment {wanted:?}; give a fingerprint"),
                    ));
                }
            };
        }
        Ok(())
    }

    async fn run(
        &self,
        operation: &Operation,
        model: &Arc<Model>,
    ) -> Result<outcome::Result, Failure> {
        let keys = views(&self.keys);
        for key in keys.chunks(1) {
            let look = || async { Ok(those(model, key, true).await?.is_empty().then_some(())) };
            let step = format!("remove {}", key[0].fingerprint);
            operation.reconcile(&step, look, || model.remove_ssh_key(&key[0].key)).await?;
        }
        let missing = || async {
            Ok(those(model, &keys, true)
                .await?
                .iter()
                .map(|it| format!("the removal of {}", it.fingerprint))
                .collect())
        };
        confirm(operation, missing).await?;
        Ok(outcome::Result::RemoveSshKeys(SshKeysResult { keys }))
    }
}
