//! Finding a model within a caller's limits: on its name, and on the cluster that it is on.

use std::collections::BTreeSet;

use formats::names::ModelName;
use juju::{Controller, ModelSummary};

use super::Controllers;
use crate::caller;
use crate::caller::Scope;
use crate::failure::Failure;
use crate::inventory::clusters;

impl Controllers {
    /// Finds a model, and refuses one that the caller may not use.
    pub async fn find_model(
        &self,
        controller: &Controller,
        wanted: &ModelName,
    ) -> Result<ModelSummary, Failure> {
        self.find_model_among(controller, &controller.models().await?, wanted).await
    }

    pub async fn find_model_among(
        &self,
        controller: &Controller,
        models: &[ModelSummary],
        wanted: &ModelName,
    ) -> Result<ModelSummary, Failure> {
        caller::authorise(Scope::Model(wanted.name.clone())).map_err(|it| it.in_field("model"))?;
        let model = super::pick_model(controller, models, wanted)?;
        self.authorise_cluster_of(controller, &model.uuid).await?;
        Ok(model)
    }

    /// Gives the cluster that a model is on, if any, and refuses one that the caller may not use.
    pub async fn authorise_cluster_of(
        &self,
        controller: &Controller,
        model_uuid: &str,
    ) -> Result<Option<String>, Failure> {
        let mut hosted = clusters::clouds_of(&self.store, controller).await?;
        if hosted.is_empty() {
            return Ok(None);
        }
        let Some(model) = controller.model_info(model_uuid).await? else {
            // Juju does not say which cloud the model is on, so the caller needs every cluster.
            return hosted
                .into_iter()
                .map(Scope::Cluster)
                .try_for_each(caller::authorise)
                .map(|()| None);
        };
        let cluster = hosted.take(model.cloud());
        cluster.clone().map(Scope::Cluster).map_or(Ok(()), caller::authorise)?;
        Ok(cluster)
    }

    /// The controller's clouds that are clusters which the caller may not use.
    pub async fn barred_clouds(
        &self,
        controller: &Controller,
    ) -> Result<BTreeSet<String>, Failure> {
        let mut hosted = clusters::clouds_of(&self.store, controller).await?;
        hosted.retain(|name| !caller::may_use(&Scope::Cluster(name.clone())));
        Ok(hosted)
    }
}
