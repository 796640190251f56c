//! One application's view of its cluster: where its objects go, and which are its own.

use std::sync::Arc;

use http::StatusCode;
use kubernetes::{Apply, Cluster, Collection, Error, Kind, Object, Resolution};
use serde_json::{Value, json};
use tokio::time::Instant;
use tosca::kubernetes::{Manifest, merged};

use crate::engine::Operation;
use crate::failure::{Failure, Reason};
use crate::redaction::Redactor;
use crate::topologies::adaptors::Subject;

/// The label that names an object's topology. A template may set the `app.kubernetes.io` labels,
/// but never this one.
const OWNER: &str = "charmline/topology";

pub struct Remote<'a> {
    pub subject: &'a Subject<'a>,
    pub cluster: Arc<Cluster>,
    /// If there is an operation, calls are retried after transient errors.
    operation: Option<&'a Operation>,
}

/// A manifest, with where the cluster keeps its object.
pub struct Placed<'a> {
    pub manifest: &'a Manifest,
    pub collection: Collection,
}

impl<'a> Remote<'a> {
    pub async fn open(
        subject: &'a Subject<'a>,
        operation: Option<&'a Operation>,
    ) -> Result<Self, Failure> {
        Ok(Self { subject, cluster: subject.clusters.get(subject.cluster).await?, operation })
    }

    async fn call<T, F>(&self, mut call: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        match self.operation {
            Some(operation) => operation.retry_read(call).await,
            None => call().await,
        }
    }

    /// Finds a manifest's collection. Returns `None` if its kind is not served at its API version.
    pub async fn place<'m>(&self, manifest: &'m Manifest) -> Result<Option<Placed<'m>>, Error> {
        let version = manifest.api_version().rsplit('/').next().unwrap_or_default();
        let spelling = format!("{}.{version}.{}", manifest.kind(), manifest.group());
        let placed = self.place_as(manifest, &spelling).await?;
        Ok(placed.filter(|placed| placed.collection.kind.api_version() == manifest.api_version()))
    }

    /// Like `place`, at any version, since the manifest's own may have been retired.
    pub async fn locate<'m>(&self, manifest: &'m Manifest) -> Result<Option<Placed<'m>>, Error> {
        self.place_as(manifest, &format!("{}.{}", manifest.kind(), manifest.group())).await
    }

    async fn place_as<'m>(
        &self,
        manifest: &'m Manifest,
        spelling: &str,
    ) -> Result<Option<Placed<'m>>, Error> {
        let namespace = manifest.namespace().unwrap_or(self.cluster.default_namespace());
        Ok(match self.call(|| self.cluster.resolve(spelling, Instant::now())).await? {
            // Discovery also takes plurals and short names, which the operator's rules do not know.
            Resolution::Found(kind) if manifest.is(&kind.group, &kind.name) => {
                Some(Placed { manifest, collection: Collection::new(kind, namespace) })
            }
            _ => None,
        })
    }

    pub async fn read(&self, from: &Collection, name: &str) -> Result<Option<Object>, Error> {
        self.call(|| self.cluster.object(from, name)).await
    }

    /// The live object, if there is one and it is this application's.
    pub async fn own(&self, placed: &Placed<'_>) -> Result<Option<Object>, Error> {
        let found = self.read(&placed.collection, placed.manifest.name()).await?;
        Ok(found.filter(|object| owner(object) == Some(self.subject.name)))
    }

    /// The live object, if there is one. Fails if the object is not this application's.
    pub async fn claim(&self, placed: &Placed<'_>) -> Result<Option<Object>, Failure> {
        match self.read(&placed.collection, placed.manifest.name()).await? {
            Some(object) if owner(&object) != Some(self.subject.name) => {
                Err(taken(placed.manifest, owner(&object)))
            }
            found => Ok(found),
        }
    }

    /// Applies an object server-side. Each application is its own field manager, and forces only
    /// objects that it already owns. If two create the same object at once, the second therefore
    /// gets a conflict on `OWNER`.
    pub async fn apply(
        &self,
        placed: &Placed<'_>,
        is_own: bool,
        dry_run: bool,
    ) -> Result<Value, Error> {
        let Placed { manifest, collection } = placed;
        let metadata =
            json!({"labels": {OWNER: self.subject.name}, "namespace": collection.namespace});
        let body = merged(manifest.body.clone(), json!({"metadata": metadata}));
        let manager = format!("charmline/{}", self.subject.name);
        let how = Apply { manager: &manager, force: is_own, dry_run };
        self.change(|| self.cluster.apply(collection, &body, how)).await
    }

    pub async fn delete(&self, placed: &Placed<'_>, object: &Value) -> Result<(), Error> {
        self.change(|| self.cluster.delete(&placed.collection, object)).await
    }

    async fn change<T, F>(&self, call: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        match self.operation {
            Some(operation) => operation.retry_write(call).await,
            None => call().await,
        }
    }

    /// Converts an error from `apply` to a failure, redacting the secrets that it may quote.
    pub fn explain(&self, manifest: &Manifest, error: Error) -> Failure {
        let mut failure = match error {
            _ if error.is(StatusCode::CONFLICT) => {
                return taken(manifest, None).noting("It was made just now");
            }
            Error::Refused { status, message }
                if is_rejection(status) || status == StatusCode::NOT_FOUND =>
            {
                Reason::InvalidTemplate.because(message)
            }
            other => other.into(),
        };
        failure.message = self.subject.secrets.scrub(&failure.message);
        if manifest.is("", "Secret") {
            let data = Redactor::among([&manifest.body["data"], &manifest.body["stringData"]]);
            failure.message = data.scrub(&failure.message);
        }
        failure.within(&format!("cannot apply {manifest}: "))
    }
}

impl Placed<'_> {
    pub fn is_same_object(&self, other: &Placed<'_>) -> bool {
        self.manifest.name() == other.manifest.name()
            && self.manifest.is(other.manifest.group(), other.manifest.kind())
            && self.collection.namespace == other.collection.namespace
    }
}

pub fn owner(object: &Value) -> Option<&str> {
    object["metadata"]["labels"][OWNER].as_str()
}

/// Whether the fault is in the object itself.
pub fn is_rejection(status: StatusCode) -> bool {
    [StatusCode::BAD_REQUEST, StatusCode::UNPROCESSABLE_ENTITY, StatusCode::PAYLOAD_TOO_LARGE]
        .contains(&status)
}

pub fn not_served(manifest: &Manifest) -> Failure {
    Reason::InvalidTemplate.because(format!(
        "cannot apply {manifest}: the cluster does not serve that kind at {}; see `kubectl \
         api-resources`",
        manifest.api_version()
    ))
}

/// A kind of the core group, which needs no discovery.
pub fn core_kind(kind: &str, namespace: Option<&str>) -> Collection {
    let kind = Kind {
        group: String::new(),
        version: "v1".to_owned(),
        name: kind.to_owned(),
        plural: format!("{}s", kind.to_lowercase()),
        namespaced: namespace.is_some(),
    };
    Collection::new(kind, namespace.unwrap_or_default())
}

fn taken(manifest: &Manifest, owner: Option<&str>) -> Failure {
    let whose = owner.map_or("is not this topology's".to_owned(), |owner| {
        format!("belongs to topology {owner}")
    });
    Reason::TopologyConflict.because(format!("{manifest} exists and {whose}; use another name"))
}
