//! The Kubernetes clusters that the service knows, and their place on Juju controllers.

mod check;
mod declared;
pub mod record;
mod services;
mod sources;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use formats::listing;
use juju::Controller;
use kubernetes::health::Rules;
use kubernetes::{Cluster, Credentials};
use parking_lot::Mutex;
use store::{Record, Store};

pub use self::check::{choose_storage, log_in};
use self::declared::Declared;
pub use self::declared::DeclaredSource;
pub use self::record::lock;
use self::record::{ModelNeeds, Registration, State};
use self::sources::DEFAULT;
pub use self::sources::{ClusterFiles, Source};
use crate::caller::Scope;
use crate::failure::{Failure, Reason};
use crate::{caller, proto};

pub struct Clusters {
    pub health_rules: Arc<Rules>,
    store: Store,
    files: ClusterFiles,
    declared: BTreeMap<String, Declared>,
    /// The open handles by cluster name, each with the credentials that it was opened with.
    handles: Mutex<HashMap<String, (Credentials, Arc<Cluster>)>>,
}

/// What a name stands for.
enum ClusterEntry<'a> {
    Declared(&'a Declared),
    Registered(Box<Registration>),
}

impl Clusters {
    /// Reads the default cluster's kubeconfig, and connects to nothing.
    pub async fn new(store: Store, files: ClusterFiles) -> Result<Self, Failure> {
        let default = files.default_cluster().await?;
        let declared = default.into_iter().map(|cluster| (DEFAULT.to_owned(), cluster)).collect();
        Ok(Self { store, files, declared, handles: Mutex::default(), health_rules: Arc::default() })
    }

    /// The handle that everyone who works on this cluster shares, until its credentials change.
    /// An empty name means the default.
    pub async fn get(&self, name: &str) -> Result<Arc<Cluster>, Failure> {
        self.handle(&self.resolve(name, "cluster").await?).await
    }

    pub async fn credentials(&self, source: &Source) -> Result<Credentials, Failure> {
        self.files.credentials(source).await
    }

    /// Whether a name stands for a cluster of the server's own flags or configuration file.
    pub async fn is_declared(&self, name: &str) -> Result<bool, Failure> {
        Ok(name == DEFAULT || self.declared.contains_key(name) && self.find(name).await?.is_none())
    }

    /// Drops the shared handle of a cluster that has been removed.
    pub fn close(&self, name: &str) {
        self.handles.lock().remove(name);
    }

    pub async fn describe(&self, name: &str) -> Result<proto::Cluster, Failure> {
        Ok(self.resolve(name, "name").await?.view())
    }

    /// Lists the clusters whose names come after `after`.
    pub async fn list(&self, after: &str, limit: u32) -> Result<Vec<proto::Cluster>, Failure> {
        let is_limited = caller::current()?.clusters.is_some();
        let registered =
            self.registrations(after, if is_limited { u32::MAX } else { limit }).await?;
        let declared = self.declared.iter().filter(|(name, _)| name.as_str() > after);
        let declared = declared.map(|(_, cluster)| cluster.view());
        let mut all: Vec<_> = registered.iter().map(Registration::view).chain(declared).collect();
        all.retain(|cluster| caller::may_use(&Scope::Cluster(cluster.name.clone())));
        all.sort_by(|a, b| a.name.cmp(&b.name));
        // The sort is stable, so an added cluster hides a declared cluster of the same name.
        all.dedup_by(|a, b| a.name == b.name);
        all.truncate(limit as usize);
        Ok(all)
    }

    /// Refuses a cluster that is not one of the controller's clouds.
    pub async fn require_on(&self, controller: &Controller, name: &str) -> Result<(), Failure> {
        let problem = match self.resolve(name, "cluster").await?.view().cloud {
            Some(cloud) if cloud.controller == controller.name() => return Ok(()),
            Some(cloud) => format!("is on controller {}; name that controller", cloud.controller),
            None => "is there for readiness alone; add it to a controller first".to_owned(),
        };
        Err(Reason::CloudUnsuitable
            .because(format!("cluster {name} {problem}"))
            .in_field("cluster"))
    }

    /// What new models on a cloud need, if the cloud is a cluster's.
    pub(super) async fn model_needs(
        &self,
        controller: &Controller,
        cloud: &str,
    ) -> Result<Option<ModelNeeds>, Failure> {
        let Some(cluster) = self.find(cloud).await? else { return Ok(None) };
        if cluster.controller() != Some(controller.name()) {
            return Ok(None);
        }
        caller::authorise(Scope::Cluster(cloud.to_owned()))?;
        let doing = match cluster.state {
            State::Added => return Ok(Some(cluster.model_needs(controller))),
            State::Adding => "is still being added",
            State::Removing => "is being removed",
            State::Incomplete => "is incomplete; add it again to mend it",
        };
        let message = format!("cluster {cloud} {doing} (see operation {})", cluster.changed_by);
        Err(Reason::CloudUnsuitable.because(message))
    }

    /// What the service made for a cloud, if the cloud is a cluster's.
    pub async fn cloud_on(
        &self,
        controller: &Controller,
        cloud: &str,
    ) -> Result<Option<proto::ClusterCloud>, Failure> {
        let made = self.find(cloud).await?.and_then(|cluster| cluster.view().cloud);
        let made = made.filter(|made| made.controller == controller.name());
        if made.is_some() {
            caller::authorise(Scope::Cluster(cloud.to_owned()))?;
        }
        Ok(made)
    }

    /// The records of a controller's clusters, as an operation that forgets it would leave them.
    pub async fn detached_from(
        &self,
        controller: &str,
        operation_id: &str,
    ) -> Result<Vec<Record>, Failure> {
        let all = self.registrations("", u32::MAX).await?.into_iter();
        all.filter(|cluster| cluster.controller() == Some(controller))
            .map(|cluster| {
                Registration { hosting: None, ..cluster }.record_as(State::Added, operation_id)
            })
            .collect()
    }

