//! Finds the kind behind any of kubectl's spellings. Version, plural and scope all come from the
//! API server, so a kind that is newer than this program needs nothing from it.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Cluster, Error, with_timeout};

/// A server that lacks aggregated discovery answers with the second form.
const ACCEPT: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";
/// How long a resolved kind is cached.
const TRUSTED_FOR: Duration = Duration::from_secs(2);
const CONCURRENT_READS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Kind {
    pub group: String,
    pub version: String,
    pub name: String,
    pub plural: String,
    pub namespaced: bool,
}

#[derive(Debug, PartialEq)]
pub enum Resolution {
    Found(Kind),
    NotServed,
    /// The full spellings of the candidates.
    Ambiguous(Vec<String>),
}

/// The latest reading and when it began. Callers queue on the lock, and so share one reading.
#[derive(Default)]
pub(super) struct Discovery(Mutex<Option<(Instant, Catalogue)>>);

/// The served kinds, in the server's order of preference.
type Catalogue = Result<Arc<[Served]>, Error>;

struct Served {
    kind: Kind,
    aliases: Vec<String>,
}

impl Kind {
    /// A kind of the core group, which every API server has.
    pub fn core(name: &str, plural: &str, namespaced: bool) -> Self {
        let [group, version, name, plural] = ["", "v1", name, plural].map(str::to_owned);
        Self { group, version, name, plural, namespaced }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// A spelling that means this kind at whichever version the server prefers.
    pub fn spelling(&self) -> String {
        if self.group.is_empty() {
            self.plural.clone()
        } else {
            format!("{}.{}", self.plural, self.group)
        }
    }

    fn is_built_in(&self) -> bool {
        !self.group.contains('.') || self.group.ends_with(".k8s.io")
    }
}

impl Cluster {
    /// An answer other than `Found` rests on a reading that began at `not_before` or later.
    pub async fn resolve(&self, spelling: &str, not_before: Instant) -> Result<Resolution, Error> {
        let mut latest = self.discovery.0.lock().await;
        if let Some((began, catalogue)) = &*latest {
            let known = catalogue.clone().map(|catalogue| resolve(&catalogue, spelling));
            if *began >= not_before
                || matches!(known, Ok(Resolution::Found(_))) && began.elapsed() < TRUSTED_FOR
            {
                return known;
            }
        }
        let began = Instant::now();
        let catalogue = self.read_catalogue().await;
        *latest = Some((began, catalogue.clone()));
        Ok(resolve(&catalogue?, spelling))
    }

    async fn read_catalogue(&self) -> Catalogue {
        let (core, named) =
            tokio::try_join!(self.document::<Index>("/api"), self.document::<Index>("/apis"))?;
        let mut served = Vec::new();
        for group in core.items.into_iter().chain(named.items) {
            for version in group.versions {
                let resources = version.resources.into_iter();
                served.extend(
                    resources
                        .map(|resource| resource.served(&group.metadata.name, &version.version)),
                );
            }
        }

        let core_versions = core.versions.into_iter().map(|version| (String::new(), version));
        let named_versions = named.groups.into_iter().flat_map(|group| {
            group.versions.into_iter().map(move |entry| (group.name.clone(), entry.version))
        });
        let reads: Vec<_> = core_versions
            .chain(named_versions)
            .map(|(group, version)| self.read_group(group, version))
            .collect();
        served.extend(stream::iter(reads).buffered(CONCURRENT_READS).try_concat().await?);
        Ok(served.into())
    }

    async fn read_group(&self, group: String, version: String) -> Result<Vec<Served>, Error> {
        let path = if group.is_empty() {
            format!("/api/{version}")
        } else {
            format!("/apis/{group}/{version}")
        };
        let resources = match self.document::<Version>(&path).await {
            // One broken extension server must not hide all other kinds.
            Err(Error::Refused { .. }) if !group.is_empty() => Vec::new(),
            listed => listed?.resources,
        };
        let whole_objects =
            resources.into_iter().filter(|resource| !resource.resource.contains('/'));
        Ok(whole_objects.map(|resource| resource.served(&group, &version)).collect())
    }

