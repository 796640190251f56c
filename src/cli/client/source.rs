//! Turns paths on this machine into a source: gathers the files, and uploads what the server lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use formats::archive::Archive;
use formats::blob::Blob;
use formats::bundle::{MAX_FILE_BYTES, Purpose, Reference, Use};
use formats::yaml;
use futures::{StreamExt, future};

use crate::cli::client::pack::{open_file, open_or_pack, read_file};
use crate::cli::client::{Client, explain};
use crate::deployment::{Fetched, Main, Overlay, overlay_references};
use crate::inventory::artifacts::{chunks_of, sha256_of};
use crate::proto;
use crate::proto::{GetArtifactRequest, UploadArtifactRequest, file, overlay, source};

const UPLOAD_TIMEOUT: Duration = Duration::from_secs(60 * 60);

#[derive(clap::Args)]
pub struct SourceArgs {
    /// A bundle file, the folder of a bundle, charm or chart, a zip or tar.gz of one, ch:NAME on Charmhub, helm:REPOSITORY/CHART, oci://HOST/PATH/CHART, repo:NAME/PATH, or a URL under a repository
    #[arg(required = true)]
    source: Option<String>,
    /// A file of changes to the bundle; several apply in order
    #[arg(long = "overlay", value_name = "FILE", requires = "source")]
    overlays: Vec<String>,
    /// The channel of a ch: source, as in 14/stable [default: the charm's own]
    #[arg(long, requires = "source")]
    channel: Option<String>,
    /// The revision of a ch: source; it needs --channel [default: the channel's latest]
    #[arg(long, requires = "channel")]
    revision: Option<u32>,
    /// The base of a ch: source, as in ubuntu@24.04
    #[arg(long, requires = "source")]
    base: Option<String>,
    /// The version of a helm: or oci:// source, or a range such as ^1.2 [default: the latest]
    #[arg(long, requires = "source")]
    version: Option<String>,
    /// The digest that a repo:, helm: or URL source must have
    #[arg(long, value_name = "HEX", requires = "source")]
    sha256: Option<String>,
}

/// A source with the files of this machine that it needs.
pub enum Gathered {
    Local(Fetched),
    /// A source that the server downloads, with the local overlays and the files that they name.
    Remote(source::Kind, Vec<Overlay>, BTreeMap<String, Blob>),
}

impl Gathered {
    pub async fn is_chart(&self) -> anyhow::Result<bool> {
        Ok(match self {
            Self::Local(fetched) => fetched.chart().await?.is_some(),
            Self::Remote(kind, ..) => matches!(kind, source::Kind::Chart(_)),
        })
    }
}

impl SourceArgs {
    pub fn is_given(&self) -> bool {
        self.source.is_some()
    }

    /// Reads the source and the files that it names. Their paths are those on this machine.
    pub fn gather(self, purpose: Purpose) -> anyhow::Result<Gathered> {
        let remote = self.remote()?;
        let overlays = self.overlays.into_iter().map(|path| {
            let bytes =
                read_file(Path::new(&path)).with_context(|| format!("cannot read {path}"))?;
            Ok(Overlay { path, bytes })
        });
        let overlays: Vec<_> = overlays.collect::<anyhow::Result<_>>()?;
        // Parse errors are ignored here. They are reported when the source itself is loaded.
        if let Some(kind) = remote {
            let files = read_all(overlay_references(&overlays).unwrap_or_default(), purpose)?;
            return Ok(Gathered::Remote(kind, overlays, files));
        }
        let given = PathBuf::from(self.source.unwrap_or_default());
        let bundle_file = given.join("bundle.yaml");
        let is_bundle_folder = bundle_file.is_file() && !given.join("metadata.yaml").exists();
        let file = if is_bundle_folder { bundle_file } else { given };
        let blob = open_or_pack(&file)?;
        let wants_readme = purpose == Purpose::Inspect && !Archive::looks_like_one(blob.head());
        let readme =
            wants_readme.then(|| open_file(&file.with_file_name("README.md")).ok()).flatten();
        let path = file.to_string_lossy().into_owned();
        let mut fetched =
            Fetched { main: Main::File(blob), path, overlays, files: BTreeMap::new(), readme };
        fetched.files = read_all(fetched.references().unwrap_or_default(), purpose)?;
        Ok(Gathered::Local(fetched))
    }

