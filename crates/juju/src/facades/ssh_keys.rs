//! The keys with which people log in to a model's machines.

use serde_json::json;

use crate::wire::{Bulk, Empty, Facade, Method};
use crate::{Error, Model, Refusal};

const ADD: Method = Facade { name: "KeyManager", versions: &[1] }.method("AddKeys");

impl Model {
    /// The call is idempotent: a key that the model already has is not an error.
    pub(super) async fn add_ssh_key(&self, user: &str, key: &str) -> Result<(), Error> {
        let reply: Bulk<Empty> =
            self.link.call(ADD, &json!({"user": user, "ssh-keys": [key]})).await?;
        // Juju 4 gives an item only for a failure.
        match reply.all().find_map(Result::err) {
            Some(refusal) if !Refusal::is_already_exists(&refusal) => Err(refusal.of(ADD.name)),
            _ => Ok(()),
        }
    }
}
