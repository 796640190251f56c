//! A release's objects on its cluster, within the limits of the caller who asked.

use std::collections::HashSet;
use std::sync::Arc;

use formats::chart::manifest::{Object, set_member};
use formats::names;
use kubernetes::gate::Address;
use kubernetes::health::Rules;
use kubernetes::releases::Records;
use kubernetes::{Apply, Cluster, Collection, Error, Filter, Kind, Resolution, name_of};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Charts, source};
use crate::caller::{self, Patterns};
use crate::engine::{Operation, Update};
use crate::failure::{Failure, Reason};
use crate::inventory::instances::chart::Place;
use crate::readiness::{ObjectTarget, Site, Until};
use crate::redaction::Redactor;

pub const READS_AT_ONCE: usize = 8;
/// Helm's name as a field manager. Under it, a dry run shows what Helm would do.
const MANAGER: &str = "helm";
const OWNER_NAME: &str = "meta.helm.sh/release-name";
const OWNER_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// The core kinds whose deletion destroys data.
const STORAGE: [&str; 3] = ["persistentvolumeclaims", "persistentvolumes", "namespaces"];

/// The namespaces that a caller may use. A plan keeps them, since its operation runs as the server.
#[derive(Clone, Serialize, Deserialize)]
pub struct Limits(Option<Patterns>);

pub struct Remote<'a> {
    pub cluster: Arc<Cluster>,
    pub rules: Arc<Rules>,
    pub place: &'a Place,
    pub limits: &'a Limits,
    /// An operation retries through an outage, and a query does not.
    operation: Option<&'a Operation>,
}

/// An object, with where the API server keeps it.
pub struct Placed {
    pub object: Object,
    pub collection: Collection,
}

impl Limits {
    pub fn of_caller() -> Result<Self, Failure> {
        Ok(Self(caller::current()?.namespaces.clone()))
    }

    pub fn allow(&self, namespace: Option<&str>) -> bool {
        self.0.as_ref().is_none_or(|patterns| namespace.is_some_and(|name| patterns.matches(name)))
    }
}

pub fn outside_limits(what: impl std::fmt::Display) -> Failure {
    let message = format!(
        "the chart uses {what}, which is outside the caller's `namespaces`; turn that part of the \
         chart off, or ask a caller with no such limit"
    );
    Reason::OutsideLimits.because(message)
}

/// Whether the chart asks that the object be left when it leaves the release.
pub fn asks_to_stay(object: &Value) -> bool {
    object["metadata"]["annotations"][RESOURCE_POLICY] == "keep"
}

impl<'a> Charts<'a> {
    pub(super) async fn remote(
        self,
        place: &'a Place,
        limits: &'a Limits,
        operation: Option<&'a Operation>,
    ) -> Result<Remote<'a>, Failure> {
        let cluster = self.clusters.get(&place.cluster).await?;
        Ok(Remote { cluster, rules: self.clusters.health_rules.clone(), place, limits, operation })
    }
}

impl Placed {
    /// What a request of Helm's names. Only the object's name is known.
    pub fn at(address: &Address) -> Self {
        let Address { group, version, plural, namespace, name } = address.clone();
        let namespace = namespace.filter(|_| !(group.is_empty() && plural == "namespaces"));
        let kind =
            Kind { group, version, plural, name: String::new(), namespaced: namespace.is_some() };
        let object = Object(json!({"metadata": {"name": name}}));
        Self { object, collection: Collection { kind, namespace } }
    }

    pub fn is_storage(&self) -> bool {
        let Kind { group, plural, .. } = &self.collection.kind;
        group.is_empty() && STORAGE.contains(&plural.as_str())
    }

    pub fn identity(&self) -> (String, Option<String>, String) {
        let Collection { kind, namespace } = &self.collection;
        (kind.spelling(), namespace.clone(), self.object.name().to_owned())
    }

    /// Whether Kubernetes deletes it by itself once it has ended.
    pub fn expires(&self) -> bool {
        self.object.is("batch", "Job")
            && self.object.0["spec"]["ttlSecondsAfterFinished"].is_number()
    }
}

