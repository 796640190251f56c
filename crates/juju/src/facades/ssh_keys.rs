//! The keys with which people log in to a model's machines.

use serde_json::json;

use crate::wire::{Bulk, Empty, Facade, Method, Wrapped, entities};
use crate::{Error, Model, Refusal};

const KEY_MANAGER: Facade = Facade { name: "KeyManager", versions: &[1] };
const ADD: Method = KEY_MANAGER.method("AddKeys");
const LIST: Method = KEY_MANAGER.method("ListKeys");
const DELETE: Method = KEY_MANAGER.method("DeleteKeys");

impl Model {
    /// The call is idempotent: a key that the model already has is not an error.
    pub async fn add_ssh_key(&self, key: &str) -> Result<(), Error> {
        let user = self.key_owner().await?;
        let reply: Bulk<Empty> =
            self.link.call(ADD, &json!({"user": user, "ssh-keys": [key]})).await?;
        // Juju 4 gives an item only for a failure.
        match reply.all().find_map(Result::err) {
            Some(refusal) if !Refusal::is_already_exists(&refusal) => Err(refusal.of(ADD.name)),
            _ => Ok(()),
        }
    }

    /// Whole lines of `authorized_keys`. Juju 4 keeps keys by user, and gives our own user's.
    pub async fn ssh_keys(&self) -> Result<Vec<String>, Error> {
        self.list_ssh_keys(true).await
    }

    /// Takes the key as [`Self::ssh_keys`] gave it.
    pub async fn remove_ssh_key(&self, key: &str) -> Result<(), Error> {
        let name = if self.link.session().await?.major() >= 4 {
            key.to_owned()
        } else {
            self.fingerprint_of(key).await?
        };
        let params = json!({"user": self.key_owner().await?, "ssh-keys": [name]});
        let reply: Bulk<Empty> = self.link.call(DELETE, &params).await?;
        reply.all().find_map(Result::err).map_or(Ok(()), |refusal| Err(refusal.of(DELETE.name)))
    }

    /// Before Juju 4, a key is removed by a fingerprint of Juju's own, which it lists in the same
    /// order as the keys.
    async fn fingerprint_of(&self, key: &str) -> Result<String, Error> {
        let (keys, brief) = (self.list_ssh_keys(true).await?, self.list_ssh_keys(false).await?);
        let is_unchanged = keys == self.list_ssh_keys(true).await?;
        let found = keys.iter().zip(&brief).find(|(line, _)| is_unchanged && line.trim() == key);
        let fingerprint = found.and_then(|(_, brief)| brief.split(' ').next()).map(str::to_owned);
        let message = "the model's keys were changed meanwhile".to_owned();
        fingerprint.ok_or_else(|| Refusal { message, code: String::new() }.of(DELETE.name))
    }

    async fn list_ssh_keys(&self, in_full: bool) -> Result<Vec<String>, Error> {
        let owner = entities([format!("user-{}", self.key_owner().await?)]);
        let reply: Bulk<Wrapped<Vec<String>>> =
            self.link.read(LIST, &json!({"entities": owner, "mode": in_full})).await?;
        Ok(reply.only(LIST)?.result)
    }

    async fn key_owner(&self) -> Result<String, Error> {
        Ok(self.link.host().await?.user.clone())
    }
}
