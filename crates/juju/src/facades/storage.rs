//! A model's storage, where Juju 4 does less by itself than earlier series.

use std::collections::HashMap;

use formats::directives::StorageRequest;
use formats::names::unit_order;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::units;
use super::watching::FULL_STATUS;
use crate::status::is_alive;
use crate::wire::{Bulk, Empty, Facade, Method, Wrapped, or_default};
use crate::{Controller, Error, Model, Refusal};

pub(super) const STORAGE: Facade = Facade { name: "Storage", versions: &[6, 7] };
const LIST: Method = STORAGE.method("ListStorageDetails");
const LIST_FILESYSTEMS: Method = STORAGE.method("ListFilesystems");
const LIST_VOLUMES: Method = STORAGE.method("ListVolumes");
const ADD: Method = STORAGE.method("AddToUnit");
const ATTACH: Method = STORAGE.method("Attach");
const DETACH: Method = STORAGE.method("DetachStorage");
const REMOVE: Method = STORAGE.method("Remove");

const BLOCK: u32 = 1;
/// Juju's own pools of storage that is part of a machine or a pod, and goes with it.
const EPHEMERAL_POOLS: [&str; 3] = ["rootfs", "tmpfs", "loop"];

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
    attachments: HashMap<String, Attachment>,
    status: InstanceStatus,
    kind: u32,
    life: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Attachment {
    location: String,
}

/// The status of the instance's filesystem or volume.
#[derive(Default, Deserialize)]
#[serde(default)]
struct InstanceStatus {
    status: String,
    info: String,
}

/// A filesystem or a volume.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Backing {
    #[serde(deserialize_with = "or_default")]
    storage: Instance,
    info: BackingInfo,
    #[serde(rename = "machine-attachments", deserialize_with = "or_default")]
    machines: HashMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BackingInfo {
    pool: String,
    size: u64,
}

pub struct Storage {
    /// Such as `data/0`.
    pub id: String,
    pub is_block: bool,
    pub unit: Option<String>,
    pub location: String,
    pub pool: String,
    pub size_mib: u64,
    pub status: String,
    pub message: String,
    pub is_alive: bool,
    /// Whether a machine still has it, which lasts a while after its unit has let it go.
    pub is_on_machine: bool,
}

/// Storage that could outlive its unit.
pub struct LastingStorage {
    /// Such as `data/0`.
    pub id: String,
    pub has_unit: bool,
    /// Juju's status, such as `detached`. It can stay `attached` after the unit is removed.
    pub status: String,
}

impl Storage {
    pub fn is_ephemeral(&self) -> bool {
        EPHEMERAL_POOLS.contains(&&*self.pool)
    }
}

impl StorageStatus {
    fn all(&self) -> Vec<Storage> {
        let describe = |instance: &Instance| {
            let mut backings = self.filesystems.iter().chain(&self.volumes);
            let backing = backings.find(|it| it.storage.storage_tag == instance.storage_tag);
            let attachment = instance.attachments.iter().next();
            Storage {
                id: untag(&instance.storage_tag),
                is_block: instance.kind == BLOCK,
                unit: attachment.map(|(unit, _)| untag(unit)),
                location: attachment.map(|(_, it)| it.location.clone()).unwrap_or_default(),
                pool: backing.map(|it| it.info.pool.clone()).unwrap_or_default(),
                size_mib: backing.map_or(0, |it| it.info.size),
                status: instance.status.status.clone(),
                message: instance.status.info.clone(),
                is_alive: is_alive(&instance.life),
                is_on_machine: backing.is_some_and(|it| !it.machines.is_empty()),
            }
        };
        let mut all: Vec<_> = self.storage.iter().map(describe).collect();
        all.sort_by(|a, b| unit_order(&a.id).cmp(&unit_order(&b.id)));
        all
    }

    /// Juju 4 marks no storage as `persistent`, so all storage counts unless it is
    /// known to be ephemeral.
    fn lasting(&self) -> Vec<LastingStorage> {
        let lasting = self.all().into_iter().filter(|it| !it.is_ephemeral());
        lasting
            .map(|it| LastingStorage { id: it.id, has_unit: it.unit.is_some(), status: it.status })
            .collect()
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
        Ok(self.storage_status().await?.lasting())
    }

    pub async fn storage(&self) -> Result<Vec<Storage>, Error> {
        if self.link.session().await?.major() >= 3 {
            return Ok(self.storage_status().await?.all());
        }
        let (storage, filesystems, volumes) = tokio::try_join!(
            self.listed(LIST),
            self.listed(LIST_FILESYSTEMS),
            self.listed(LIST_VOLUMES)
        )?;
        Ok(StorageStatus { storage, filesystems, volumes }.all())
    }

    async fn storage_status(&self) -> Result<StorageStatus, Error> {
        self.link.read(FULL_STATUS, &json!({"patterns": [], "include-storage": true})).await
    }

    async fn listed<T: DeserializeOwned + Send + 'static>(
        &self,
        method: Method,
    ) -> Result<Vec<T>, Error> {
        let reply: Bulk<Wrapped<Vec<T>>> =
            self.link.read(method, &json!({"filters": [{}]})).await?;
        Ok(reply.only(method)?.result)
    }

    pub async fn add_storage(
        &self,
        unit: &str,
        store: &str,
        request: &StorageRequest,
    ) -> Result<(), Error> {
        let mut storage = json!({"count": request.count});
        if !request.pool.is_empty() {
            storage["pool"] = request.pool.as_str().into();
        }
        if request.size_mib > 0 {
            storage["size"] = request.size_mib.into();
        }
        let argument = json!({"unit": units::tag_of(unit), "name": store, "storage": storage});
        let reply: Bulk<Empty> = self.link.call(ADD, &json!({"storages": [argument]})).await?;
        reply.only(ADD).map(drop)
    }

    pub async fn attach_storage(&self, id: &str, unit: &str) -> Result<(), Error> {
        let params = json!({"ids": [{"storage-tag": tag_of(id), "unit-tag": units::tag_of(unit)}]});
        self.link.call::<Bulk<Empty>>(ATTACH, &params).await?.only(ATTACH).map(drop)
    }

    pub async fn detach_storage(&self, id: &str, unit: &str, force: bool) -> Result<(), Error> {
        let ids = json!({"ids": [{"storage-tag": tag_of(id), "unit-tag": units::tag_of(unit)}]});
        let reply: Bulk<Empty> =
            self.link.call(DETACH, &json!({"ids": ids, "force": force})).await?;
        reply.only(DETACH).map(drop)
    }

    /// Deletes detached storage, with its data. The call is idempotent.
    pub async fn delete_storage(&self, id: &str) -> Result<(), Error> {
        self.remove_storage(id, true).await
    }

    /// Unless `destroy` is set, the volume stays in the cloud. The call is idempotent.
    pub async fn remove_storage(&self, id: &str, destroy: bool) -> Result<(), Error> {
        let params = json!({"storage": [{"tag": tag_of(id), "destroy-storage": destroy}]});
        match self.link.call::<Bulk<Empty>>(REMOVE, &params).await?.only(REMOVE) {
            Err(error) if !error.is(Refusal::is_not_found) => Err(error),
            _ => Ok(()),
        }
    }
}

pub(super) fn tag_of(id: &str) -> String {
    format!("storage-{}", id.replace('/', "-"))
}

/// Reads the tag of a unit or of storage.
pub(super) fn untag(tag: &str) -> String {
    let name = tag.split_once('-').map_or(tag, |(_, name)| name);
    name.rsplit_once('-').map_or(name.to_owned(), |(stem, number)| format!("{stem}/{number}"))
}