impl Remote<'_> {
    pub fn records(&self) -> Records<'_> {
        Records {
            cluster: &self.cluster,
            namespace: &self.place.namespace,
            name: &self.place.release,
        }
    }

    pub async fn read<T, F>(&self, mut call: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        match self.operation {
            Some(operation) => operation.retry_read(call).await,
            None => call().await,
        }
    }

    /// Makes a change that is safe to repeat.
    pub async fn write<T, F>(&self, mut call: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        match self.operation {
            Some(operation) => operation.retry_write(call).await,
            None => call().await,
        }
    }

    /// Leaves out the objects of kinds that the cluster does not serve, as none of them can exist.
    pub async fn place_all(&self, objects: Vec<Object>) -> Result<Vec<Placed>, Failure> {
        let (mut all, mut seen, since) = (Vec::new(), HashSet::new(), Instant::now());
        for object in objects {
            let placed = self.place_one(object, since).await?;
            all.extend(placed.filter(|placed| seen.insert(placed.identity())));
        }
        Ok(all)
    }

    /// Refuses an object that is outside the limits. Discovery is read again if it is older than
    /// `since` and lacks the kind.
    pub async fn place_one(
        &self,
        object: Object,
        since: Instant,
    ) -> Result<Option<Placed>, Failure> {
        let namespace = object.namespace(&self.place.namespace);
        // Both names become part of a URL.
        Filter::name(object.name()).map_err(source::invalid)?;
        names::check_model(namespace)
            .map_err(|_| source::invalid(format!("{object} has no valid namespace")))?;
        let (kind, group) = (object.kind(), object.group());
        let version = object.text("/apiVersion").rsplit('/').next().unwrap_or_default();
        // An old revision may name a version that is no longer served.
        for spelling in [format!("{kind}.{version}.{group}"), format!("{kind}.{group}")] {
            let resolved = self.read(|| self.cluster.resolve(&spelling, since)).await?;
            if let Resolution::Found(kind) = resolved {
                let collection = Collection::new(kind, namespace);
                if !self.limits.allow(collection.namespace.as_deref()) {
                    return Err(outside_limits(object));
                }
                return Ok(Some(Placed { object, collection }));
            }
        }
        Ok(None)
    }

    pub async fn live(
        &self,
        Placed { object, collection }: &Placed,
    ) -> Result<Option<Value>, Error> {
        self.read(|| self.cluster.whole_object(collection, object.name())).await
    }

    pub async fn apply(&self, Placed { object, collection }: &Placed) -> Result<Value, Error> {
        let how = Apply { manager: MANAGER, force: true, dry_run: false };
        self.write(|| self.cluster.apply(collection, &object.0, how)).await
    }

    /// What an object would become if Helm applied it.
    pub async fn try_applying(&self, placed: &Placed) -> Result<Value, Error> {
        let mut object = placed.object.0.clone();
        set_member(&mut object, ["metadata", "labels"], "app.kubernetes.io/managed-by", "Helm");
        for (key, text) in self.owner_marks() {
            set_member(&mut object, ["metadata", "annotations"], key, text);
        }
        let how = Apply { manager: MANAGER, force: true, dry_run: true };
        self.read(|| self.cluster.apply(&placed.collection, &object, how)).await
    }

    pub async fn delete(&self, placed: &Placed, live: &Value) -> Result<(), Error> {
        self.write(|| self.cluster.delete(&placed.collection, live)).await
    }

    pub fn owns(&self, live: &Value) -> bool {
        self.owner_marks().iter().all(|(key, text)| live["metadata"]["annotations"][key] == *text)
    }

    /// The release that has this object, if that is another one.
    pub fn other_owner(&self, live: &Value) -> Option<String> {
        let mark = |key| live["metadata"]["annotations"][key].as_str();
        let (namespace, name) = (mark(OWNER_NAMESPACE)?, mark(OWNER_NAME)?);
        (!self.owns(live)).then(|| format!("{namespace}/{name}"))
    }

    /// Whether the object is left, whoever owns it. The release's namespace holds others' objects.
    pub fn spares(&self, live: &Value) -> bool {
        let is_namespace = live["apiVersion"] == "v1" && live["kind"] == "Namespace";
        asks_to_stay(live) || is_namespace && name_of(live) == self.place.namespace
    }

    /// Deletes those of these objects that are the release's own, and gives them. Storage goes only
    /// if `destroy_storage` is set.
    pub async fn sweep(
        &self,
        leaving: Vec<Placed>,
        is_own: impl Fn(&Value) -> bool,
        destroy_storage: bool,
    ) -> Result<Vec<Placed>, Failure> {
        let mut deleted = Vec::new();
        for placed in leaving.into_iter().rev() {
            let live = self.live(&placed).await?;
            let Some(live) = live.filter(|live| is_own(live) && !self.spares(live)) else {
                continue;
            };
            if destroy_storage || !placed.is_storage() {
                self.delete(&placed, &live).await?;
                deleted.push(placed);
            } else if let Some(operation) = self.operation {
                let warning =
                    format!("{} has left the release, and stays with its data", placed.object);
                operation.commit(Update::new().warn(warning)).await;
            }
        }
        Ok(deleted)
    }

    pub fn site(&self, redactor: Arc<Redactor>) -> Site {
        let (cluster, rules) = (self.cluster.clone(), self.rules.clone());
        Site { cluster, rules, redactor, is_confined: !self.limits.allow(None) }
    }

    pub fn target(&self, Placed { object, collection }: &Placed, until: Until) -> ObjectTarget {
        let kind = &collection.kind;
        ObjectTarget {
            cluster: String::new(),
            kinds: vec![format!("{}.{}.{}", kind.plural, kind.version, kind.group)],
            namespace: collection.namespace.clone(),
            filter: Filter::Name(object.name().to_owned()),
            until,
            wait_while_failed: false,
            wait_while_suspended: false,
            is_confined: !self.limits.allow(None),
        }
    }

    fn owner_marks(&self) -> [(&str, &str); 2] {
        [(OWNER_NAME, &self.place.release), (OWNER_NAMESPACE, &self.place.namespace)]
    }
}

/// What an object must reach for its release to be ready, or `None` if it does not count.
pub fn goal(placed: &Placed, no_wait_for: &[String]) -> Option<Until> {
    let object = &placed.object;
    let is_named = |entry: &String| {
        let (kind, name) = entry.split_once('/').unwrap_or((entry, object.name()));
        kind.eq_ignore_ascii_case(object.kind()) && name == object.name()
    };
    // An object that the chart itself suspends is as it was asked to be.
    let is_suspended = ["suspend", "paused"].iter().any(|field| object.0["spec"][field] == true);
    (!no_wait_for.iter().any(is_named)).then(|| match placed.expires() {
        _ if is_suspended => Until::Exists,
        true => Until::ReadyOrGone,
        false => Until::Ready,
    })
}
