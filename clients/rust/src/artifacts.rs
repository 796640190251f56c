//! Uploads what the server lacks, and turns names and paths into sources.

use std::io::{self, Cursor, Read};
use std::path::Path;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use ring::digest::{Context, SHA256};
use tonic::{Code, Request};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::pack::{Content, open_or_pack, read_file};
use crate::proto::source::Kind;
use crate::proto::{
    CharmhubCharm, GetArtifactRequest, Overlay, RepositoryFile, RepositoryUrl, Source,
    UploadArtifactRequest, overlay,
};
use crate::transport::ANSWER_TIMEOUT;

pub const CHUNK_BYTES: u64 = 1 << 20;

impl Client {
    /// Uploads a file as it is, or a folder as a zip, and gives its SHA-256.
    pub async fn upload(&self, path: impl AsRef<Path>) -> Result<String> {
        let path = path.as_ref().to_owned();
        self.upload_content(blocking(move || open_or_pack(&path)).await??).await
    }

    /// Uploads content unless the server has it, and gives its SHA-256.
    pub async fn upload_bytes(&self, content: impl Into<Bytes>) -> Result<String> {
        self.upload_content(Box::new(Cursor::new(content.into()))).await
    }

    async fn upload_content(&self, mut content: Box<dyn Content>) -> Result<String> {
        let described = blocking(move || describe(&mut *content).map(|head| (head, content)));
        let (head, content) = described
            .await?
            .map_err(|cause| Error::invalid(format!("cannot read the upload: {cause}")))?;
        let sha256 = head.sha256.clone();
        match self.artifacts().get_artifact(GetArtifactRequest { sha256: sha256.clone() }).await {
            Ok(_) => return Ok(sha256),
            Err(status) if status.code() == Code::NotFound => {}
            Err(status) => return Err(status.into()),
        }

        // Content that cannot be read to its end again fails the server's check of the digest.
        let chunks = stream::unfold(content, |mut content| async {
            let read = blocking(move || next_chunk(&mut *content).map(|chunk| (chunk, content)));
            let (chunk, content) = read.await.ok()?.ok().filter(|(chunk, _)| !chunk.is_empty())?;
            Some((UploadArtifactRequest { chunk, ..Default::default() }, content))
        });
        let mut request = Request::new(stream::iter([head]).chain(chunks.boxed()));
        request.set_timeout(ANSWER_TIMEOUT);
        self.artifacts().upload_artifact(request).await?;
        Ok(sha256)
    }

    /// Makes a source of `ch:NAME`, `repo:NAME/PATH`, an HTTP or HTTPS URL, or a local folder,
    /// archive or bundle file, which it uploads. Give a bundle that has local charms as its folder.
    pub async fn source(&self, what: impl AsRef<Path>, overlays: &[&Path]) -> Result<Source> {
        let overlays: Vec<_> = overlays.iter().map(|path| path.to_path_buf()).collect();
        let read = move || overlays.iter().map(|path| read_overlay(path)).collect::<Result<_>>();
        let overlays = blocking(read).await??;
        let what = what.as_ref();
        let kind = match remote(what.to_str().unwrap_or_default())? {
            Some(kind) => kind,
            None => Kind::Artifact(self.upload(deployable(what)?).await?),
        };
        Ok(Source { kind: Some(kind), overlays, ..Default::default() })
    }
}

fn remote(what: &str) -> Result<Option<Kind>> {
    Ok(Some(match what.split_once(':') {
        Some(("ch", name)) => {
            Kind::Charmhub(CharmhubCharm { name: name.into(), ..Default::default() })
        }
        Some(("repo", place)) => {
            let (name, path) = place.split_once('/').ok_or_else(|| {
                Error::invalid(format!("{what} names no file; write repo:NAME/PATH"))
            })?;
            let (name, path) = (name.into(), path.into());
            Kind::Repository(RepositoryFile { name, path, ..Default::default() })
        }
        Some(("http" | "https", _)) => {
            Kind::Url(RepositoryUrl { url: what.into(), ..Default::default() })
        }
        _ => return Ok(None),
    }))
}

/// Keeps a mistaken folder, and whatever is in it, from being uploaded.
fn deployable(path: &Path) -> Result<&Path> {
    let tops = ["bundle.yaml", "metadata.yaml", "Chart.yaml"];
    if path.is_dir() && !tops.iter().any(|top| path.join(top).exists()) {
        return Err(Error::invalid(format!(
            "{} has neither bundle.yaml nor metadata.yaml, and no Chart.yaml; if it is a charm's \
             source, run `charmcraft pack` and give the .charm file",
            path.display()
        )));
    }
    Ok(path)
}

fn read_overlay(path: &Path) -> Result<Overlay> {
    Ok(Overlay {
        content: Some(overlay::Content::Data(read_file(path)?)),
        path: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
    })
}

/// Makes an upload's first message, and leaves the content at its start.
fn describe(content: &mut dyn Content) -> io::Result<UploadArtifactRequest> {
    let mut hash = Context::new(&SHA256);
    content.rewind()?;
    while let Some(chunk) = Some(next_chunk(content)?).filter(|chunk| !chunk.is_empty()) {
        hash.update(&chunk);
    }
    let size = Some(content.stream_position()?);
    content.rewind()?;
    let sha256 = hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(UploadArtifactRequest { sha256, size, chunk: Bytes::new() })
}

fn next_chunk(content: &mut dyn Content) -> io::Result<Bytes> {
    let mut chunk = Vec::new();
    content.take(CHUNK_BYTES).read_to_end(&mut chunk)?;
    Ok(chunk.into())
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let finished = tokio::task::spawn_blocking(work).await;
    finished.map_err(|cause| Error::new(Code::Internal, format!("cannot read the files: {cause}")))
}