    fn remote(&self) -> anyhow::Result<Option<source::Kind>> {
        let Self { source, channel, revision, base, version, sha256, overlays: _ } = self;
        let [name, channel, base, sha256] =
            [source, channel, base, sha256].map(|flag| flag.clone().unwrap_or_default());
        let (is_pinned, has_digest) = (!channel.is_empty() || !base.is_empty(), !sha256.is_empty());
        let chart = |repository: &str, name: &str, sha256| {
            let (repository, name, version) =
                (repository.into(), name.into(), version.clone().unwrap_or_default());
            Some(source::Kind::Chart(proto::HelmChart { repository, name, version, sha256 }))
        };
        let kind = match name.split_once(':') {
            Some(("oci", _)) => chart("", &name, sha256),
            Some(("helm", rest)) => {
                let (repository, name) =
                    rest.split_once('/').context("write helm:REPOSITORY/CHART")?;
                chart(repository, name, sha256)
            }
            Some(("ch" | "cs", _)) => Some(source::Kind::Charmhub(proto::CharmhubCharm {
                name,
                channel,
                revision: *revision,
                base,
            })),
            Some(("http" | "https", _)) => {
                Some(source::Kind::Url(proto::RepositoryUrl { url: name, sha256 }))
            }
            Some(("repo", rest)) => {
                let (name, path) = rest.split_once('/').context("write repo:NAME/PATH")?;
                Some(source::Kind::Repository(proto::RepositoryFile {
                    name: name.into(),
                    path: path.into(),
                    sha256,
                }))
            }
            _ => None,
        };
        let is_published = matches!(kind, Some(source::Kind::Chart(_)));
        ensure!(is_published || version.is_none(), "--version is for a helm: or oci:// source");
        let is_on_charmhub = matches!(kind, Some(source::Kind::Charmhub(_)));
        ensure!(
            is_on_charmhub || !is_pinned,
            "--channel and --base are for a ch: source; set them in the bundle"
        );
        ensure!(
            !has_digest || kind.is_some() && !is_on_charmhub,
            "--sha256 is for a repo: or URL source"
        );
        Ok(kind)
    }
}

fn read_all(
    references: BTreeSet<Reference>,
    purpose: Purpose,
) -> anyhow::Result<BTreeMap<String, Blob>> {
    let mut files = BTreeMap::new();
    for Reference { path, used_as } in references {
        let file = Path::new(&path);
        let content = match used_as {
            Use::Charm => open_or_pack(file),
            Use::ResourceOrImage if !file.is_file() => continue,
            _ => open_file(file).with_context(|| format!("cannot read {path}")),
        };
        match content {
            Ok(content) => drop(files.insert(path, content)),
            Err(_) if purpose == Purpose::Inspect => {}
            Err(error) => return Err(error),
        }
    }
    Ok(files)
}

impl Client {
    /// Sends one charm, which is named as any source is.
    pub async fn send_charm(
        &self,
        source: String,
        channel: Option<String>,
        revision: Option<u32>,
    ) -> anyhow::Result<proto::Source> {
        let args = SourceArgs {
            source: Some(source),
            overlays: Vec::new(),
            channel,
            revision,
            base: None,
            version: None,
            sha256: None,
        };
        self.send_source(args.gather(Purpose::Deploy)?).await
    }

    pub async fn send_source(&self, gathered: Gathered) -> anyhow::Result<proto::Source> {
        let (kind, path, overlays, gathered) = match gathered {
            Gathered::Remote(kind, overlays, files) => (kind, String::new(), overlays, files),
            Gathered::Local(Fetched { main, path, overlays, files, readme: _ }) => {
                let kind = match main {
                    Main::File(blob) if Archive::looks_like_one(blob.head()) => {
                        source::Kind::Artifact(self.upload(blob).await?)
                    }
                    Main::File(blob) => {
                        let limit = MAX_FILE_BYTES >> 20;
                        ensure!(
                            blob.size() <= MAX_FILE_BYTES,
                            "{path} is no archive, and is larger than the limit of {limit} MiB for a bundle"
                        );
                        let bytes = blob.slice(0, MAX_FILE_BYTES)?;
                        let text =
                            yaml::decode(&bytes).with_context(|| format!("cannot read {path}"))?;
                        source::Kind::BundleYaml(text.into_owned())
                    }
                    Main::StoreCharm { .. } => bail!("{path} is not a file"),
                };
                (kind, path, overlays, files)
            }
        };
        let files = self.send_files(gathered).await?;
        let overlays = overlays.into_iter().map(|Overlay { path, bytes }| proto::Overlay {
            content: Some(overlay::Content::Data(bytes)),
            path,
        });
        Ok(proto::Source { kind: Some(kind), files, overlays: overlays.collect(), path })
    }

    pub async fn send_files(
        &self,
        gathered: BTreeMap<String, Blob>,
    ) -> anyhow::Result<BTreeMap<String, proto::File>> {
        let mut files = BTreeMap::new();
        for (path, blob) in gathered {
            // An artifact cannot be empty, so an empty file is sent inline.
            let content = if blob.size() == 0 {
                file::Content::Data(Default::default())
            } else {
                file::Content::Artifact(self.upload(blob).await?)
            };
            files.insert(path, proto::File { content: Some(content) });
        }
        Ok(files)
    }

    async fn upload(&self, content: Blob) -> anyhow::Result<String> {
        let sha256 = sha256_of(&content).await?;
        let mut artifacts = self.artifacts();
        if self
            .query(artifacts.get_artifact(GetArtifactRequest { sha256: sha256.clone() }))
            .await
            .is_ok()
        {
            return Ok(sha256);
        }
        let request = UploadArtifactRequest {
            sha256: sha256.clone(),
            size: Some(content.size()),
            ..Default::default()
        };
        // A file that has changed meanwhile, or cannot be read to its end, fails the server's digest.
        let chunks = chunks_of(content).filter_map(|chunk| future::ready(chunk.ok()));
        let upload = artifacts.upload_artifact(
            chunks.map(move |chunk| UploadArtifactRequest { chunk, ..request.clone() }),
        );
        let uploaded = tokio::time::timeout(self.timeout.unwrap_or(UPLOAD_TIMEOUT), upload).await;
        uploaded.ok().context("the upload timed out")?.map_err(explain)?;
        Ok(sha256)
    }
}
