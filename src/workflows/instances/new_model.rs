//! The model that an install makes: where it goes, and how it is configured.

use formats::names::ModelName;
use juju::{Controller, NewModel, Refusal};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::apply;
use crate::deployment::Live;
use crate::engine::Operation;
use crate::failure::{Failure, Reason};
use crate::inventory::instances::record::{Instance, MARK_SETTING, OwnedModel};
use crate::inventory::models::differing_settings;
use crate::inventory::placement;
use crate::inventory::placement::{Placement, PlacementRequest};
use crate::inventory::workloads::Workload;
use crate::readiness::confirmation::confirm;
use crate::redaction::Redactor;
use crate::workflows::Context;

pub const CREATE_MODEL: &str = "create model";

pub struct NewModelRequest {
    pub name: ModelName,
    pub cloud: Option<String>,
    pub cluster: Option<String>,
    pub region: Option<String>,
    pub credential: Option<String>,
    pub config: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
pub struct PlannedModel {
    pub placement: Placement,
    region: Option<String>,
    #[serde(default)]
    config: Map<String, Value>,
}

impl NewModelRequest {
    pub(super) fn owned(&self, controller: &Controller) -> OwnedModel {
        let ModelName { owner, name } = self.name.clone();
        OwnedModel { owner: owner.unwrap_or_else(|| controller.user().to_owned()), name }
    }

    pub(super) async fn plan(
        self,
        context: &Context,
        controller: &Controller,
        wanted: &Workload,
    ) -> Result<PlannedModel, Failure> {
        let model = self.owned(controller);
        let Self { name: _, cloud, cluster, region, credential, config } = self;
        if model.find(controller).await?.is_some() {
            return Err(model_exists(&model));
        }
        if let Some(cluster) = &cluster {
            context.clusters.require_on(controller, cluster).await?;
        }
        let cloud = cluster.or(cloud);
        let place = PlacementRequest {
            cloud: cloud.as_deref(),
            credential: credential.as_deref(),
            needs_kubernetes: wanted.needs_kubernetes,
        };
        let placement =
            placement::choose(&context.clusters, controller, &model.owner, place).await?;
        Ok(PlannedModel { placement, region, config })
    }
}

impl PlannedModel {
    /// The model as it will be once it is made.
    pub(super) async fn empty(
        &self,
        controller: &Controller,
        wanted: &Workload,
    ) -> Result<Live, Failure> {
        let kubernetes = match &self.placement.cloud {
            Some(name) if !wanted.needs_kubernetes => {
                controller.cloud(name).await?.is_some_and(|cloud| cloud.is_kubernetes())
            }
            _ => wanted.needs_kubernetes,
        };
        Ok(Live { kubernetes, user: controller.user().to_owned(), ..Live::default() })
    }

    /// Makes the model once, and returns its UUID.
    pub(super) async fn create(
        &self,
        operation: &Operation,
        controller: &Controller,
        instance: &Instance,
    ) -> Result<String, Failure> {
        let Self { placement, region, config } = self;
        let given = config.iter().map(|(key, value)| (key.as_str(), value.clone()));
        let new = NewModel {
            owner: &instance.model.owner,
            name: &instance.model.name,
            cloud: placement.cloud.as_deref(),
            region: region.as_deref(),
            credential: placement.credential_tag.as_deref(),
            config: placement
                .config()
                .chain(given)
                .chain([(MARK_SETTING, instance.mark().into())])
                .collect(),
        };
        let create = || async { Ok(controller.create_model(&new).await?.uuid) };
        let look = || instance.locate_model(controller);
        let scrub = |error| Redactor::among(config.values()).scrub_error(error);
        let uuid = match operation.reconcile(CREATE_MODEL, look, create).await {
            Err(error) if error.is(Refusal::is_already_exists) => {
                return Err(model_exists(&instance.model));
            }
            created => created.map_err(scrub)?,
        };
        operation.retry_write(|| controller.complete_model(&uuid, &new)).await.map_err(scrub)?;
        if !apply::has_begun(operation) {
            let model = controller.model(&uuid);
            let missing = || async {
                let keys = differing_settings(&model, config).await?;
                Ok(keys.into_iter().map(|key| format!("the model's setting {key}")).collect())
            };
            confirm(operation, missing).await?;
        }
        Ok(uuid)
    }
}

fn model_exists(model: &OwnedModel) -> Failure {
    let message = format!(
        "model {model} exists already, and an instance needs a new one; choose another name or model"
    );
    Reason::ModelExists.because(message).in_field("model")
}
