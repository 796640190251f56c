//! Making, finding and destroying models, and reading their configuration.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::juju::status::Detail;
use crate::juju::wire::{Bulk, Empty, Facade, Method, Wrapped, entities, or_default};
use crate::juju::{Controller, Error, Model, Refusal};

pub(super) const MODEL_MANAGER: Facade = Facade { name: "ModelManager", versions: &[9, 10, 11] };
/// From this version on, a bare `qualifier` replaces `owner-tag`.
const QUALIFIED: u32 = 11;
const MODEL_CONFIG: Facade = Facade { name: "ModelConfig", versions: &[3, 4] };

const LIST: Method = MODEL_MANAGER.method("ListModels");
const INFO: Method = MODEL_MANAGER.method("ModelInfo");
const CREATE: Method = MODEL_MANAGER.method("CreateModel");
const DESTROY: Method = MODEL_MANAGER.method("DestroyModels");
const GET_CONFIG: Method = MODEL_CONFIG.method("ModelGet");

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ModelSummary {
    pub name: String,
    pub uuid: String,
    /// Only from [`Controller::model_info`].
    #[serde(deserialize_with = "or_default")]
    pub status: Detail,
    owner_tag: String,
    qualifier: String,
}

impl ModelSummary {
    pub fn owner(&self) -> &str {
        self.owner_tag.strip_prefix("user-").unwrap_or(&self.qualifier)
    }

    pub fn full_name(&self) -> String {
        format!("{}/{}", self.owner(), self.name)
    }
}

pub struct NewModel<'a> {
    pub owner: &'a str,
    pub name: &'a str,
    /// Without one, the controller uses its own cloud.
    pub cloud: Option<&'a str>,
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

    /// Describes a model, even a dying one, or nothing once it is gone.
    pub async fn model_info(&self, uuid: &str) -> Result<Option<ModelSummary>, Error> {
        let reply: Bulk<Wrapped<ModelSummary>> =
            self.link.read(INFO, &entities([format!("model-{uuid}")])).await?;
        match reply.only(INFO) {
            // Juju hides whether a model that the user cannot reach exists.
            Err(error) if error.is(Refusal::is_not_found) || error.is(Refusal::is_unauthorized) => {
                Ok(None)
            }
            info => info.map(|info| Some(info.result)),
        }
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

impl Model {
    /// One text setting of the model, or nothing if it is unset or empty.
    pub async fn setting(&self, key: &str) -> Result<Option<String>, Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Reply {
            config: Value,
        }
        let reply: Reply = self.link.read(GET_CONFIG, &json!({})).await?;
        Ok(reply.config[key]["value"].as_str().filter(|text| !text.is_empty()).map(str::to_owned))
    }
}
