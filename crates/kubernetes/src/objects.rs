//! Reading objects of any kind, as JSON.

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::api::{GetParams, ListParams, WatchEvent, WatchParams};
use kube::core::{ListMeta, Request};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Error, Kind, Selector, with_timeout};

const PAGE_SIZE: u32 = 500;
/// The API server ends each watch after this long. It is the most that `kube` allows.
const WATCH_LIFETIME: Duration = Duration::from_secs(290);

pub type Object = Arc<Value>;
/// Reduces an object to what its reader needs, so that no collection is ever held whole.
pub type Digest<T> = Arc<dyn Fn(&Value) -> T + Send + Sync>;

/// The objects of one kind in one namespace, or in the cluster for a kind that has none.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Collection {
    pub kind: Kind,
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Filter {
    Name(String),
    Labels(Selector),
}

pub(super) struct Listing<T> {
    pub objects: Vec<(String, T)>,
    /// `None` from a server whose versions are not numbers, and so cannot be compared.
    pub version: Option<u64>,
}

pub(super) struct Change {
    pub version: u64,
    /// `None` for a bookmark, which shows only how far the watch has come.
    pub object: Option<Value>,
    pub is_deleted: bool,
}

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Option<Vec<Box<RawValue>>>,
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

impl Filter {
    /// Takes only a name that cannot be mistaken for part of a path or of a field selector.
    pub fn name(name: &str) -> Result<Self, String> {
        let plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:@+".contains(&byte));
        if !plain || matches!(name, "" | "." | "..") || name.len() > 253 {
            return Err(format!(
                "{name:?} is not an object's name; use letters, digits, `-`, `.`, `_` and `:`"
            ));
        }
        Ok(Self::Name(name.to_owned()))
    }

    /// The filter as a field selector and a label selector.
    pub(super) fn selectors(filter: Option<&Self>) -> (Option<String>, Option<String>) {
        match filter {
            Some(Self::Name(name)) => (Some(format!("metadata.name={name}")), None),
            Some(Self::Labels(selector)) => (None, Some(selector.to_string())),
            None => (None, None),
        }
    }
}

/// The text is meant to follow a kind, as in `deploy/web` or `pods with app=web`.
impl std::fmt::Display for Filter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Name(name) => write!(f, "/{name}"),
            Self::Labels(selector) => write!(f, " with {selector}"),
        }
    }
}

impl Collection {
    pub fn new(kind: Kind, namespace: &str) -> Self {
        Self { namespace: kind.namespaced.then(|| namespace.to_owned()), kind }
    }

