//! Making, finding and destroying models.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::status::{Detail, is_alive};
use crate::wire::{Bulk, Empty, Facade, Method, Wrapped, entities, or_default};
use crate::{Controller, Credential, Error, Refusal};

const MODEL_MANAGER: Facade = Facade { name: "ModelManager", versions: &[9, 10, 11] };
/// From this version on, a bare `qualifier` replaces `owner-tag`.
const QUALIFIED: u32 = 11;
/// Settings that only series before Juju 4 have.
const KEYS: &str = "authorized-keys";
const STORAGE_CLASS: &str = "workload-storage";

const TRIES_TO_DESCRIBE: usize = 8;
const PAUSE_TO_DESCRIBE: Duration = Duration::from_millis(250);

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

    /// The name of the model's credential, which is empty if the model has none.
    pub fn credential_name(&self) -> String {
        Credential::name_in(&self.cloud_credential_tag)
    }

    pub(super) fn has_credential_of(&self, user: &str) -> bool {
        self.cloud_credential_tag == Credential::tag(self.cloud(), user, &self.credential_name())
    }

    pub fn is_kubernetes(&self) -> bool {
        self.kind == "caas"
    }

    pub fn is_alive(&self) -> bool {
        is_alive(&self.life)
    }

    /// What Juju says is blocking the model's destruction. Juju reports a failed attempt each time
    /// that it finds the model not yet empty, and those reports are ignored.
    pub fn obstacle(&self) -> Option<&str> {
        let Detail { status, info, .. } = &self.status;
        let is_routine =
            status != "error" && (!info.contains("failed") || info.contains("not empty"));
        (!is_routine).then_some(info)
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
    /// With no cloud given, the controller uses its own.
    pub cloud: Option<&'a str>,
    pub region: Option<&'a str>,
    /// A credential's tag. Without one, the controller may use its own.
    pub credential: Option<&'a str>,
    pub config: BTreeMap<&'a str, Value>,
}

