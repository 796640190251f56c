//! Receiving and reading artifacts.
//!
//! An upload is published only when it is complete, and matches the digest if the caller gave one.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt};
pub use store::Artifact;
use store::Store;

use crate::failure::{Failure, Reason};

pub const MAX_ARTIFACT_BYTES: u64 = 512 << 20;
/// All of a source's files are in memory while it is checked.
pub const MAX_SOURCE_BYTES: usize = 2 << 30;
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Artifacts {
    store: Store,
}

/// The next bytes of an upload, and the digest that the caller expects of the whole.
pub struct Part {
    pub chunk: Bytes,
    pub sha256: Option<String>,
}

impl Artifacts {
    pub fn new(store: Store) -> Self {
        Self { store }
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
            if size > MAX_ARTIFACT_BYTES {
                let message = format!(
                    "the artifact is larger than the limit of {} MiB",
                    MAX_ARTIFACT_BYTES >> 20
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
        Ok(upload.publish().await?)
    }

    /// Stores content whose digest is known, unless it is stored already.
    pub async fn keep(&self, sha256: &str, content: Bytes) -> Result<(), Failure> {
        if self.store.artifact(sha256).await?.is_none() {
            let part = Part { chunk: content, sha256: Some(sha256.to_owned()) };
            self.receive(futures::stream::iter([Ok(part)])).await?;
        }
        Ok(())
    }

    pub async fn describe(&self, sha256: &str) -> Result<Artifact, Failure> {
        self.store.artifact(sha256).await?.ok_or_else(|| not_found(sha256))
    }

    pub async fn content(&self, sha256: &str) -> Result<Bytes, Failure> {
        self.store.artifact_content(sha256).await?.ok_or_else(|| not_found(sha256))
    }
}

/// A file of a request.
pub enum Content {
    Inline(Bytes),
    Artifact(String),
}

impl Content {
    pub async fn read(self, artifacts: &Artifacts) -> Result<Bytes, Failure> {
        match self {
            Self::Inline(bytes) => Ok(bytes),
            Self::Artifact(sha256) => artifacts.content(&sha256).await,
        }
    }
}

fn not_found(sha256: &str) -> Failure {
    Reason::ArtifactNotFound.because(format!("there is no artifact {sha256}; upload it first"))
}