    /// A consistent read: it shows every change that was made before the call.
    pub(super) async fn list<T: Send + 'static>(
        &self,
        client: &kube::Client,
        filter: &Filter,
        digest: &Digest<T>,
    ) -> Result<Listing<T>, Error> {
        let (mut params, mut objects) = (list_params(Some(filter), PAGE_SIZE), Vec::new());
        loop {
            let text = with_timeout(client.request_text(self.request().list(&params)?)).await?;
            let (collection, digest) = (self.clone(), digest.clone());
            let (page, digests) = blocking(move || {
                let Page { metadata, items } = serde_json::from_str(&text)?;
                let digest = |item: Box<RawValue>| {
                    let object = collection.tidy(item.get().parse()?);
                    Ok((name_of(&object).to_owned(), digest(&object)))
                };
                let digests = items.into_iter().flatten().map(digest);
                Ok((metadata, digests.collect::<serde_json::Result<Vec<_>>>()?))
            })
            .await?;
            objects.extend(digests);
            params.continue_token = page.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(Listing { objects, version: number(page.resource_version.as_deref()) });
            }
        }
    }

    /// The present resource version, from which a watch can begin.
    pub(super) async fn version(
        &self,
        client: &kube::Client,
        filter: Option<&Filter>,
    ) -> Result<u64, Error> {
        let request = self.request().list(&list_params(filter, 1))?;
        let page: Page = with_timeout(client.request(request)).await?;
        number(page.metadata.resource_version.as_deref()).ok_or_else(unnumbered)
    }

    pub(super) async fn get<T: Send + 'static>(
        &self,
        client: &kube::Client,
        name: &str,
        digest: &Digest<T>,
    ) -> Result<Option<T>, Error> {
        let object = self.get_whole(client, name).await?.map(|object| self.tidy(object));
        let digest = digest.clone();
        blocking(move || Ok(object.map(|object| digest(&object)))).await
    }

    pub(super) async fn get_whole(
        &self,
        client: &kube::Client,
        name: &str,
    ) -> Result<Option<Value>, Error> {
        match with_timeout(client.request(self.request().get(name, &GetParams::default())?)).await {
            Err(error) if error.is(http::StatusCode::NOT_FOUND) => Ok(None),
            object => object.map(Some),
        }
    }

    /// The changes after `version`. However the stream ends, more may follow.
    pub(super) async fn watch(
        &self,
        client: &kube::Client,
        filter: Option<&Filter>,
        version: u64,
    ) -> Result<impl Stream<Item = Result<Change, Error>>, Error> {
        let (field_selector, label_selector) = Filter::selectors(filter);
        let timeout = Some(WATCH_LIFETIME.as_secs() as u32);
        let params =
            WatchParams { field_selector, label_selector, timeout, ..WatchParams::default() };
        let request = self.request().watch(&params, &version.to_string())?;
        let events = with_timeout(client.request_events::<Value>(request)).await?;
        let change = |object: Value, is_deleted| {
            let version = number(object["metadata"]["resourceVersion"].as_str());
            let object = Some(self.tidy(object));
            Ok(Change { version: version.ok_or_else(unnumbered)?, object, is_deleted })
        };
        Ok(events.map(move |event| match event? {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => change(object, false),
            WatchEvent::Deleted(object) => change(object, true),
            WatchEvent::Bookmark(mark) => {
                let version =
                    number(Some(&mark.metadata.resource_version)).ok_or_else(unnumbered)?;
                Ok(Change { version, object: None, is_deleted: false })
            }
            WatchEvent::Error(refusal) => Err((*refusal).into()),
        }))
    }

    pub(super) fn request(&self) -> Request {
        let root = if self.kind.group.is_empty() { "api" } else { "apis" };
        let scope =
            self.namespace.as_ref().map(|name| format!("namespaces/{name}/")).unwrap_or_default();
        Request::new(format!("/{root}/{}/{scope}{}", self.kind.api_version(), self.kind.plural))
    }

    /// Adds the type, which a list's items lack, and drops what is bulky or secret and says
    /// nothing about health.
    pub(super) fn tidy(&self, mut object: Value) -> Value {
        if let Some(fields) = object.as_object_mut() {
            fields.retain(|key, _| !matches!(key.as_str(), "data" | "binaryData"));
            fields.insert("apiVersion".to_owned(), self.kind.api_version().into());
            fields.insert("kind".to_owned(), self.kind.name.clone().into());
        }
        for bulk in [
            "/metadata/managedFields",
            "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration",
        ] {
            object.pointer_mut(bulk).map(Value::take);
        }
        object
    }
}

/// Digests objects that are given as JSON text.
pub(super) async fn digest_all<T: Send + 'static>(
    digest: &Digest<T>,
    objects: Vec<(String, Option<Arc<str>>)>,
) -> Result<Vec<(String, Option<T>)>, Error> {
    let digest = digest.clone();
    let one = move |(name, text): (String, Option<Arc<str>>)| {
        let object = text.map(|text| text.parse()).transpose()?;
        Ok((name, object.map(|object| digest(&object))))
    };
    blocking(move || objects.into_iter().map(one).collect()).await
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> serde_json::Result<T> + Send + 'static,
) -> Result<T, Error> {
    let ended = tokio::task::spawn_blocking(work).await;
    let read = ended.map_err(|_| Error::Unusable("an object could not be judged".to_owned()))?;
    Ok(read.map_err(kube::Error::SerdeError)?)
}

fn list_params(filter: Option<&Filter>, limit: u32) -> ListParams {
    let (field_selector, label_selector) = Filter::selectors(filter);
    ListParams { field_selector, label_selector, limit: Some(limit), ..ListParams::default() }
}

fn number(version: Option<&str>) -> Option<u64> {
    version?.parse().ok()
}

fn unnumbered() -> Error {
    Error::Unusable("the API server gave a resource version that is not a number".to_owned())
}

impl From<kube::core::request::Error> for Error {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Unusable(error.to_string())
    }
}
