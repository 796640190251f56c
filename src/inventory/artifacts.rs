//! Receiving and reading artifacts.
//!
//! An upload is published only when it is complete, and matches the digest if the caller gave one.
//! No artifact is held in memory: it is streamed, or copied to a scratch file.
//! A tenant can name only the artifacts that it has uploaded.

use std::io::{self, Write};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use formats::blob::{Blob, Spool};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
pub use store::Artifact;
use store::{Store, StoredArtifact};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;

use crate::caller;
use crate::failure::{Failure, Reason};

/// The limit for all of a source's files, which are in scratch files while it is checked. It is
/// also the highest that `--max-artifact-mib` can be.
pub const MAX_SOURCE_BYTES: u64 = 8 << 30;
const SOURCES_AT_ONCE: usize = 8;
const CHUNK_BYTES: u64 = 1 << 20;
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Artifacts {
    store: Store,
    max_bytes: u64,
    turns: Arc<Semaphore>,
}

/// The next bytes of an upload, and what the caller says of the whole.
pub struct Part {
    pub chunk: Bytes,
    pub sha256: Option<String>,
    pub size: Option<u64>,
}

impl Artifacts {
    pub fn new(store: Store, max_bytes: u64) -> Self {
        Self { store, max_bytes, turns: Semaphore::new(SOURCES_AT_ONCE).into() }
    }

    /// Waits for a turn to unpack and check a source, which takes scratch space and much CPU.
    pub async fn turn(&self) -> Option<OwnedSemaphorePermit> {
        self.turns.clone().acquire_owned().await.ok()
    }

    pub async fn receive(
        &self,
        parts: impl Stream<Item = Result<Part, Failure>>,
    ) -> Result<Artifact, Failure> {
        let silent = |_| {
            Reason::NoProgress
                .because(format!("no chunk came for {LONGEST_SILENCE:?}; upload it again"))
        };
        let mut parts = pin!(parts);
        let mut upload = self.store.begin_upload();
        let (mut expected, mut size) = (None, 0);
        while let Some(part) =
            tokio::time::timeout(LONGEST_SILENCE, parts.next()).await.map_err(silent)?
        {
            let part = part?;
            expected = expected.or(part.sha256);
            size += part.chunk.len() as u64;
            if size.max(part.size.unwrap_or(0)) > self.max_bytes {
                let message = format!(
                    "the artifact is larger than the limit of {} MiB (--max-artifact-mib)",
                    self.max_bytes >> 20
                );
                return Err(Reason::LimitExceeded.because(message));
            }
            upload.append(&part.chunk).await?;
        }
        if size == 0 {
            return Err(Failure::invalid_field("chunk", "the upload is empty"));
        }
        let received = upload.flush().await?;
        if expected.is_some_and(|expected| expected != received.sha256) {
            let message = format!(
                "the {size} bytes that arrived have the SHA-256 {}; upload them again",
                received.sha256
            );
            return Err(Reason::DigestMismatch.because(message).in_field("sha256"));
        }
        let (artifact, caller) = (upload.publish().await?, caller::current()?);
        if caller.is_tenant() {
            self.store.add_holder(&artifact.sha256, &caller.name).await?;
        }
        Ok(artifact)
    }

    /// Stores content unless it is stored already, and returns its digest.
    pub async fn keep(&self, content: &Blob) -> Result<String, Failure> {
        let sha256 = sha256_of(content).await?;
        if self.store.artifact(&sha256).await?.is_none() {
            let size = Some(content.size());
            let part = |chunk| Part { chunk, sha256: Some(sha256.clone()), size };
            self.receive(chunks_of(content.clone()).map_ok(part)).await?;
        }
        Ok(sha256)
    }

    pub async fn keep_file(&self, content: &Blob) -> Result<KeptFile, Failure> {
        Ok(KeptFile(if content.size() == 0 { None } else { Some(self.keep(content).await?) }))
    }

