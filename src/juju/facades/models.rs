//! Making, finding and destroying models.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::juju::status::{Detail, is_alive};
use crate::juju::wire::{Bulk, Empty, Facade, Method, Wrapped, entities, or_default};
use crate::juju::{Controller, Credential, Error, Refusal};

pub(super) const MODEL_MANAGER: Facade = Facade { name: "ModelManager", versions: &[9, 10, 11] };
/// From this version on, a bare `qualifier` replaces `owner-tag`.
const QUALIFIED: u32 = 11;

const LIST: Method = MODEL_MANAGER.method("ListModels");
const INFO: Method = MODEL_MANAGER.method("ModelInfo");
const CREATE: Method = MODEL_MANAGER.method("CreateModel");
const DESTROY: Method = MODEL_MANAGER.method("DestroyModels");
const SUMMARIES: Method = MODEL_MANAGER.method("ListModelSummaries");
const STATUS: Method = MODEL_MANAGER.method("ModelStatus");

/// [`Controller::models`] gives only the name, the owner, the UUID and the kind.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ModelSummary {
    pub name: String,
    pub uuid: String,
    pub cloud_region: String,
    pub is_controller: bool,
    #[serde(deserialize_with = "or_default")]
    pub status: Detail,
    owner_tag: String,
    qualifier: String,
    cloud_tag: String,
    cloud_credential_tag: String,
    life: String,
    #[serde(rename = "type")]
    kind: String,
}

impl ModelSummary {
    pub fn owner(&self) -> &str {
        self.owner_tag.strip_prefix("user-").unwrap_or(&self.qualifier)
    }

    pub fn full_name(&self) -> String {
        format!("{}/{}", self.owner(), self.name)
    }

    pub fn cloud(&self) -> &str {
        self.cloud_tag.strip_prefix("cloud-").unwrap_or(&self.cloud_tag)
    }

    /// Empty if the model has no credential.
    pub fn credential_name(&self) -> String {
        Credential::name_in(&self.cloud_credential_tag)
    }

    pub fn is_kubernetes(&self) -> bool {
        self.kind == "caas"
    }

    pub fn is_alive(&self) -> bool {
        is_alive(&self.life)
    }
}

/// A volume or a filesystem.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StorageItem {
    #[serde(skip)]
    pub kind: &'static str,
    pub id: String,
    pub status: String,
    pub message: String,
}

pub struct NewModel<'a> {
    pub owner: &'a str,
    pub name: &'a str,
    /// Without one, the controller uses its own cloud.
    pub cloud: Option<&'a str>,
    pub region: Option<&'a str>,
    /// A credential's tag. Without one, the controller may use its own.
    pub credential: Option<&'a str>,
    pub config: BTreeMap<&'a str, Value>,
}

#[derive(Clone, Copy, Debug, serde::Serialize, Deserialize)]
pub struct Removal {
    pub force: bool,
    /// Unset, the controller refuses to remove anything that has persistent storage.
    pub destroy_storage: Option<bool>,
}

impl Controller {
    /// The models that the user can reach.
    pub async fn models(&self) -> Result<Vec<ModelSummary>, Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Reply {
            #[serde(rename = "user-models", deserialize_with = "or_default")]
            models: Vec<Listed>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Listed {
            model: ModelSummary,
        }
        let reply: Reply = self.link.read(LIST, &json!({"tag": self.access.user_tag()})).await?;
        Ok(reply.models.into_iter().map(|listed| listed.model).collect())
    }

    /// Like [`Self::models`], for callers who come in crowds and can spare a moment.
    pub async fn models_for_waiter(&self) -> Result<Arc<[ModelSummary]>, Error> {
        self.listing_for_waiters.join(async { self.models().await.map(Arc::from) }).await
    }

    /// Like [`Self::models`], for callers who come in crowds and cannot.
    pub async fn models_for_reader(&self) -> Result<Arc<[ModelSummary]>, Error> {
        self.listing_for_readers.join(async { self.models().await.map(Arc::from) }).await
    }