#[derive(Clone, Copy, Debug, serde::Serialize, Deserialize)]
pub struct Removal {
    pub force: bool,
    /// If this is unset, a controller before Juju 4 refuses to destroy a model that has persistent
    /// storage. Juju 4 deletes the storage whatever this says.
    pub destroy_storage: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Listing {
    #[serde(rename = "user-models", deserialize_with = "or_default")]
    models: Vec<Listed>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listed {
    model: ModelSummary,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ModelStatuses {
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

impl Controller {
    /// The models that the user can access, without dead models whose names have been reused.
    pub async fn models(&self) -> Result<Vec<ModelSummary>, Error> {
        let listed = self.listing().await?;
        let mut namesakes = HashMap::<_, usize>::new();
        for model in &listed {
            *namesakes.entry(model.full_name()).or_default() += 1;
        }
        let mut models = Vec::new();
        for model in listed {
            // The listing does not give a model's life.
            let is_replaced = namesakes.get(&model.full_name()) > Some(&1)
                && self.model_info(&model.uuid).await?.is_none_or(|info| info.life == "dead");
            models.extend((!is_replaced).then_some(model));
        }
        Ok(models)
    }

    /// Whether the model is still listed, which is the only reliable test of whether it is gone.
    /// Other calls refuse a model before it is gone, or transiently.
    pub async fn lists_model(&self, uuid: &str) -> Result<bool, Error> {
        Ok(self.listing().await?.iter().any(|model| model.uuid == uuid))
    }

    async fn listing(&self) -> Result<Vec<ModelSummary>, Error> {
        let reply: Listing = self.link.read(LIST, &json!({"tag": self.access.user_tag()})).await?;
        let models = Vec::from_iter(reply.models.into_iter().map(|listed| listed.model));
        self.last_listing.lock().clone_from(&models);
        Ok(models)
    }

    /// The UUID that a model had when it was last listed. It is a guess, which makes no call.
    pub fn last_uuid_of(&self, owner: &str, name: &str) -> Option<String> {
        let models = self.last_listing.lock();
        models.iter().find(|it| it.owner() == owner && it.name == name).map(|it| it.uuid.clone())
    }

    /// Like [`Self::models`], but concurrent callers share one call, which may be delayed by up to
    /// a second so that more of them can join it.
    pub async fn models_for_waiter(&self) -> Result<Arc<[ModelSummary]>, Error> {
        self.listing_for_waiters.join(async { self.models().await.map(Arc::from) }).await
    }

    /// Like [`Self::models`], but concurrent callers share one call, with no added delay.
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

    /// Like [`Self::describe_model`], but returns `None` for a model that is inaccessible or almost
    /// destroyed. That does not mean that it is gone: see [`Self::lists_model`].
    pub async fn model_info(&self, uuid: &str) -> Result<Option<ModelSummary>, Error> {
        match self.describe_model(uuid).await {
            // Juju hides whether a model that the user cannot reach exists.
            Err(error) if error.is(Refusal::is_not_found) || error.is(Refusal::is_out_of_reach) => {
                Ok(None)
            }
            info => info.map(Some),
        }
    }

    /// Describes a model that was just listed, or returns `None` if it has since been removed. This
    /// retries briefly, as Juju cannot describe a model that is just created or almost destroyed.
    pub async fn listed_model_info(
        &self,
        listed: ModelSummary,
    ) -> Result<Option<ModelSummary>, Error> {
        for _ in 0..TRIES_TO_DESCRIBE {
            match self.model_info(&listed.uuid).await? {
                None if self.lists_model(&listed.uuid).await? => sleep(PAUSE_TO_DESCRIBE).await,
                info => return Ok(info),
            }
        }
        Ok(Some(ModelSummary { life: "dead".to_owned(), ..listed }))
    }

    /// A model's volumes and filesystems, which can outlast all else in it.
    pub async fn model_storage(&self, uuid: &str) -> Result<Vec<StorageItem>, Error> {
        let mut reply: ModelStatuses =
            self.link.read(STATUS, &entities([format!("model-{uuid}")])).await?;
        let Contents { error, volumes, filesystems } = reply.models.pop().unwrap_or_default();
        if let Some(refusal) = error {
            return Err(refusal.of(STATUS.name));
        }
        let label = |kind, items: Vec<StorageItem>| {
            items.into_iter().map(move |item| StorageItem { kind, ..item })
        };
        Ok(label("volume", volumes).chain(label("filesystem", filesystems)).collect())
    }

    /// Creates the model. [`Self::complete_model`] must follow.
    pub async fn create_model(&self, model: &NewModel<'_>) -> Result<ModelSummary, Error> {
        let session = self.link.session().await?;
        let mut params = json!({"name": model.name, "config": self.with_defaults(&model.config)});
        if let Some(config) = params["config"].as_object_mut() {
            if session.major() >= 4 {
                config.remove(KEYS);
            } else if !self.ssh_keys.is_empty() {
                config.entry(KEYS).or_insert_with(|| self.ssh_keys.join("\n").into());
            }
        }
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
        session.call(CREATE, &params).await.map_err(|error| match self.without_defaults(error) {
            // Juju 4 says this to the loser of a race for the name.
            Error::Refused { method, refusal } if refusal.is_model_gone() => {
                Error::TransientFault { method, refusal }
            }
            other => other,
        })
    }

    /// Gives a new model its storage class and SSH keys, which Juju 4 no longer takes from the
    /// configuration. The call is idempotent.
    pub async fn complete_model(&self, uuid: &str, wanted: &NewModel<'_>) -> Result<(), Error> {
        if self.link.session().await?.major() < 4 {
            return Ok(());
        }
        let (model, config) = (self.model(uuid), self.with_defaults(&wanted.config));
        if let Some(class) = config[STORAGE_CLASS].as_str().filter(|class| !class.is_empty()) {
            model.default_to_storage_class(class).await?;
        }
        let keys = config[KEYS].as_str().map_or_else(|| self.ssh_keys.join("\n"), str::to_owned);
        for key in keys.lines().filter(|line| !line.trim().is_empty()) {
            model.add_ssh_key(key).await?;
        }
        Ok(())
    }

    /// Only starts the removal. [`Controller::lists_model`] tells when it has ended.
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