    pub async fn describe(&self, sha256: &str) -> Result<Artifact, Failure> {
        let caller = caller::current()?;
        if caller.is_tenant() && !self.store.is_holder(sha256, &caller.name).await? {
            return Err(not_found(sha256));
        }
        self.store.artifact(sha256).await?.ok_or_else(|| not_found(sha256))
    }

    /// Copies an artifact to where it can be read in any order.
    pub async fn blob(&self, sha256: &str) -> Result<Blob, Failure> {
        let mut chunks = pin!(self.open(sha256).await?.chunks());
        let mut spool = Spool::default();
        while let Some(chunk) = chunks.try_next().await? {
            spool = blocking(move || spool.write_all(&chunk).map(|()| spool)).await?;
        }
        Ok(blocking(|| spool.finish()).await?.with_sha256(sha256))
    }

    /// An artifact as an upload to a controller, which reads it from the store as it goes.
    pub async fn for_upload(&self, sha256: &str) -> Result<juju::Content, Failure> {
        let artifact = self.open(sha256).await?;
        Ok(juju::Content::new(artifact.size, move || {
            artifact.clone().chunks().map_err(io::Error::other).boxed()
        }))
    }

    async fn open(&self, sha256: &str) -> Result<StoredArtifact, Failure> {
        self.store.open_artifact(sha256).await?.ok_or_else(|| not_found(sha256))
    }
}

/// A file of a request.
pub enum Content {
    Inline(Bytes),
    Artifact(String),
    /// An artifact that a record names, and which the caller need not have uploaded.
    Kept(String),
}

/// A file that a record refers to. An empty one has no artifact.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct KeptFile(Option<String>);

impl From<KeptFile> for Content {
    fn from(KeptFile(sha256): KeptFile) -> Self {
        sha256.map_or(Self::Inline(Bytes::new()), Self::Kept)
    }
}

impl Content {
    /// Refuses an artifact that the caller may not name, so each way of reading asks it first.
    pub async fn size(&self, artifacts: &Artifacts) -> Result<u64, Failure> {
        match self {
            Self::Inline(bytes) => Ok(bytes.len() as u64),
            Self::Artifact(sha256) => Ok(artifacts.describe(sha256).await?.size),
            Self::Kept(sha256) => Ok(artifacts.open(sha256).await?.size),
        }
    }

    pub async fn blob(self, artifacts: &Artifacts) -> Result<Blob, Failure> {
        self.size(artifacts).await?;
        match self {
            Self::Inline(bytes) => Ok(bytes.into()),
            Self::Artifact(sha256) | Self::Kept(sha256) => artifacts.blob(&sha256).await,
        }
    }

    /// Reads the whole into memory, so check its size first.
    pub async fn bytes(self, artifacts: &Artifacts) -> Result<Bytes, Failure> {
        self.size(artifacts).await?;
        match self {
            Self::Inline(bytes) => Ok(bytes),
            Self::Artifact(sha256) | Self::Kept(sha256) => {
                let chunks: Vec<Bytes> =
                    artifacts.open(&sha256).await?.chunks().try_collect().await?;
                Ok(chunks.concat().into())
            }
        }
    }
}

pub async fn sha256_of(content: &Blob) -> Result<String, Failure> {
    let content = content.clone();
    blocking(move || content.sha256()).await
}

pub fn chunks_of(content: Blob) -> impl Stream<Item = Result<Bytes, Failure>> {
    stream::iter((0..content.size()).step_by(CHUNK_BYTES as usize)).then(move |start| {
        let content = content.clone();
        blocking(move || content.slice(start, CHUNK_BYTES))
    })
}

/// Works on a scratch file, off the async threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    spawn_blocking(work).await?.map_err(|error| Reason::LimitExceeded.because(error))
}

fn not_found(sha256: &str) -> Failure {
    Reason::ArtifactNotFound.because(format!("there is no artifact {sha256}; upload it first"))
}