    /// Like [`Self::models`], with each one's cloud and state.
    pub async fn model_summaries(&self) -> Result<Vec<ModelSummary>, Error> {
        let params = json!({"user-tag": self.access.user_tag()});
        let reply: Bulk<Wrapped<ModelSummary>> = self.link.read(SUMMARIES, &params).await?;
        let listed = reply.all().filter(|item| !item.as_ref().is_err_and(Refusal::is_not_found));
        listed.map(|item| Ok(item.map_err(|refusal| refusal.of(SUMMARIES.name))?.result)).collect()
    }

    /// Describes a model, even a dying one.
    pub async fn describe_model(&self, uuid: &str) -> Result<ModelSummary, Error> {
        let reply: Bulk<Wrapped<ModelSummary>> =
            self.link.read(INFO, &entities([format!("model-{uuid}")])).await?;
        Ok(reply.only(INFO)?.result)
    }

    /// Like [`Self::describe_model`], but gives nothing once the model is gone or out of reach.
    pub async fn model_info(&self, uuid: &str) -> Result<Option<ModelSummary>, Error> {
        match self.describe_model(uuid).await {
            // Juju hides whether a model that the user cannot reach exists.
            Err(error) if error.is(Refusal::is_not_found) || error.is(Refusal::is_unauthorized) => {
                Ok(None)
            }
            info => info.map(Some),
        }
    }

    /// A model's volumes and filesystems, which can outlast all else in it.
    pub async fn model_storage(&self, uuid: &str) -> Result<Vec<StorageItem>, Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Reply {
            #[serde(deserialize_with = "or_default")]
            models: Vec<Contents>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Contents {
            error: Option<Refusal>,
            #[serde(deserialize_with = "or_default")]
            volumes: Vec<StorageItem>,
            #[serde(deserialize_with = "or_default")]
            filesystems: Vec<StorageItem>,
        }
        let mut reply: Reply = self.link.read(STATUS, &entities([format!("model-{uuid}")])).await?;
        let Contents { error, volumes, filesystems } = reply.models.pop().unwrap_or_default();
        if let Some(refusal) = error {
            return Err(refusal.of(STATUS.name));
        }
        let label = |kind, items: Vec<StorageItem>| {
            items.into_iter().map(move |item| StorageItem { kind, ..item })
        };
        Ok(label("volume", volumes).chain(label("filesystem", filesystems)).collect())
    }

    pub async fn create_model(&self, model: &NewModel<'_>) -> Result<ModelSummary, Error> {
        let session = self.link.session().await?;
        let mut params = json!({"name": model.name, "config": self.with_defaults(&model.config)});
        if session.version(MODEL_MANAGER)? >= QUALIFIED {
            params["qualifier"] = model.owner.into();
        } else {
            params["owner-tag"] = format!("user-{}", model.owner).into();
        }
        if let Some(cloud) = model.cloud {
            params["cloud-tag"] = format!("cloud-{cloud}").into();
        }
        if let Some(region) = model.region {
            params["region"] = region.into();
        }
        if let Some(credential) = model.credential {
            params["credential"] = credential.into();
        }
        session.call(CREATE, &params).await.map_err(|error| self.without_defaults(error))
    }

    /// Only starts the removal. [`Controller::model_info`] tells when it has ended.
    pub async fn destroy_model(&self, uuid: &str, removal: Removal) -> Result<(), Error> {
        let mut model = json!({"model-tag": format!("model-{uuid}")});
        if removal.force {
            model["force"] = true.into();
        }
        if let Some(destroy) = removal.destroy_storage {
            model["destroy-storage"] = destroy.into();
        }
        let reply: Bulk<Empty> = self.link.call(DESTROY, &json!({"models": [model]})).await?;
        reply.only(DESTROY).map(drop)
    }
}
