//! Reads any source as a bundle with its local charms. A lone charm is a bundle of one.

use std::collections::BTreeMap;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::failure::{Failure, Reason};
use crate::formats::archive::{self, Archive};
use crate::formats::bundle::{Application, Bundle, CharmSource, CharmhubCharm};
use crate::formats::charm::Charm;
use crate::formats::names::{self, Base};
use crate::formats::{listing, yaml};
use crate::workflows::artifacts::{Artifacts, MAX_ARTIFACT_BYTES};

const BUNDLE_FILE: &str = "bundle.yaml";
const MAX_BUNDLE_BYTES: u64 = 8 << 20;
/// All of a source's files are in memory while it is checked.
pub(super) const MAX_SOURCE_BYTES: usize = 2 << 30;

pub enum Source {
    /// A bundle's text, or an archive of a bundle or charm, with the files that it refers to.
    Sent {
        main: Content,
        files: BTreeMap<String, Content>,
    },
    Charmhub {
        charm: CharmhubCharm,
        base: Option<Base>,
    },
}

pub enum Content {
    Inline(Bytes),
    Artifact(String),
}

pub struct Loaded {
    pub bundle: Bundle,
    /// By path, as the bundle writes it.
    pub charms: BTreeMap<String, LocalCharm>,
    /// The files that the bundle's resources name.
    pub files: BTreeMap<String, Bytes>,
    pub is_lone_charm: bool,
}

pub struct LocalCharm {
    pub charm: Charm,
    pub zip: Bytes,
    pub sha256: String,
}

impl Source {
    /// A lone charm has no way to ask for trust, so it gets it if `trust` consents.
    pub async fn load(self, artifacts: &Artifacts, trust: bool) -> Result<Loaded, Failure> {
        let (main, files) = match self {
            Self::Sent { main, files } => (main, files),
            Self::Charmhub { charm, base } => {
                let name = charm.name.clone();
                let application = Application { base, ..lone(CharmSource::Charmhub(charm), trust) };
                return Ok(Loaded {
                    bundle: bundle_of(name, application),
                    charms: BTreeMap::new(),
                    files: BTreeMap::new(),
                    is_lone_charm: true,
                });
            }
        };
        let main = main.read(artifacts).await?;
        let (mut sent, mut size) = (BTreeMap::new(), main.len());
        for (path, content) in files {
            let content = content.read(artifacts).await?;
            size += content.len();
            if size > MAX_SOURCE_BYTES {
                let message = format!(
                    "the source's files exceed the limit of {} GiB in all",
                    MAX_SOURCE_BYTES >> 30
                );
                return Err(Reason::LimitExceeded.because(message));
            }
            sent.insert(path, content);
        }
        tokio::task::spawn_blocking(move || read(main, sent, trust)).await?.map_err(invalid)
    }

    /// Reads a source that must be one charm, as the application that it would be by default.
    pub async fn load_charm(
        self,
        artifacts: &Artifacts,
    ) -> Result<(Application, Option<LocalCharm>), Failure> {
        let Loaded { bundle, charms, is_lone_charm, .. } = self.load(artifacts, false).await?;
        let application = bundle.applications.into_values().next().filter(|_| is_lone_charm);
        let application = application.ok_or_else(|| {
            invalid("the source is a bundle; send one charm, or use Install".to_owned())
        })?;
        Ok((application, charms.into_values().next()))
    }
}

impl Content {
    async fn read(self, artifacts: &Artifacts) -> Result<Bytes, Failure> {
        match self {
            Self::Inline(bytes) => Ok(bytes),
            Self::Artifact(sha256) => artifacts.content(&sha256).await,
        }
    }
}

pub fn invalid(problem: String) -> Failure {
    Reason::InvalidSource.because(problem).in_field("source")
}

