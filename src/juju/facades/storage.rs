//! Storage, where Juju 4 does less by itself than earlier series.

use serde::Deserialize;
use serde_json::{Map, json};

use super::watching::FULL_STATUS;
use crate::juju::wire::{Bulk, Empty, Facade, Method, or_default};
use crate::juju::{Controller, Error, Model, Refusal};

const CREATE_POOL: Method = Facade { name: "Storage", versions: &[6, 7] }.method("CreatePool");

/// Juju's own pools of storage that is part of a machine or a pod, and goes with it.
const EPHEMERAL_POOLS: [&str; 3] = ["rootfs", "tmpfs", "loop"];
const CLASS_POOL: &str = "workload-storage";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(in crate::juju) struct StorageStatus {
    #[serde(deserialize_with = "or_default")]
    storage: Vec<Instance>,
    #[serde(deserialize_with = "or_default")]
    filesystems: Vec<Backing>,
    #[serde(deserialize_with = "or_default")]
    volumes: Vec<Backing>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "kebab-case")]
struct Instance {
    storage_tag: String,
}

/// A filesystem or a volume.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Backing {
    #[serde(deserialize_with = "or_default")]
    storage: Instance,
    info: BackingInfo,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BackingInfo {
    pool: String,
}

impl StorageStatus {
    /// Juju 4 calls nothing `persistent`, so all counts that is not known to be ephemeral.
    fn lasting(&self) -> Vec<String> {
        let is_ephemeral = |instance: &&Instance| {
            let mut backings = self.filesystems.iter().chain(&self.volumes);
            backings.any(|it| it.storage == **instance && EPHEMERAL_POOLS.contains(&&*it.info.pool))
        };
        let name = |Instance { storage_tag: tag }: &Instance| {
            let id = tag.strip_prefix("storage-").unwrap_or(tag);
            id.rsplit_once('-').map_or(id.to_owned(), |(store, number)| format!("{store}/{number}"))
        };
        let mut names: Vec<_> =
            self.storage.iter().filter(|it| !is_ephemeral(it)).map(name).collect();
        names.sort();
        names
    }
}

impl Controller {
    /// Whether Juju refuses to destroy a model's storage unasked, and can release it. Juju 4
    /// deletes it, whatever it is told.
    pub async fn guards_storage(&self) -> Result<bool, Error> {
        Ok(self.link.session().await?.major() < 4)
    }
}

impl Model {
    /// The storage that could outlive its unit, by names such as `data/0`. Juju 2.9 lists none.
    pub async fn lasting_storage(&self) -> Result<Vec<String>, Error> {
        let params = json!({"patterns": [], "include-storage": true});
        Ok(self.link.read::<StorageStatus>(FULL_STATUS, &params).await?.lasting())
    }

    /// Makes a Kubernetes storage class the model's default, as the `workload-storage` setting
    /// did before Juju 4. Safe to repeat.
    pub(super) async fn default_to_storage_class(&self, class: &str) -> Result<(), Error> {
        let pool = json!({"name": CLASS_POOL, "provider": "kubernetes", "attrs": {"storage-class": class}});
        let reply: Bulk<Empty> = self.link.call(CREATE_POOL, &json!({"pools": [pool]})).await?;
        match reply.only(CREATE_POOL) {
            Err(error) if !error.is(Refusal::is_already_exists) => return Err(error),
            _ => {}
        }
        let default = ("storage-default-filesystem-source".to_owned(), CLASS_POOL.into());
        self.set_settings(&Map::from_iter([default])).await
    }
}
