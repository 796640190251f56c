//! Turns a path on this machine into a source: packs folders, and uploads what the server lacks.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::{Client, explain};
use crate::formats::archive::{Archive, Builder};
use crate::formats::bundle::Bundle;
use crate::formats::yaml;
use crate::proto::{File, GetArtifactRequest, Source, UploadArtifactRequest, file, source};

const CHUNK_BYTES: usize = 1 << 20;
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// Folders that tools keep beside a charm's code.
const LEFT_OUT: &[&str] = &[".git", ".hg", ".svn", ".bzr", ".tox", ".venv", "__pycache__"];

impl Client {
    /// `path` is a bundle file, an archive, or the folder of a bundle or charm.
    pub async fn send_source(&self, path: &Path) -> anyhow::Result<Source> {
        let bundle_file = path.join("bundle.yaml");
        let is_bundle_folder = bundle_file.is_file() && !path.join("metadata.yaml").exists();
        let path = if is_bundle_folder { &bundle_file } else { path };
        let content = read_or_pack(path)?;
        if Archive::looks_like_one(&content) {
            let kind = source::Kind::Artifact(self.upload(content).await?);
            return Ok(Source { kind: Some(kind), files: BTreeMap::new() });
        }

        let text =
            yaml::decode(&content).with_context(|| format!("cannot read {}", path.display()))?;
        let mut files = BTreeMap::new();
        // A bundle that cannot be read here is sent all the same, for the server to say why.
        for charm in Bundle::parse(&text).iter().flat_map(Bundle::local_charms) {
            let folder = path.parent().unwrap_or(path);
            let artifact = self.upload(read_or_pack(&folder.join(charm))?).await?;
            files.insert(
                charm.to_owned(),
                File { content: Some(file::Content::Artifact(artifact)) },
            );
        }
        Ok(Source { kind: Some(source::Kind::BundleYaml(text.into_owned())), files })
    }

    async fn upload(&self, content: Bytes) -> anyhow::Result<String> {
        let sha256 = hex::encode(Sha256::digest(&content));
        let mut artifacts = self.artifacts();
        if self
            .query(artifacts.get_artifact(GetArtifactRequest { sha256: sha256.clone() }))
            .await
            .is_ok()
        {
            return Ok(sha256);
        }
        let chunks: Vec<_> = content
            .chunks(CHUNK_BYTES)
            .map(|chunk| UploadArtifactRequest {
                chunk: content.slice_ref(chunk),
                sha256: sha256.clone(),
            })
            .collect();
        let upload = artifacts.upload_artifact(tokio_stream::iter(chunks));
        let uploaded = tokio::time::timeout(self.timeout.unwrap_or(UPLOAD_TIMEOUT), upload).await;
        uploaded.ok().context("the upload timed out")?.map_err(explain)?;
        Ok(sha256)
    }
}

fn read_or_pack(path: &Path) -> anyhow::Result<Bytes> {
    let read = || {
        if !path.is_dir() {
            return Ok(fs::read(path)?.into());
        }
        if !path.join("metadata.yaml").exists() {
            bail!(
                "it has neither bundle.yaml nor metadata.yaml; if it is a charm's source, run \
                 `charmcraft pack` and give the .charm file"
            );
        }
        let mut builder = Builder::default();
        pack(&mut builder, path, "")?;
        Ok(builder.finish()?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// In order of name, so that an unchanged folder gives the same artifact.
fn pack(builder: &mut Builder, folder: &Path, prefix: &str) -> anyhow::Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let (path, name) = (entry.path(), entry.file_name());
        let name = name
            .to_str()
            .with_context(|| format!("the name of {} is not UTF-8", path.display()))?;
        let (inner, metadata) = (format!("{prefix}{name}"), entry.metadata()?);
        if LEFT_OUT.contains(&name) {
            continue;
        } else if metadata.is_dir() {
            pack(builder, &path, &format!("{inner}/"))?;
        } else if metadata.is_symlink() {
            builder.link(&inner, &fs::read_link(&path)?.to_string_lossy())?;
        } else if metadata.is_file() {
            let file = fs::File::open(&path).with_context(|| format!("cannot open {inner}"))?;
            builder.file(&inner, metadata.permissions().mode() & 0o100 != 0, file)?;
        } else {
            bail!("{inner} is not a file, a folder or a symbolic link");
        }
    }
    Ok(())
}