    async fn resolve(&self, name: &str, field: &'static str) -> Result<ClusterEntry<'_>, Failure> {
        let name = if name.is_empty() { &self.default_name().await? } else { name };
        if !name.is_empty() {
            caller::authorise(Scope::Cluster(name.to_owned()))
                .map_err(|failure| failure.in_field(field))?;
        }
        match (self.find(name).await?, self.declared.get(name)) {
            (Some(registration), _) => Ok(ClusterEntry::Registered(registration.into())),
            (None, Some(declared)) => Ok(ClusterEntry::Declared(declared)),
            (None, None) => Err(self.not_found(name).await?.in_field(field)),
        }
    }

    /// Empty if there is no default cluster.
    async fn default_name(&self) -> Result<String, Failure> {
        if self.declared.contains_key(DEFAULT) {
            return Ok(DEFAULT.to_owned());
        }
        let only = <[_; 1]>::try_from(self.list("", 2).await?);
        Ok(only.map(|[only]| only.name).unwrap_or_default())
    }

    pub async fn not_found(&self, name: &str) -> Result<Failure, Failure> {
        let known = self.list("", 100).await?;
        let names = listing(known.iter().map(|cluster| &cluster.name));
        Ok(Reason::ClusterNotFound.because(if known.is_empty() {
            "the server has no cluster; add one, or start it with --kubeconfig".to_owned()
        } else if name.is_empty() {
            format!("there is no default cluster; name one of: {names}")
        } else {
            format!("there is no cluster {name:?} (there are: {names})")
        }))
    }

    async fn handle(&self, known: &ClusterEntry<'_>) -> Result<Arc<Cluster>, Failure> {
        let Registration { name, source, .. } = match known {
            ClusterEntry::Declared(declared) => return Ok(declared.handle().await?),
            ClusterEntry::Registered(registration) => &**registration,
        };
        let credentials = self.files.credentials(source).await?;
        let current = |handles: &HashMap<String, (Credentials, Arc<Cluster>)>| {
            let (opened_with, handle) = handles.get(name)?;
            (*opened_with == credentials).then(|| handle.clone())
        };
        if let Some(handle) = current(&self.handles.lock()) {
            return Ok(handle);
        }
        let opened = Arc::new(credentials.open().await?);
        let mut handles = self.handles.lock();
        // Another caller may have opened a handle meanwhile.
        let handle = current(&handles).unwrap_or(opened);
        handles.insert(name.clone(), (credentials, handle.clone()));
        Ok(handle)
    }

    pub async fn find(&self, name: &str) -> Result<Option<Registration>, Failure> {
        let payload = self.store.record(&record::key(name)).await?;
        payload.map(|payload| Registration::decode(&payload)).transpose()
    }

    async fn registrations(&self, after: &str, limit: u32) -> Result<Vec<Registration>, Failure> {
        let payloads = self.store.records(record::COLLECTION, after, limit).await?;
        payloads.iter().map(|payload| Registration::decode(payload)).collect()
    }

    /// A plan is made before its lock is taken, so another operation may have come between.
    pub async fn require_unchanged(
        &self,
        name: &str,
        planned: Option<&Registration>,
    ) -> Result<(), Failure> {
        let now = self.find(name).await?;
        if now.as_ref().map(|now| &now.changed_by) == planned.map(|then| &then.changed_by) {
            return Ok(());
        }
        let message = format!("another operation has just changed cluster {name}; try again");
        Err(Reason::OperationConflict.because(message))
    }
}

/// The names of the clusters that are clouds of a controller.
pub(super) async fn clouds_of(
    store: &Store,
    controller: &Controller,
) -> Result<BTreeSet<String>, Failure> {
    let mut names = BTreeSet::new();
    for payload in store.records(record::COLLECTION, "", u32::MAX).await? {
        let cluster = Registration::decode(&payload)?;
        if cluster.controller() == Some(controller.name()) {
            names.insert(cluster.name);
        }
    }
    Ok(names)
}

impl ClusterEntry<'_> {
    fn view(&self) -> proto::Cluster {
        match self {
            Self::Declared(declared) => declared.view(),
            Self::Registered(registration) => registration.view(),
        }
    }
}

#[cfg(test)]
mod tests {
    use formats::kubeconfig::Access;

    use super::*;

    fn with_token(token: &str) -> ClusterEntry<'static> {
        let endpoint = "https://127.0.0.1:1".to_owned();
        let access = Access {
            endpoint: endpoint.clone(),
            token: token.to_owned(),
            skip_tls_verify: true,
            ..Access::default()
        };
        ClusterEntry::Registered(Box::new(Registration {
            name: "edge".to_owned(),
            endpoint,
            source: Source::Given(Box::new(access.try_into().unwrap())),
            hosting: None,
            state: State::Added,
            changed_by: uuid::Uuid::new_v4().to_string(),
            created_at: jiff::Timestamp::now(),
        }))
    }

    #[tokio::test]
    async fn a_handle_is_shared_until_the_credentials_change() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("state"), Default::default()).await.unwrap();
        let files =
            ClusterFiles { kubeconfig: None, service_account_dir: None, microk8s_config: None };
        let clusters = Clusters::new(store, files).await.unwrap();
        let handle = async |token| clusters.handle(&with_token(token)).await.unwrap();

        let (first, twin) = tokio::join!(handle("a"), handle("a"));
        assert!(Arc::ptr_eq(&first, &twin) && Arc::ptr_eq(&first, &handle("a").await));
        assert!(!Arc::ptr_eq(&first, &handle("b").await));
    }
}
