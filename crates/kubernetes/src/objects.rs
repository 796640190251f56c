//! Reading objects of any kind, as JSON.

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::api::{GetParams, ListParams, WatchEvent, WatchParams};
use kube::core::{ListMeta, Request};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Error, Kind, Selector, with_timeout};

const PAGE_SIZE: u32 = 500;
/// The API server ends each watch after this long. It is the most that `kube` allows.
const WATCH_LIFETIME: Duration = Duration::from_secs(290);

pub type Object = Arc<Value>;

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

pub(super) struct Listing {
    pub objects: Vec<Object>,
    pub version: String,
}

pub(super) enum Change {
    Present(Object),
    Deleted(Object),
    /// A bookmark, which shows only that the watch is alive.
    None,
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
    pub(super) async fn list(
        &self,
        client: &kube::Client,
        filter: Option<&Filter>,
    ) -> Result<Listing, Error> {
        #[derive(Deserialize)]
        struct Page {
            metadata: ListMeta,
            items: Option<Vec<Value>>,
        }
        let (field_selector, label_selector) = Filter::selectors(filter);
        let mut params = ListParams {
            field_selector,
            label_selector,
            limit: Some(PAGE_SIZE),
            ..ListParams::default()
        };
        let mut objects = Vec::new();
        loop {
            let page: Page = with_timeout(client.request(self.request().list(&params)?)).await?;
            objects.extend(page.items.into_iter().flatten().map(|item| self.tidy(item)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(Listing {
                    objects,
                    version: page.metadata.resource_version.unwrap_or_default(),
                });
            }
        }
    }

    pub(super) async fn get(
        &self,
        client: &kube::Client,
        name: &str,
    ) -> Result<Option<Object>, Error> {
        Ok(self.get_whole(client, name).await?.map(|object| self.tidy(object)))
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
        version: &str,
    ) -> Result<impl Stream<Item = Result<Change, Error>>, Error> {
        let (field_selector, label_selector) = Filter::selectors(filter);
        let timeout = Some(WATCH_LIFETIME.as_secs() as u32);
        let params =
            WatchParams { field_selector, label_selector, timeout, ..WatchParams::default() };
        let events =
            with_timeout(client.request_events::<Value>(self.request().watch(&params, version)?))
                .await?;
        Ok(events.map(|event| match event? {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                Ok(Change::Present(self.tidy(object)))
            }
            WatchEvent::Deleted(object) => Ok(Change::Deleted(Arc::new(object))),
            WatchEvent::Bookmark(_) => Ok(Change::None),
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
    fn tidy(&self, mut object: Value) -> Object {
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
        Arc::new(object)
    }
}

impl From<kube::core::request::Error> for Error {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Unusable(error.to_string())
    }
}
