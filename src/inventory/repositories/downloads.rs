//! Downloading files from repositories, and from nowhere else.

use std::cmp::Reverse;
use std::sync::Arc;

use formats::blob::Blob;
use formats::location::Location;
use tokio::sync::Semaphore;
use tools::http;
use tools::http::Origin;

use super::{DownloadLimits, Repositories, errors};
use crate::failure::{Failure, Reason};
use crate::inventory::artifacts::sha256_of;

pub struct RemoteFile {
    pub place: Place,
    pub sha256: Option<String>,
}

pub enum Place {
    Repository { name: String, path: String },
    Url(Location),
}

/// A file that may be downloaded, with all the places that its redirects may lead to.
#[derive(Clone)]
pub struct Download {
    pub(super) url: Location,
    pub(super) sha256: Option<String>,
    /// The allowed origins, in order of preference where several contain a URL.
    pub(super) sites: Vec<Origin>,
    pub(super) limits: DownloadLimits,
    pub(super) turns: Arc<Semaphore>,
}

impl Repositories {
    pub async fn locate(&self, file: RemoteFile) -> Result<Download, Failure> {
        let mut sites = self.sites().await?;
        let url = match file.place {
            Place::Url(url) => url,
            Place::Repository { name, path } => {
                let site = self.get(&name).await?.site;
                let url = within(&site, &site.root, &path)?;
                sites.insert(0, site);
                url
            }
        };
        Ok(Download {
            url,
            sha256: file.sha256,
            sites,
            limits: self.limits,
            turns: self.turns.clone(),
        })
    }

    /// Locates a file on a model's Charmhub, and allows that host too. A repository on the host
    /// takes precedence, which is how a private Charmhub gets its CA.
    pub async fn locate_on_charmhub(
        &self,
        charmhub: &Location,
        url: Location,
        sha256: String,
    ) -> Result<Download, Failure> {
        let mut sites = self.sites().await?;
        sites.push(Origin::public(charmhub.origin()));
        Ok(Download {
            url,
            sha256: Some(sha256),
            sites,
            limits: self.limits,
            turns: self.turns.clone(),
        })
    }

    /// The origins of all repositories, with the deepest path first.
    pub(super) async fn sites(&self) -> Result<Vec<Origin>, Failure> {
        let mut sites: Vec<Origin> =
            self.all().await?.into_iter().map(|repository| repository.site).collect();
        sites.sort_by_key(|site| Reverse(site.root.depth()));
        Ok(sites)
    }
}

impl Download {
    /// Lowers the limit on its size.
    pub fn within(mut self, max_bytes: u64) -> Self {
        self.limits.max_bytes = self.limits.max_bytes.min(max_bytes);
        self
    }

    pub async fn content(&self) -> Result<Blob, Failure> {
        let content = self.get(&self.url).await?;
        let Some(expected) = &self.sha256 else { return Ok(content) };
        let actual = sha256_of(&content).await?;
        if !actual.eq_ignore_ascii_case(expected) {
            return Err(Reason::DigestMismatch.because(format!(
                "{} has the SHA-256 {actual}, and not {expected}; find out why before you use it",
                self.url
            )));
        }
        Ok(content)
    }

    /// Downloads a file by its path relative to this file. Both must be in the same repository.
    pub async fn neighbour(&self, path: &str) -> Result<Blob, Failure> {
        let home = self.sites.iter().find(|site| site.root.contains(&self.url));
        let home = home.ok_or_else(|| errors::explain(&self.url, http::Fault::NotAllowed))?;
        self.get(&within(home, &self.url, path)?).await
    }

    pub(super) async fn get(&self, url: &Location) -> Result<Blob, Failure> {
        let _turn = self.turns.acquire().await;
        let content = http::download(&self.sites, url, self.limits).await;
        content.map_err(|error| errors::of_download(url, error))
    }
}

fn within(site: &Origin, from: &Location, path: &str) -> Result<Location, Failure> {
    let problem = match from.file(path) {
        Ok(url) if site.root.contains(&url) => return Ok(url),
        Ok(_) => format!("it leads out of the repository at {}", site.root),
        Err(error) => error.to_string(),
    };
    Err(Reason::InvalidSource.because(format!("the path {path:?} cannot be used: {problem}")))
}
