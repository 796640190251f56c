//! Instances: a bundle or charm in a model of its own.

mod install;
mod record;
mod uninstall;

use std::sync::Arc;

pub use self::install::{Install, InstallRequest};
use self::record::Instance;
pub use self::uninstall::{Uninstall, UninstallRequest};
use super::controllers::Controllers;
use super::models::FoundModel;
use super::{readiness, views};
use crate::failure::{Failure, Reason};
use crate::formats::listing;
pub use crate::juju::Removal;
use crate::store::{RecordKey, Store};
use crate::{juju, proto};

#[derive(Clone)]
pub struct Instances {
    store: Store,
    controllers: Arc<Controllers>,
}

impl Instances {
    pub(super) fn new(store: Store, controllers: Arc<Controllers>) -> Self {
        Self { store, controllers }
    }

    /// Lists the instances whose names come after `after`.
    pub async fn list(
        &self,
        controller: &str,
        after: &str,
        limit: u32,
    ) -> Result<Vec<proto::Instance>, Failure> {
        let collection = record::collection(self.controllers.get(controller)?.name());
        let payloads = self.store.records(&collection, after, limit).await?;
        payloads.iter().map(|payload| Ok(Instance::decode(payload)?.view())).collect()
    }

    /// The names of the instances that run on a cluster.
    pub(super) async fn on_cluster(
        &self,
        controller: &str,
        cluster: &str,
    ) -> Result<Vec<String>, Failure> {
        let all = self.list(controller, "", u32::MAX).await?.into_iter();
        Ok(all.filter(|instance| instance.cluster == cluster).map(|it| it.name).collect())
    }

    /// The keys of the records of a controller's instances.
    pub(super) async fn keys_on(&self, controller: &str) -> Result<Vec<RecordKey>, Failure> {
        let payloads = self.store.records(&record::collection(controller), "", u32::MAX).await?;
        payloads.iter().map(|payload| Ok(Instance::decode(payload)?.key())).collect()
    }

    /// The name of the instance that this model was made for, or is being made for.
    pub(super) async fn in_model(&self, model: &FoundModel) -> Result<Option<String>, Failure> {
        let mut all = self.list(&model.controller, "", u32::MAX).await?.into_iter();
        let found = all.find(|instance| match instance.model_uuid.as_str() {
            "" => instance.model == model.name,
            uuid => uuid == model.uuid,
        });
        Ok(found.map(|instance| instance.name))
    }

    pub async fn status(
        &self,
        controller: &str,
        name: &str,
    ) -> Result<proto::GetInstanceStatusResponse, Failure> {
        let controller = &self.controllers.get(controller)?;
        let instance = self.get(controller.name(), name).await?;
        let mut response = proto::GetInstanceStatusResponse {
            instance: Some(instance.view()),
            ..Default::default()
        };

        let read = async {
            let uuid = instance.locate_model(controller).await?.ok_or(juju::Error::ModelGone)?;
            controller.model(&uuid).status().await
        };
        let status = match read.await {
            Err(juju::Error::ModelGone) => {
                response.outstanding.push(format!("model {}: absent", instance.model));
                return Ok(response);
            }
            status => status?,
        };
        let assessment = readiness::assess(&instance.goal, &status);
        let applications =
            assessment.shortfalls.iter().map(|shortfall| shortfall.describe(str::to_owned));
        let units = assessment.units.iter().filter(|unit| !unit.ready);
        let units = units.map(|unit| format!("{}: {}", unit.name, unit.describe(str::to_owned)));
        response.outstanding =
            instance.hindrance().into_iter().chain(applications).chain(units).collect();
        response.ready = response.outstanding.is_empty();
        response.model = Some(views::model(&status));
        Ok(response)
    }

    async fn find(&self, controller: &str, name: &str) -> Result<Option<Instance>, Failure> {
        let payload = self.store.record(&record::key(controller, name)).await?;
        payload.map(|payload| Instance::decode(&payload)).transpose()
    }

    async fn get(&self, controller: &str, name: &str) -> Result<Instance, Failure> {
        if let Some(instance) = self.find(controller, name).await? {
            return Ok(instance);
        }
        let known = listing(
            self.list(controller, "", 100).await?.into_iter().map(|instance| instance.name),
        );
        let message = format!("controller {controller} has no instance {name:?} (it has: {known})");
        Err(Reason::InstanceNotFound.because(message).in_field("name"))
    }
}
