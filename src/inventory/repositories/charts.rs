//! Finding a chart's archive in a Helm repository or an OCI registry.

use std::collections::BTreeSet;

use bytes::Bytes;
use formats::chart::index::{self, Index, Wanted};
use formats::listing;
use formats::location::Location;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tools::http::{Fault, Origin, registry};

use super::{Download, Place, RemoteFile, Repositories, errors};
use crate::failure::{Failure, Reason};
use crate::inventory::artifacts::blocking;

const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
const MAX_DOCUMENT_BYTES: u64 = 4 << 20;
const TAGS_ON_A_PAGE: &str = "1000";
const MAX_TAG_PAGES: usize = 50;

pub struct RemoteChart {
    /// `None` if `name` is an `oci://` URL.
    pub repository: Option<String>,
    pub name: String,
    pub version: Wanted,
    pub sha256: Option<String>,
}

#[derive(Deserialize)]
struct Tags {
    tags: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Manifest {
    #[serde(default)]
    layers: Vec<Layer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: String,
}

impl Repositories {
    /// The download checks the caller's digest, or else the one that the repository lists.
    pub async fn locate_chart(&self, chart: RemoteChart) -> Result<Download, Failure> {
        let (site, path) = match &chart.repository {
            Some(name) => (self.get(name).await?.site, chart.name.clone()),
            None => self.registry_of(&chart.name).await?,
        };
        let found = if site.is_registry {
            self.in_registry(site, &path, &chart.version).await?
        } else {
            self.in_index(site, path, chart.version).await?
        };
        Ok(Download { sha256: chart.sha256.or(found.sha256), ..found })
    }

    /// The top of a registry's API, with credentials that it takes.
    pub(super) async fn registry_api(&self, site: &Origin) -> Result<Origin, Failure> {
        let root = site.root.redirected("/v2/").map_err(unusable_name)?;
        self.logged_in(&Origin { root: root.clone(), ..site.clone() }, &root).await
    }

    /// The registry that an `oci://` URL lies under, and the chart's path in it. The scheme is the
    /// registry's own.
    async fn registry_of(&self, url: &str) -> Result<(Origin, String), Failure> {
        let bare = |url: &str| url.split_once("://").unwrap_or_default().1.to_owned();
        let (wanted, mut sites) = (bare(url), self.sites().await?.into_iter());
        let found = sites.find_map(|site| {
            let path = wanted.strip_prefix(&bare(&site.url())).filter(|_| site.is_registry)?;
            Some((site, path.to_owned()))
        });
        found.ok_or_else(|| {
            let (folder, _) = url.rsplit_once('/').unwrap_or_default();
            let message = format!(
                "{url} lies under no registry; if you trust it, add one (charmline repository add \
                 NAME {folder})"
            );
            Reason::RepositoryRequired.because(message).with("url", folder)
        })
    }

    async fn in_index(
        &self,
        site: Origin,
        name: String,
        wanted: Wanted,
    ) -> Result<Download, Failure> {
        let url = site.root.file(index::FILE).map_err(unusable_name)?;
        let download = self.at(&url, site).await?;
        let content = download.clone().within(index::MAX_BYTES).content().await?;
        let choose = move || {
            let bytes = content
                .slice(0, index::MAX_BYTES)
                .map_err(|it| Reason::LimitExceeded.because(it))?;
            let Index { entries } = Index::read(&bytes).map_err(|problem| {
                Reason::RepositoryRefused.because(format!("{url} is no index of charts: {problem}"))
            })?;
            let versions = entries.get(&name).ok_or_else(|| {
                let known = listing(entries.keys());
                Reason::ChartNotFound
                    .because(format!("{url} has no chart {name} (it has: {known})"))
            })?;
            let chosen = wanted.choose(versions.iter().map(|entry| entry.version.as_str()));
            let chosen = chosen.map_err(|lack| no_version(&name, &lack))?;
            let entry = versions.iter().find(|entry| entry.version == chosen);
            let found = entry.and_then(|entry| {
                let digest = entry.digest.as_deref().filter(|digest| !digest.is_empty());
                let digest = digest.map(|digest| digest.trim_start_matches("sha256:").to_owned());
                Some((url.redirected(entry.urls.first()?).ok()?, digest))
            });
            let lack = || {
                format!(
                    "{url} has no HTTP URL for {name} {chosen}; if the chart has moved to a registry, add that"
                )
            };
            found.ok_or_else(|| Reason::RepositoryRefused.because(lack()))
        };
        let (url, sha256) = tokio::task::spawn_blocking(choose).await??;
        Ok(Download { url, sha256, ..download })
    }

