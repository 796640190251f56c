//! Reads any source as a bundle with its local charms. A lone charm is a bundle of one.
//!
//! This file gets the bytes, and `read` makes sense of them.

mod download;
mod files;
mod inspect;
mod overrides;
mod read;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use formats::blob::Blob;
use formats::bundle::{Application, Bundle, CharmSource, CharmhubCharm, Parameters, Purpose};
use formats::chart::Chart;
use formats::names::Base;
use juju::Model;
use tokio::sync::OwnedSemaphorePermit;

pub use self::files::LocalCharm;
pub use self::overrides::MAX_OVERLAYS;
pub use self::read::{Fetched, Main, Reading, overlay_references};
use crate::failure::{Failure, Reason};
use crate::inventory::artifacts::{Artifacts, Content, MAX_SOURCE_BYTES};
use crate::inventory::repositories::{RemoteFile, Repositories};
use crate::inventory::workloads::Overrides;

pub struct Source {
    pub kind: SourceKind,
    /// Where the bundle file or the archive is among `files`. It may be empty.
    pub path: String,
    pub overlays: Vec<Overlay>,
    /// What the bundle and its overlays refer to, by clean path.
    pub files: BTreeMap<String, Content>,
}

pub enum SourceKind {
    /// A bundle's text, or an archive of a bundle or charm.
    Sent(Content),
    /// A bundle's text or an archive, to be downloaded from a repository.
    Remote(RemoteFile),
    /// A charm, or a bundle.
    Charmhub { charm: CharmhubCharm, base: Option<Base> },
}

/// Where a source's bytes may come from.
#[derive(Clone, Copy)]
pub struct Suppliers<'a> {
    pub artifacts: &'a Artifacts,
    pub repositories: &'a Repositories,
    /// A model through which to ask Charmhub. Without one, every Charmhub name is taken for a
    /// charm.
    pub charmhub: Option<&'a Model>,
}

#[derive(Clone)]
pub struct Overlay {
    /// The path that the overlay's includes and local charms are relative to. It may be empty.
    pub path: String,
    pub bytes: Bytes,
}

/// What a request sets over all that its source says.
#[derive(Default)]
pub struct Amendments {
    pub applications: BTreeMap<String, Parameters>,
    /// An earlier request's parameters. They lie beneath this one's, and may name applications that
    /// have left the bundle.
    pub carried: BTreeMap<String, Parameters>,
    /// The number of units for each application whose source states none.
    pub earlier_counts: BTreeMap<String, u32>,
    /// A lone charm has no way to ask for trust, so it gets it if the caller consents.
    pub trust: bool,
}

pub struct Loaded {
    pub bundle: Bundle,
    /// The local charms, by the path that `CharmSource::Local` holds.
    pub charms: BTreeMap<String, LocalCharm>,
    /// The resource files, by the path that `Resource::File` holds.
    pub files: BTreeMap<String, Blob>,
    pub is_lone_charm: bool,
    /// The applications whose number of units nothing states.
    pub uncounted: BTreeSet<String>,
    /// What the request laid over its source.
    pub overrides: Overrides,
    /// Held for as long as the scratch files are.
    _turn: Option<OwnedSemaphorePermit>,
}

impl Loaded {
    /// The application's charm, if it is a local one.
    pub fn charm_of(&self, application: &str) -> Option<&LocalCharm> {
        match &self.bundle.applications.get(application)?.charm {
            CharmSource::Local(path) => self.charms.get(path),
            CharmSource::Charmhub(_) => None,
        }
    }
}