    async fn document<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        let request =
            http::Request::get(path).header(http::header::ACCEPT, ACCEPT).body(Vec::new());
        with_timeout(self.client.request(request.map_err(kube::Error::HttpError)?)).await
    }
}

/// Takes `name`, `name.group` and `name.version.group`, where `name` is a plural, a kind or a
/// short name in any letter case.
fn resolve(catalogue: &[Served], spelling: &str) -> Resolution {
    let spelling = spelling.to_lowercase();
    let (name, qualifier) =
        spelling.split_once('.').map_or((&*spelling, None), |(n, q)| (n, Some(q)));
    let mut candidates: Vec<&Kind> = Vec::new();
    for Served { kind, aliases } in catalogue {
        let versioned = |qualifier: &str| {
            qualifier.split_once('.').unwrap_or((qualifier, "")) == (&kind.version, &kind.group)
        };
        if aliases.iter().any(|alias| alias == name)
            && qualifier.is_none_or(|qualifier| qualifier == kind.group || versioned(qualifier))
            && !candidates.iter().any(|earlier| earlier.spelling() == kind.spelling())
        {
            candidates.push(kind);
        }
    }
    // As with kubectl, a provider's `Service` or `Deployment` does not shadow Kubernetes' own.
    match (candidates.iter().find(|kind| kind.is_built_in()), candidates.as_slice()) {
        (Some(kind), _) | (None, [kind]) => Resolution::Found((*kind).clone()),
        (None, []) => Resolution::NotServed,
        (None, several) => {
            Resolution::Ambiguous(several.iter().map(|kind| kind.spelling()).collect())
        }
    }
}

/// `/api` or `/apis`: `items` in the aggregated form, and otherwise only the names of versions.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Index {
    items: Vec<Group>,
    versions: Vec<String>,
    groups: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: GroupMetadata,
    name: String,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupMetadata {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    resources: Vec<Resource>,
}

/// A resource, with the fields of both aggregated and legacy discovery.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    #[serde(alias = "name")]
    resource: String,
    #[serde(alias = "singularName")]
    singular_resource: String,
    short_names: Vec<String>,
    response_kind: Option<ResponseKind>,
    scope: String,
    kind: String,
    namespaced: bool,
}

#[derive(Deserialize)]
struct ResponseKind {
    kind: String,
}

impl Resource {
    fn served(self, group: &str, version: &str) -> Served {
        let name = self.response_kind.map_or(self.kind, |response| response.kind);
        let mut aliases = self.short_names;
        aliases.extend([self.resource.clone(), self.singular_resource, name.to_lowercase()]);
        let namespaced = self.namespaced || self.scope == "Namespaced";
        let (group, version) = (group.to_owned(), version.to_owned());
        Served { kind: Kind { group, version, name, plural: self.resource, namespaced }, aliases }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn served(group: &str, version: &str, kind: &str) -> Served {
        let short_names = vec![kind[..3].to_lowercase()];
        let resource = format!("{}s", kind.to_lowercase());
        Resource { resource, kind: kind.to_owned(), short_names, ..Resource::default() }
            .served(group, version)
    }

    #[test]
    fn spellings_resolve_as_with_kubectl() {
        let catalogue = [
            served("gateway.example.com", "v1", "Deployment"),
            served("apps", "v1", "Deployment"),
            served("a.example.com", "v2", "Cluster"),
            served("a.example.com", "v1", "Cluster"),
            served("b.example.com", "v1", "Cluster"),
        ];
        let found = |spelling| match resolve(&catalogue, spelling) {
            Resolution::Found(kind) => kind.api_version(),
            other => format!("{other:?}"),
        };
        for spelling in
            ["dep", "Deployment", "deployments", "deployment.apps", "Deployment.v1.apps"]
        {
            assert_eq!(found(spelling), "apps/v1", "{spelling}");
        }
        assert_eq!(found("clusters.a.example.com"), "a.example.com/v2");
        assert_eq!(found("clusters.v1.a.example.com"), "a.example.com/v1");
        assert_eq!(
            found("cluster"),
            r#"Ambiguous(["clusters.a.example.com", "clusters.b.example.com"])"#
        );
        assert_eq!(found("clusters.example.com"), "NotServed");
    }
}