    async fn in_registry(
        &self,
        site: Origin,
        name: &str,
        wanted: &Wanted,
    ) -> Result<Download, Failure> {
        let root = site.root.clone();
        let url = |rest: &str| {
            let url = root.file(&format!("{name}/{rest}")).map_err(unusable_name)?;
            root.contains(&url)
                .then_some(url)
                .ok_or_else(|| unusable_name("it leaves the registry"))
        };
        // A tag cannot have a plus sign, so Helm writes an underscore.
        let manifest_url = |version: &str| url(&format!("manifests/{}", version.replace('+', "_")));
        let first = wanted.exact().map_or_else(|| url("tags/list"), manifest_url)?;
        let download = self.at(&first, self.logged_in(&site, &first).await?).await?;
        let version = match wanted.exact() {
            Some(version) => version.to_owned(),
            None => {
                let versions =
                    Vec::from_iter(tags(&download).await?.iter().map(|it| it.replace('_', "+")));
                let chosen = wanted.choose(versions.iter().map(String::as_str));
                chosen.map_err(|lack| no_version(name, &lack))?.to_owned()
            }
        };
        let manifest: Manifest = document(&download, manifest_url(&version)?).await?;
        let layer = manifest.layers.iter().find(|layer| layer.media_type == CHART_LAYER);
        let sha256 =
            layer.and_then(|layer| layer.digest.strip_prefix("sha256:")).ok_or_else(|| {
                Reason::InvalidSource.because(format!("{name} {version} is not a Helm chart"))
            })?;
        let url = url(&format!("blobs/sha256:{sha256}"))?;
        Ok(Download { url, sha256: Some(sha256.to_owned()), ..download })
    }

    async fn logged_in(&self, site: &Origin, url: &Location) -> Result<Origin, Failure> {
        let logged_in = registry::log_in(site, &self.sites().await?, url, self.limits).await;
        logged_in.map_err(|error| {
            errors::explain(&error.at, error.fault)
                .within(&format!("cannot log in at {}: ", error.at))
        })
    }

    async fn at(&self, url: &Location, preferred: Origin) -> Result<Download, Failure> {
        let file = RemoteFile { place: Place::Url(url.clone()), sha256: None };
        let mut download = self.locate(file).await?;
        download.sites.insert(0, preferred);
        Ok(download)
    }
}

async fn tags(list: &Download) -> Result<BTreeSet<String>, Failure> {
    let (mut all, mut last) = (BTreeSet::new(), None::<String>);
    for _ in 0..MAX_TAG_PAGES {
        let query =
            [("n", TAGS_ON_A_PAGE)].into_iter().chain(last.as_deref().map(|it| ("last", it)));
        let page: Tags = document(list, list.url.clone().with_query(query)).await?;
        let (page, known) = (page.tags.unwrap_or_default(), all.len());
        last = page.last().cloned();
        all.extend(page);
        // A registry that has no pages gives all its tags again.
        if all.len() == known {
            return Ok(all);
        }
    }
    let message = format!("{} has too many tags to choose from; name a version in full", list.url);
    Err(Reason::LimitExceeded.because(message))
}

async fn document<T: DeserializeOwned>(within: &Download, url: Location) -> Result<T, Failure> {
    let content = match within.clone().within(MAX_DOCUMENT_BYTES).get(&url).await {
        Err(absent) if absent.reason == Reason::FileNotFound => {
            let message =
                format!("the registry has nothing at {url}; check the chart's name and version");
            return Err(Reason::ChartNotFound.because(message));
        }
        content => content?,
    };
    let bytes: Bytes = blocking(move || content.slice(0, MAX_DOCUMENT_BYTES)).await?;
    serde_json::from_slice(&bytes).map_err(|_| {
        errors::explain(&url, Fault::Unusable(format!("the answer from {url} is not a registry's")))
    })
}

fn no_version(chart: &str, lack: &str) -> Failure {
    Reason::ChartNotFound
        .because(format!("chart {chart} has {lack}"))
        .in_field("source.chart.version")
}

fn unusable_name(problem: impl std::fmt::Display) -> Failure {
    Failure::invalid_field("source.chart.name", problem)
}
