//! Models: making, reading, configuring and destroying them.
//!
//! Instances use `placement` and `teardown` for their own models.

mod config;
mod create;
mod destroy;
pub(super) mod placement;
mod reading;
pub(super) mod teardown;

use std::sync::Arc;

use formats::names::ModelName;
pub use juju::{LogFilter, TaskFilter};
use juju::{Model, ModelSummary};
use serde::{Deserialize, Serialize};

pub use self::config::{SetModelConfig, SetModelConfigRequest};
pub use self::create::{CreateModel, CreateModelRequest};
pub use self::destroy::{DestroyModel, DestroyModelRequest};
use super::clusters::Clusters;
use super::controllers::{Controllers, model_lock};
use super::instances::Instances;
use crate::failure::Failure;
use crate::operations::{AnyWorkflow, Claim, part_of};
use crate::proto;

pub struct Models {
    controllers: Arc<Controllers>,
    pub create: Arc<CreateModel>,
    pub set_config: Arc<SetModelConfig>,
    pub destroy: Arc<DestroyModel>,
}

impl Models {
    pub(super) fn new(
        controllers: &Arc<Controllers>,
        clusters: &Arc<Clusters>,
        instances: &Instances,
    ) -> Self {
        let controllers = || controllers.clone();
        Self {
            create: Arc::new(CreateModel {
                controllers: controllers(),
                clusters: clusters.clone(),
            }),
            set_config: Arc::new(SetModelConfig { controllers: controllers() }),
            destroy: Arc::new(DestroyModel {
                controllers: controllers(),
                instances: instances.clone(),
            }),
            controllers: controllers(),
        }
    }

    pub(super) fn resumable(&self) -> [Arc<dyn AnyWorkflow>; 3] {
        [self.create.clone(), self.set_config.clone(), self.destroy.clone()]
    }
}

/// A model as a request names it.
pub struct NamedModel {
    pub controller: String,
    pub name: ModelName,
}

/// A model that was found. A plan keeps this, and so never goes on to touch a later namesake.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FoundModel {
    pub controller: String,
    /// Written `owner/name`.
    pub name: String,
    pub uuid: String,
}

impl NamedModel {
    /// A claim on something in the model. Its lock comes later, from [`FoundModel::lock_on`].
    pub(super) fn claim(&self, what: &str, takes_over: bool) -> Claim {
        Claim { target: format!("{what} in {}", self.name), locks: Vec::new(), takes_over }
    }

    pub(super) async fn find(&self, controllers: &Controllers) -> Result<FoundModel, Failure> {
        let controller = controllers.get(&self.controller)?;
        let found = controllers.find_model(&controller, &self.name).await?;
        let controller = controller.name().to_owned();
        Ok(FoundModel { controller, name: found.full_name(), uuid: found.uuid })
    }

    pub(super) async fn open(&self, controllers: &Controllers) -> Result<Arc<Model>, Failure> {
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

fn view(model: &ModelSummary) -> proto::Model {
    proto::Model {
        name: model.name.clone(),
        owner: model.owner().to_owned(),
        uuid: model.uuid.clone(),
        cloud: model.cloud().to_owned(),
        region: model.cloud_region.clone(),
        credential: model.credential_name(),
        kubernetes: model.is_kubernetes(),
        raw_state: model.status.status.clone(),
        message: model.status.info.clone(),
        dying: !model.is_alive(),
    }
}
