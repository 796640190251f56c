//! The named locations that the server may download from, and downloading from them.

mod charts;
mod downloads;
mod errors;

use std::collections::BTreeMap;
use std::sync::Arc;

use formats::listing;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use store::{Record, RecordKey, Store};
use tokio::sync::Semaphore;
use tools::http as client;
pub use tools::http::Limits as DownloadLimits;
use tools::http::{Credentials, Fault, Origin};

pub use self::charts::RemoteChart;
pub use self::downloads::{Download, Place, RemoteFile};
use crate::engine::Claim;
use crate::failure::{Failure, Reason};
use crate::proto;
use crate::proto::RepositoryAuthentication;

const COLLECTION: &str = "repositories";
/// Each download takes a connection and a scratch file.
const DOWNLOADS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub struct Repositories {
    store: Store,
    limits: DownloadLimits,
    turns: Arc<Semaphore>,
    /// The configuration file's repositories. An added repository of the same name takes
    /// precedence.
    declared: Arc<BTreeMap<String, Origin>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Repository {
    pub name: String,
    pub site: Origin,
}

impl Repositories {
    pub fn new(store: Store, limits: DownloadLimits) -> Self {
        Self {
            store,
            limits,
            turns: Semaphore::new(DOWNLOADS_AT_ONCE).into(),
            declared: Arc::default(),
        }
    }

    /// Adds the configuration file's repositories, and connects to nothing.
    pub async fn declaring(self, declared: BTreeMap<String, Origin>) -> Result<Self, Failure> {
        for (name, site) in &declared {
            if self.find(name).await?.is_some() {
                tracing::warn!("the added repository {name} hides the configuration file's");
            }
            if site.credentials.is_some() && !site.root.is_secure() {
                tracing::warn!(
                    "the credentials of repository {name} travel unencrypted; prefer https"
                );
            }
        }
        Ok(Self { declared: declared.into(), ..self })
    }

    pub async fn get(&self, name: &str) -> Result<Repository, Failure> {
        if let Some(repository) = self.find(name).await? {
            return Ok(repository);
        }
        if let Some(site) = self.declared.get(name) {
            return Ok(Repository { name: name.to_owned(), site: site.clone() });
        }
        let known = listing(self.all().await?.iter().map(|repository| &repository.name));
        let message = format!("there is no repository {name:?} (there are: {known})");
        Err(Reason::RepositoryNotFound.because(message))
    }

    /// Lists the repositories whose names come after `after`.
    pub async fn list(&self, after: &str, limit: u32) -> Result<Vec<Repository>, Failure> {
        let payloads = self.store.records(COLLECTION, after, limit).await?;
        let mut sites = BTreeMap::clone(&self.declared);
        sites.retain(|name, _| name.as_str() > after);
        for payload in payloads {
            let Repository { name, site } = decode(&payload)?;
            sites.insert(name, site);
        }
        let listed = sites.into_iter().take(limit as usize);
        Ok(listed.map(|(name, site)| Repository { name, site }).collect())
    }

    pub async fn refuse_declared(&self, name: &str) -> Result<(), Failure> {
        if !self.declared.contains_key(name) || self.find(name).await?.is_some() {
            return Ok(());
        }
        let message = format!(
            "repository {name} is from the server's configuration file; change it there, and \
             restart the server"
        );
        Err(Reason::RepositoryReadOnly.because(message).in_field("name"))
    }

    pub async fn all(&self) -> Result<Vec<Repository>, Failure> {
        self.list("", u32::MAX).await
    }

    pub async fn find(&self, name: &str) -> Result<Option<Repository>, Failure> {
        self.store.record(&key(name)).await?.map(|payload| decode(&payload)).transpose()
    }

    /// Probes a repository. Many servers list no folders, so 403 and 404 count as healthy.
    pub async fn check(&self, site: &Origin) -> Result<StatusCode, Failure> {
        let site = &match site.is_registry {
            true => self.registry_api(site).await?,
            false => site.clone(),
        };
        let fault = match client::probe(site, self.limits).await {
            Ok(status) if status == StatusCode::UNAUTHORIZED || status.is_server_error() => {
                Fault::Status(status)
            }
            Ok(status) => return Ok(status),
            Err(fault) => fault,
        };
        Err(errors::explain(&site.root, fault).within(&format!("cannot use {}: ", site.root)))
    }
}

impl Repository {
    pub fn view(&self) -> proto::Repository {
        let authentication = match self.site.credentials {
            None => RepositoryAuthentication::None,
            Some(Credentials::Basic { .. }) => RepositoryAuthentication::Basic,
            Some(Credentials::Bearer { .. }) => RepositoryAuthentication::Token,
        };
        proto::Repository {
            name: self.name.clone(),
            url: self.site.url(),
            authentication: authentication.into(),
            has_ca_certificate: self.site.ca_certificate.is_some(),
        }
    }

    pub fn record(&self) -> Result<Record, Failure> {
        Ok(Record::json(key(&self.name), self)?)
    }
}

pub fn key(name: &str) -> RecordKey {
    RecordKey { collection: COLLECTION.to_owned(), name: name.to_owned() }
}

fn decode(payload: &[u8]) -> Result<Repository, Failure> {
    Ok(Record::decode("repository", payload)?)
}

pub fn claim(name: &str) -> Claim {
    Claim::on(name).locking(format!("repository {name}"))
}
