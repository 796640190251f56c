//! Finding a model, and an application in it, by name.

use std::sync::Arc;

use formats::listing;
use formats::names::ModelName;
use juju::Model;
use juju::status::Status;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::controllers::Controllers;
use crate::engine::{Claim, part_of};
use crate::failure::{Failure, Reason};

/// A model as a request names it.
pub struct NamedModel {
    pub controller: String,
    pub name: ModelName,
}

/// A model that was found. A plan keeps its UUID, and so never changes a later model of the same
/// name.
#[derive(Clone, Serialize, Deserialize)]
pub struct FoundModel {
    pub controller: String,
    /// Written `owner/name`.
    pub name: String,
    pub uuid: String,
}

impl NamedModel {
    /// A claim on something in the model. Its lock comes later, from [`FoundModel::lock_on`].
    pub fn claim(&self, what: &str) -> Claim {
        Claim::on(format!("{what} in {}", self.name))
    }

    pub async fn find(&self, controllers: &Controllers) -> Result<FoundModel, Failure> {
        let controller = controllers.get(&self.controller)?;
        let found = controllers.find_model(&controller, &self.name).await?;
        let controller = controller.name().to_owned();
        Ok(FoundModel { controller, name: found.full_name(), uuid: found.uuid })
    }

    pub async fn open(&self, controllers: &Controllers) -> Result<Arc<Model>, Failure> {
        self.find(controllers).await?.open(controllers)
    }
}

impl FoundModel {
    pub fn open(&self, controllers: &Controllers) -> Result<Arc<Model>, Failure> {
        Ok(controllers.get(&self.controller)?.model(&self.uuid))
    }

    pub fn lock(&self) -> String {
        model_lock(&self.controller, &self.name)
    }

    pub fn lock_on(&self, part: &str) -> String {
        part_of(&self.lock(), part)
    }
}

/// The lock on a model, written `owner/name`, and so on all that is in it.
pub fn model_lock(controller: &str, model: &str) -> String {
    format!("model {model} on controller {controller}")
}

/// The keys of `config` for which the model has another value.
pub async fn differing_settings<'a>(
    model: &Model,
    config: &'a Map<String, Value>,
) -> Result<Vec<&'a str>, juju::Error> {
    if config.is_empty() {
        return Ok(Vec::new());
    }
    let settings = model.settings().await?;
    let differing = config.iter().filter(|(key, value)| match settings.get(*key) {
        Some(setting) => !setting.shows(value),
        // Juju 4 keeps authorised keys apart from the settings.
        None => *key != "authorized-keys",
    });
    Ok(differing.map(|(key, _)| key.as_str()).collect())
}

pub fn require_application(status: &Status, application: &str) -> Result<(), Failure> {
    if status.applications.contains_key(application) {
        return Ok(());
    }
    let known = listing(status.applications.keys());
    let message =
        format!("model {} has no application {application:?} (it has: {known})", status.model.name);
    Err(Reason::ApplicationNotFound.because(message).in_field("application"))
}
