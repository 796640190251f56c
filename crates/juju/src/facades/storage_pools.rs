//! A model's storage pools.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::storage::STORAGE;
use crate::wire::{Bulk, Empty, Method, or_default};
use crate::{Error, Model, Refusal};

const LIST: Method = STORAGE.method("ListPools");
const CREATE: Method = STORAGE.method("CreatePool");
const REMOVE: Method = STORAGE.method("RemovePool");

const CLASS_POOL: &str = "workload-storage";

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoragePool {
    pub name: String,
    pub provider: String,
    #[serde(deserialize_with = "or_default")]
    pub attrs: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Pools {
    #[serde(deserialize_with = "or_default")]
    storage_pools: Vec<StoragePool>,
}

impl Model {
    pub async fn storage_pools(&self) -> Result<Vec<StoragePool>, Error> {
        let reply: Bulk<Pools> = self.link.read(LIST, &json!({"filters": [{}]})).await?;
        Ok(reply.only(LIST)?.storage_pools)
    }

    pub async fn create_storage_pool(&self, pool: &StoragePool) -> Result<(), Error> {
        let reply: Bulk<Empty> = self.link.call(CREATE, &json!({"pools": [pool]})).await?;
        reply.only(CREATE).map(drop)
    }

    pub async fn remove_storage_pool(&self, name: &str) -> Result<(), Error> {
        let params = json!({"pools": [{"name": name}]});
        let session = self.link.session().await?;
        match session.call::<Bulk<Empty>>(REMOVE, &params).await {
            // Juju 4.0 says to try again later, and means in a later release.
            Err(error) if error.is(|it| it.message.starts_with("not yet available in")) => {
                Err(session.lacks("removal of storage pools"))
            }
            reply => reply?.only(REMOVE).map(drop),
        }
    }

    /// Makes a Kubernetes storage class the model's default, as the `workload-storage` setting did
    /// before Juju 4. The call is idempotent.
    pub(super) async fn default_to_storage_class(&self, class: &str) -> Result<(), Error> {
        let attrs = Map::from_iter([("storage-class".to_owned(), class.into())]);
        let pool =
            StoragePool { name: CLASS_POOL.to_owned(), provider: "kubernetes".to_owned(), attrs };
        match self.create_storage_pool(&pool).await {
            Err(error) if !error.is(Refusal::is_already_exists) => return Err(error),
            _ => {}
        }
        let default = ("storage-default-filesystem-source".to_owned(), CLASS_POOL.into());
        self.set_settings(&Map::from_iter([default])).await
    }
}
