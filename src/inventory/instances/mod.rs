//! Instances and their revisions, as they are stored. An instance is a bundle or a charm in a model
//! of its own, or a chart's release.

pub mod chart;
mod readiness;
pub mod record;
pub mod revision;

use std::sync::Arc;

use formats::labels::Selector;
use formats::listing;
use serde::de::DeserializeOwned;
use store::{Record, RecordKey, Store};

use self::record::{Instance, State};
use super::controllers::Controllers;
use super::models::FoundModel;
use crate::caller::Scope;
use crate::failure::{Failure, Reason};
use crate::{caller, proto};

/// All that lists and the feed need of an instance, whichever its back end.
pub trait Stored: DeserializeOwned + Send + Sync {
    fn key(&self) -> RecordKey;
    /// The operation that made it, which tells it from an earlier instance of its name.
    fn installed_by(&self) -> &str;
    fn scopes(&self) -> Vec<Scope>;
    fn view(&self) -> proto::Instance;
}

pub struct Instances {
    store: Store,
    controllers: Arc<Controllers>,
}

impl Instances {
    pub fn new(store: Store, controllers: Arc<Controllers>) -> Self {
        Self { store, controllers }
    }

    /// Like `get`, with the controller as a request names it.
    pub async fn named(&self, controller: &str, name: &str) -> Result<Instance, Failure> {
        self.get(self.controllers.get(controller)?.name(), name).await
    }

    /// Whether a controller has such an instance that the caller may use. This authorises nothing.
    pub async fn has(&self, controller: &str, name: &str) -> Result<bool, Failure> {
        let Some(controller) = self.controllers.usable_name(controller) else { return Ok(false) };
        let found = self.find(&controller, name).await?;
        Ok(found.is_some_and(|instance| instance.scopes().iter().all(caller::may_use)))
    }

    /// An instance's revisions, and the number of the current one.
    pub async fn history(
        &self,
        controller: &str,
        name: &str,
    ) -> Result<(Vec<proto::Revision>, u32), Failure> {
        let instance = self.named(controller, name).await?;
        let all = self.revisions(&instance).await?;
        Ok((all.iter().map(revision::Revision::view).collect(), instance.revision))
    }

    /// Lists the instances whose names come after `after`.
    pub async fn list(
        &self,
        controller: &str,
        after: &str,
        limit: u32,
    ) -> Result<Vec<proto::Instance>, Failure> {
        let all = self.matching(controller, &Selector::default(), after, limit).await?;
        Ok(all.iter().map(Instance::view).collect())
    }

    /// Each instance as a list shows it, with its last known readiness.
    pub async fn listed(&self, instances: &[impl Stored]) -> Result<Vec<proto::Instance>, Failure> {
        let mut listed = Vec::new();
        for instance in instances {
            let readiness = self.known_readiness(instance).await?;
            listed.push(proto::Instance { readiness, ..instance.view() });
        }
        Ok(listed)
    }

    /// A controller's instances by their labels.
    pub async fn matching(
        &self,
        controller: &str,
        selector: &Selector,
        after: &str,
        limit: u32,
    ) -> Result<Vec<Instance>, Failure> {
        let collection = record::collection(self.controllers.get(controller)?.name());
        self.scan(&collection, |it: &Instance| selector.matches(&it.labels), after, limit).await
    }

    /// Reads on until it has `limit` that are wanted and that the caller may use.
    async fn scan<I: Stored>(
        &self,
        collection: &str,
        is_wanted: impl Fn(&I) -> bool,
        after: &str,
        limit: u32,
    ) -> Result<Vec<I>, Failure> {
        const SCAN_SIZE: u32 = 500;
        let (mut found, mut after, mut size) = (Vec::new(), after.to_owned(), limit.min(SCAN_SIZE));
        loop {
            let page = self.store.records(collection, &after, size).await?;
            for payload in &page {
                let instance: I = Record::decode("instance", payload)?;
                after = instance.key().name;
                if is_wanted(&instance) && instance.scopes().iter().all(caller::may_use) {
                    found.push(instance);
                }
            }
            if page.len() < size as usize || found.len() >= limit as usize {
                found.truncate(limit as usize);
                return Ok(found);
            }
            size = SCAN_SIZE;
        }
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
        let all = caller::as_server(self.list(&model.controller, "", u32::MAX)).await?;
        let found = all.into_iter().find(|instance| match instance.model_uuid.as_str() {
            "" => instance.model == model.name,
            uuid => uuid == model.uuid,
        });
        let is_usable = |name: &String| caller::may_use(&Scope::Instance(name.clone()));
        Ok(found
            .map(|it| Some(it.name).filter(is_usable).unwrap_or("of another caller".to_owned())))
    }

    pub async fn require_absent(&self, controller: &str, name: &str) -> Result<(), Failure> {
        let problem = match self.find(controller, name).await?.map(|existing| existing.state) {
            None => return self.require_no_chart(name).await,
            Some(State::Uninstalling) => "has not been seen to go; uninstall it again, with a wait",
            Some(_) => "exists already; upgrade it, uninstall it first, or choose another name",
        };
        Err(Reason::InstanceExists.because(format!("instance {name} {problem}")).in_field("name"))
    }

    /// A plan is made before its lock is taken, so another operation may have come between.
    pub async fn require_unchanged(&self, planned: &Instance) -> Result<(), Failure> {
        let now = self.get(&planned.controller, &planned.name).await?;
        if (&now.changed_by, now.state, &now.labels)
            == (&planned.changed_by, planned.state, &planned.labels)
        {
            return Ok(());
        }
        let message =
            format!("another operation has just changed instance {}; try again", now.name);
        Err(Reason::OperationConflict.because(message))
    }

    pub async fn find(&self, controller: &str, name: &str) -> Result<Option<Instance>, Failure> {
        self.read(&record::key(controller, name)).await
    }

    async fn read<I: Stored>(&self, key: &RecordKey) -> Result<Option<I>, Failure> {
        let payload = self.store.record(key).await?;
        Ok(payload.map(|payload| Record::decode("instance", &payload)).transpose()?)
    }

    pub async fn get(&self, controller: &str, name: &str) -> Result<Instance, Failure> {
        record::authorise(name)?;
        let is_usable = |it: &Instance| caller::may_use(&Scope::Model(it.model.name.clone()));
        if let Some(instance) = self.find(controller, name).await?.filter(is_usable) {
            instance.scopes().into_iter().try_for_each(caller::authorise)?;
            return Ok(instance);
        }
        let known = listing(
            self.list(controller, "", 100).await?.into_iter().map(|instance| instance.name),
        );
        let message = format!("controller {controller} has no instance {name:?} (it has: {known})");
        Err(Reason::InstanceNotFound.because(message).in_field("name"))
    }
}
