//! Storage, where Juju 4 does less by itself than earlier series.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, json};

use super::watching::FULL_STATUS;
use crate::wire::{Bulk, Empty, Facade, Method, or_default};
use crate::{Controller, Error, Model, Refusal};

const STORAGE: Facade = Facade { name: "Storage", versions: &[6, 7] };
const CREATE_POOL: Method = STORAGE.method("CreatePool");
const REMOVE: Method = STORAGE.method("Remove");

/// Juju's own pools of storage that is part of a machine or a pod, and goes with it.
const EPHEMERAL_POOLS: [&str; 3] = ["rootfs", "tmpfs", "loop"];
const CLASS_POOL: &str = "workload-storage";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct StorageStatus {
    #[serde(deserialize_with = "or_default")]
    storage: Vec<Instance>,
    #[serde(deserialize_with = "or_default")]
    filesystems: Vec<Backing>,
    #[serde(deserialize_with = "or_default")]
    volumes: Vec<Backing>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Instance {
    storage_tag: String,
    #[serde(deserialize_with = "or_default")]
    attachments: HashMap<String, IgnoredAny>,
    status: InstanceStatus,
}

/// The status of the instance's filesystem or volume.
#[derive(Default, Deserialize)]
#[serde(default)]
struct InstanceStatus {
    status: String,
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

/// Storage that could outlive its unit.
pub struct LastingStorage {
    /// Such as `data/0`.
    pub id: String,
    pub has_unit: bool,
    /// Juju's status, such as `detached`. It can stay `attached` after the unit is removed.
    pub status: String,
}

impl StorageStatus {
    /// Juju 4 marks no storage as `persistent`, so all storage counts unless it is
    /// known to be ephemeral.
    fn lasting(&self) -> Vec<LastingStorage> {
        let is_ephemeral = |instance: &&Instance| {
            let mut backings = self.filesystems.iter().chain(&self.volumes);
            backings.any(|backing| {
                backing.storage.storage_tag == instance.storage_tag
                    && EPHEMERAL_POOLS.contains(&&*backing.info.pool)
            })
        };
        let describe = |Instance { storage_tag: tag, attachments, status }: &Instance| {
            let id = tag.strip_prefix("storage-").unwrap_or(tag).rsplit_once('-');
            let id = id.map_or(tag.clone(), |(store, number)| format!("{store}/{number}"));
            LastingStorage { id, has_unit: !attachments.is_empty(), status: status.status.clone() }
        };
        let mut all: Vec<_> =
            self.storage.iter().filter(|instance| !is_ephemeral(instance)).map(describe).collect();
        all.sort_by(|a, b| a.id.cmp(&b.id));
        all
    }
}

impl Controller {
    /// Whether Juju refuses to destroy a model's storage unless told to, and can release it. Juju 4
    /// always deletes attached storage, and waits indefinitely for detached storage.
    pub async fn guards_storage(&self) -> Result<bool, Error> {
        Ok(self.link.session().await?.major() < 4)
    }
}

impl Model {
    /// The storage that could outlive its unit. Juju 2.9 lists none.
    pub async fn lasting_storage(&self) -> Result<Vec<LastingStorage>, Error> {
        let params = json!({"patterns": [], "include-storage": true});
        Ok(self.link.read::<StorageStatus>(FULL_STATUS, &params).await?.lasting())
    }

    /// Deletes detached storage, with its data. The call is idempotent.
    pub async fn delete_storage(&self, id: &str) -> Result<(), Error> {
        let tag = format!("storage-{}", id.replace('/', "-"));
        let params = json!({"storage": [{"tag": tag, "destroy-storage": true}]});
        match self.link.call::<Bulk<Empty>>(REMOVE, &params).await?.only(REMOVE) {
            Err(error) if !error.is(Refusal::is_not_found) => Err(error),
            _ => Ok(()),
        }
    }

    /// Makes a Kubernetes storage class the model's default, as the `workload-storage` setting did
    /// before Juju 4. The call is idempotent.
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