fn read(main: Bytes, mut files: BTreeMap<String, Bytes>, trust: bool) -> Result<Loaded, String> {
    let loaded = if Archive::looks_like_one(&main) {
        let unusable = |error: archive::Error| format!("the archive cannot be used: {error}");
        let archive = Archive::open(main).and_then(Archive::unwrapped).map_err(unusable)?;
        // A charm may carry a bundle.yaml of its own, as an example.
        match archive.read(BUNDLE_FILE, MAX_BUNDLE_BYTES).map_err(unusable)? {
            Some(text) if !archive.contains("metadata.yaml") => {
                read_bundle(&text, &mut files, Some(&archive))?
            }
            _ => read_charm(&archive, trust)?,
        }
    } else {
        read_bundle(&main, &mut files, None)?
    };
    if !files.is_empty() {
        return Err(format!(
            "nothing in the source refers to these files: {}",
            listing(files.keys())
        ));
    }
    Ok(loaded)
}

fn read_charm(archive: &Archive, trust: bool) -> Result<Loaded, String> {
    let local = LocalCharm::read(archive)
        .map_err(|problem| format!("the archive is no bundle, and no usable charm: {problem}"))?;
    let name = local.charm.name.clone();
    let units = if local.charm.subordinate { 0 } else { 1 };
    let application = Application { units, ..lone(CharmSource::Local(name.clone()), trust) };
    Ok(Loaded {
        bundle: bundle_of(name.clone(), application),
        charms: [(name, local)].into(),
        files: BTreeMap::new(),
        is_lone_charm: true,
    })
}

/// Takes each local charm from `files`, or else from the archive that the bundle came in.
fn read_bundle(
    text: &[u8],
    files: &mut BTreeMap<String, Bytes>,
    archive: Option<&Archive>,
) -> Result<Loaded, String> {
    let parse = || Bundle::parse(&yaml::decode(text)?);
    let bundle = parse().map_err(|error| format!("the bundle cannot be used: {error}"))?;
    let mut charms = BTreeMap::new();
    for path in bundle.local_charms() {
        let found = match (files.remove(path), archive) {
            (Some(content), _) => Archive::open(content).map(Some),
            (None, Some(archive)) => charm_within(archive, path),
            (None, None) => Ok(None),
        };
        let local = match found.and_then(|found| found.map(Archive::unwrapped).transpose()) {
            Ok(Some(archive)) => LocalCharm::read(&archive),
            Ok(None) => {
                Err("it was not sent; put it in the source's `files` under that path".to_owned())
            }
            Err(error) => Err(error.to_string()),
        };
        let local =
            local.map_err(|problem| format!("the local charm {path} cannot be used: {problem}"))?;
        charms.insert(path.to_owned(), local);
    }
    Ok(Loaded { bundle, charms, files: BTreeMap::new(), is_lone_charm: false })
}

fn charm_within(bundle: &Archive, path: &str) -> Result<Option<Archive>, archive::Error> {
    let path = archive::normalise(path)?;
    match bundle.read(&path, MAX_ARTIFACT_BYTES)? {
        Some(packed) => Archive::open(packed.into()).map(Some),
        None => bundle.has_folder(&path).then(|| bundle.subtree(&path)).transpose(),
    }
}

impl LocalCharm {
    fn read(archive: &Archive) -> Result<Self, String> {
        let charm = Charm::read(archive).map_err(|error| error.to_string())?;
        names::check_application(&charm.name).map_err(|error| error.to_string())?;
        let zip = archive.bytes();
        Ok(Self { charm, sha256: hex::encode(Sha256::digest(&zip)), zip })
    }
}

fn lone(charm: CharmSource, trust: bool) -> Application {
    Application {
        charm,
        base: None,
        units: 1,
        options: serde_json::Map::new(),
        trust,
        resources: BTreeMap::new(),
        provisions: Default::default(),
    }
}

fn bundle_of(name: String, application: Application) -> Bundle {
    Bundle { applications: [(name, application)].into(), ..Bundle::default() }
}