impl Source {
    pub async fn load(
        self,
        suppliers: Suppliers<'_>,
        amendments: Amendments,
    ) -> Result<Loaded, Failure> {
        let (fetched, _turn) = self.fetch(suppliers, Purpose::Deploy).await?;
        if fetched.chart().await?.is_some() {
            let problem =
                "it is a Helm chart; install it as an instance of its own, and name a namespace";
            return Err(invalid(problem.to_owned()));
        }
        let mut overrides = fetched.keep_overlays(suppliers.artifacts).await?;
        overrides.add_parameters(amendments.carried.clone());
        overrides.add_parameters(amendments.applications.clone());
        let read = move || fetched.read(amendments, Purpose::Deploy);
        let Reading { outline, charms, files, is_lone_charm, uncounted, .. } =
            tokio::task::spawn_blocking(read).await??;
        let bundle = outline.into_bundle();
        let bundle = bundle.ok_or_else(|| invalid("an application has no `charm`".to_owned()))?;
        overrides.parameters.retain(|name, _| bundle.applications.contains_key(name));
        Ok(Loaded { bundle, charms, files, is_lone_charm, uncounted, overrides, _turn })
    }

    /// Reads a source that must be one charm, as the application that it would be by default.
    pub async fn load_charm(
        self,
        suppliers: Suppliers<'_>,
    ) -> Result<(Application, Option<LocalCharm>), Failure> {
        if !self.overlays.is_empty() {
            let problem = "this call takes one charm as it is; use its own fields, or use Install";
            return Err(Failure::invalid_field("source.overlays", problem));
        }
        let Loaded { bundle, charms, is_lone_charm, .. } =
            self.load(suppliers, Amendments::default()).await?;
        let application = bundle.applications.into_values().next().filter(|_| is_lone_charm);
        let application = application.ok_or_else(|| {
            invalid("the source is a bundle; send one charm, or use Install".to_owned())
        })?;
        Ok((application, charms.into_values().next()))
    }

    pub fn is_on_charmhub(&self) -> bool {
        matches!(self.kind, SourceKind::Charmhub { .. })
    }

    /// Fetches all of the source's bytes, and gives the turn in which to read them.
    pub async fn fetch(
        self,
        suppliers: Suppliers<'_>,
        purpose: Purpose,
    ) -> Result<(Fetched, Option<OwnedSemaphorePermit>), Failure> {
        let Self { kind, path, overlays, files } = self;
        let mut size = 0;
        for content in files.values() {
            size += content.size(suppliers.artifacts).await?;
        }
        require_within_limit(size)?;

        let (mut home, mut turn) = (None, None);
        let main = match kind {
            SourceKind::Sent(content) => {
                turn = suppliers.artifacts.turn().await;
                Main::File(content.blob(suppliers.artifacts).await?)
            }
            SourceKind::Remote(file) => {
                Main::File(home.insert(suppliers.repositories.locate(file).await?).content().await?)
            }
            SourceKind::Charmhub { charm, base } => {
                download::from_charmhub(suppliers, charm, base, purpose).await?
            }
        };
        // A slow download must not hold a turn.
        if turn.is_none() {
            turn = suppliers.artifacts.turn().await;
        }
        let mut fetched = Fetched { main, path, overlays, files: BTreeMap::new(), readme: None };
        for (path, content) in files {
            fetched.add_file(path, content.blob(suppliers.artifacts).await?)?;
        }
        if let Some(home) = home {
            fetched = download::neighbours(&home, fetched, purpose).await?;
        }
        Ok((fetched, turn))
    }
}

impl Fetched {
    /// The source's archive, if that is a Helm chart.
    pub async fn chart(&self) -> Result<Option<Blob>, Failure> {
        let Main::File(blob) = &self.main else { return Ok(None) };
        let blob = blob.clone();
        Ok(tokio::task::spawn_blocking(|| Chart::looks_like_one(&blob)?.then_some(blob)).await?)
    }

    fn add_file(&mut self, path: String, content: Blob) -> Result<(), Failure> {
        self.files.insert(path, content);
        require_within_limit(self.files.values().map(Blob::size).sum())
    }
}

fn require_within_limit(size: u64) -> Result<(), Failure> {
    if size > MAX_SOURCE_BYTES {
        let limit = MAX_SOURCE_BYTES >> 30;
        let message = format!("the source's files exceed the limit of {limit} GiB in all");
        return Err(Reason::LimitExceeded.because(message));
    }
    Ok(())
}

pub fn invalid(problem: String) -> Failure {
    Reason::InvalidSource.because(problem).in_field("source")
}
