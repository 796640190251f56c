//! Instances and their revisions, as they are stored. An instance is a bundle or a charm in a model
//! of its own.

pub mod record;
pub mod revision;

use std::sync::Arc;

use formats::listing;
use store::{RecordKey, Store};

use self::record::{Instance, State};
use super::controllers::Controllers;
use super::models::FoundModel;
use crate::failure::{Failure, Reason};
use crate::{caller, proto};

pub struct Instances {
    store: Store,
    controllers: Arc<Controllers>,
}

impl Instances {
    pub fn new(store: Store, controllers: Arc<Controllers>) -> Self {
        Self { store, controllers }
    }

    pub async fn describe(&self, controller: &str, name: &str) -> Result<proto::Instance, Failure> {
        Ok(self.get(self.controllers.get(controller)?.name(), name).await?.view())
    }

    /// An instance's revisions, each with its sort key, and the number of the current revision.
    pub async fn history(
        &self,
        controller: &str,
        name: &str,
    ) -> Result<(Vec<(String, proto::Revision)>, u32), Failure> {
        let instance = self.get(self.controllers.get(controller)?.name(), name).await?;
        let all = self.revisions(&instance).await?;
        Ok((
            all.iter().map(|entry| (revision::name(entry.number), entry.view())).collect(),
            instance.revision,
        ))
    }

    /// Lists the instances whose names come after `after`.
    pub async fn list(
        &self,
        controller: &str,
        after: &str,
        limit: u32,
    ) -> Result<Vec<proto::Instance>, Failure> {
        let collection = record::collection(self.controllers.get(controller)?.name());
        let to_read = if caller::current()?.clusters.is_some() { u32::MAX } else { limit };
        let mut listed = Vec::new();
        for payload in self.store.records(&collection, after, to_read).await? {
            let instance = Instance::decode(&payload)?;
            if instance.cluster_scope().is_none_or(|cluster| caller::may_use(&cluster)) {
                listed.push(instance.view());
            }
        }
        listed.truncate(limit as usize);
        Ok(listed)
    }

    /// The names of the instances that run on a cluster.
    pub async fn on_cluster(
        &self,
        controller: &str,
        cluster: &str,
    ) -> Result<Vec<String>, Failure> {
        let all = self.list(controller, "", u32::MAX).await?.into_iter();
        Ok(all
            .filter(|instance| instance.cluster == cluster)
            .map(|instance| instance.name)
            .collect())
    }

    /// A controller's instances by name, each with the keys of its records.
    pub async fn keys_on(
        &self,
        controller: &str,
    ) -> Result<Vec<(String, Vec<RecordKey>)>, Failure> {
        let payloads = self.store.records(&record::collection(controller), "", u32::MAX).await?;
        let instances = payloads.iter().map(|payload| Instance::decode(payload));
        instances.map(|instance| instance.map(|found| (found.name.clone(), found.keys()))).collect()
    }

    /// The name of the instance that this model was made for, or is being made for.
    pub async fn in_model(&self, model: &FoundModel) -> Result<Option<String>, Failure> {
        let mut all = self.list(&model.controller, "", u32::MAX).await?.into_iter();
        let found = all.find(|instance| match instance.model_uuid.as_str() {
            "" => instance.model == model.name,
            uuid => uuid == model.uuid,
        });
        Ok(found.map(|instance| instance.name))
    }

    pub async fn require_absent(&self, controller: &str, name: &str) -> Result<(), Failure> {
        let problem = match self.find(controller, name).await?.map(|existing| existing.state) {
            None => return Ok(()),
            Some(State::Uninstalling) => "has not been seen to go; uninstall it again, with a wait",
            Some(_) => "exists already; upgrade it, uninstall it first, or choose another name",
        };
        Err(Reason::InstanceExists.because(format!("instance {name} {problem}")).in_field("name"))
    }

    /// A plan is made before its lock is taken, so another operation may have come between.
    pub async fn require_unchanged(&self, planned: &Instance) -> Result<(), Failure> {
        let now = self.get(&planned.controller, &planned.name).await?;
        if (&now.changed_by, now.state) == (&planned.changed_by, planned.state) {
            return Ok(());
        }
        let message =
            format!("another operation has just changed instance {}; try again", now.name);
        Err(Reason::OperationConflict.because(message))
    }

    pub async fn find(&self, controller: &str, name: &str) -> Result<Option<Instance>, Failure> {
        let payload = self.store.record(&record::key(controller, name)).await?;
        payload.map(|payload| Instance::decode(&payload)).transpose()
    }

    pub async fn get(&self, controller: &str, name: &str) -> Result<Instance, Failure> {
        if let Some(instance) = self.find(controller, name).await? {
            instance.cluster_scope().map_or(Ok(()), caller::authorise)?;
            return Ok(instance);
        }
        let known = listing(
            self.list(controller, "", 100).await?.into_iter().map(|instance| instance.name),
        );
        let message = format!("controller {controller} has no instance {name:?} (it has: {known})");
        Err(Reason::InstanceNotFound.because(message).in_field("name"))
    }
}
