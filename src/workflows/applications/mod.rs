//! Single applications, in any model.
//!
//! Every operation here is a [`Change`], which `change` turns into a workflow that finds the model
//! and holds the application's lock.

mod change;
mod config;
mod deploy;
mod destroy;
mod exposure;
mod refresh;
mod resolve;
mod scaling;
mod site;

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use formats::names::ModelName;
use juju::Model;
pub use juju::{Exposure, Image, UnitRemoval};

use self::change::{Change, Changing};
pub use self::config::Configure;
pub use self::deploy::{Deploy, DeployRequest};
pub use self::destroy::Destroy;
pub use self::exposure::{Expose, Unexpose};
pub use self::refresh::{Refresh, RefreshRequest};
pub use self::resolve::Resolve;
pub use self::scaling::{AddUnits, RemoveUnits, Scale};
use self::site::Site;
use super::artifacts::Artifacts;
use super::controllers::Controllers;
use super::repositories::Repositories;
use crate::failure::Failure;
use crate::operations::AnyWorkflow;
use crate::proto;

#[derive(Clone)]
pub struct Applications {
    controllers: Arc<Controllers>,
    artifacts: Artifacts,
    repositories: Repositories,
}

/// An application as a request names it.
pub struct Address {
    pub controller: String,
    pub model: ModelName,
    pub application: String,
}

impl Applications {
    pub(super) fn new(
        controllers: Arc<Controllers>,
        artifacts: Artifacts,
        repositories: Repositories,
    ) -> Self {
        Self { controllers, artifacts, repositories }
    }

    pub fn workflow<C: Change>(&self) -> Arc<Changing<C>> {
        Arc::new(Changing { applications: self.clone(), change: PhantomData })
    }

    pub(super) fn resumable(&self) -> Vec<Arc<dyn AnyWorkflow>> {
        vec![
            self.workflow::<Deploy>(),
            self.workflow::<Refresh>(),
            self.workflow::<Configure>(),
            self.workflow::<Scale>(),
            self.workflow::<AddUnits>(),
            self.workflow::<RemoveUnits>(),
            self.workflow::<Expose>(),
            self.workflow::<Unexpose>(),
            self.workflow::<Resolve>(),
            self.workflow::<Destroy>(),
        ]
    }

    pub async fn config(
        &self,
        address: &Address,
    ) -> Result<proto::GetApplicationConfigResponse, Failure> {
        let site = self.existing(address).await?;
        Ok(config::view(site.model.application_config(site.name).await?))
    }

    pub async fn leader(&self, address: &Address) -> Result<Option<String>, Failure> {
        let site = self.existing(address).await?;
        Ok(site.model.leader(site.name).await?)
    }

    /// Each under a key that tells it from the others, and orders them.
    pub async fn metrics(
        &self,
        address: &Address,
    ) -> Result<BTreeMap<String, proto::CharmMetric>, Failure> {
        let site = self.existing(address).await?;
        let metrics = site.model.metrics(site.name).await?.into_iter().map(|metric| {
            let order = format!("{} {} {:?}", metric.unit, metric.key, metric.labels);
            let view = proto::CharmMetric {
                unit: metric.unit,
                key: metric.key,
                value: metric.value,
                labels: metric.labels,
                time: metric.time.map(proto::timestamp),
            };
            (order, view)
        });
        Ok(metrics.collect())
    }

    fn site<'a>(&'a self, model: Arc<Model>, name: &'a str) -> Site<'a> {
        Site { model, name, artifacts: &self.artifacts, repositories: &self.repositories }
    }

    async fn existing<'a>(&'a self, address: &'a Address) -> Result<Site<'a>, Failure> {
        let controller = &self.controllers.get(&address.controller)?;
        let found = self.controllers.find_model(controller, &address.model).await?;
        let model = controller.model(&found.uuid);
        let site = self.site(model, &address.application);
        site.require().await?;
        Ok(site)
    }
}
