//! Files addressed by SHA-256, stored in sealed chunks so that none is ever in memory whole.
//!
//! An artifact becomes visible only once all its chunks are stored, and equal content is kept once.

use bytes::{Bytes, BytesMut};
use futures::{Stream, stream};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use tokio::task::{JoinSet, spawn_blocking};

use super::cipher::{Cipher, place};
use super::group::Write;
use super::sql::{Sql, parameters};
use super::{Error, Store, Timed};

const CHUNK_BYTES: usize = 1 << 20;
/// These are written while the next is received and sealed, and several may share a sync.
const CHUNKS_IN_FLIGHT: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Artifact {
    pub sha256: String,
    pub size: u64,
}

/// An artifact that was found, and can be read any number of times.
#[derive(Clone)]
pub struct StoredArtifact {
    store: Store,
    upload_id: String,
    pub size: u64,
}

/// An artifact on its way in. Dropping it before [`Upload::publish`] removes its chunks.
pub struct Upload {
    store: Store,
    id: String,
    buffer: BytesMut,
    hash: Sha256,
    chunks: i64,
    size: u64,
    published: bool,
    writes: JoinSet<Result<(), Error>>,
}

struct Chunk {
    upload_id: String,
    position: i64,
    sealed: Vec<u8>,
}

impl Write for Chunk {
    type Output = ();

    async fn apply(&self, database: &mut impl Sql, _: &Cipher) -> Result<(), Error> {
        let insert =
            "INSERT INTO artifact_chunks (upload_id, position, payload) VALUES ($1, $2, $3)";
        database
            .run(insert, parameters![&*self.upload_id, self.position, &*self.sealed])
            .await
            .map(drop)
    }
}

impl Store {
    pub fn begin_upload(&self) -> Upload {
        Upload {
            store: self.clone(),
            id: uuid::Uuid::now_v7().to_string(),
            buffer: BytesMut::new(),
            hash: Sha256::new(),
            chunks: 0,
            size: 0,
            published: false,
            writes: JoinSet::new(),
        }
    }

    pub async fn artifact(&self, sha256: &str) -> Result<Option<Artifact>, Error> {
        let found = self.use_artifact(sha256).await?;
        Ok(found.map(|(_, size)| Artifact { sha256: sha256.to_owned(), size: size.unsigned_abs() }))
    }

    pub async fn open_artifact(&self, sha256: &str) -> Result<Option<StoredArtifact>, Error> {
        Ok(self.use_artifact(sha256).await?.map(|(upload_id, size)| StoredArtifact {
            store: self.clone(),
            upload_id,
            size: size.unsigned_abs(),
        }))
    }

    /// Returns the artifact's upload id and size. The same statement records the use, so a caller
    /// who has found an artifact has the whole grace period before it can be collected.
    async fn use_artifact(&self, sha256: &str) -> Result<Option<(String, i64)>, Error> {
        let query = sqlx::query_as(
            "UPDATE artifacts SET used_at = $1 WHERE sha256 = $2 RETURNING upload_id, size",
        );
        let query = query.bind(Timestamp::now().as_microsecond()).bind(sha256);
        // SQLite commits only once every row has been read.
        Ok(query.fetch_all(&self.writer).timed().await?.pop())
    }

    /// Records that a caller has shown the artifact's content.
    pub async fn add_holder(&self, sha256: &str, caller: &str) -> Result<(), Error> {
        let add = sqlx::query(
            "INSERT INTO artifact_holders (sha256, caller) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        );
        add.bind(sha256).bind(caller).execute(&self.writer).timed().await.map(drop)
    }

    pub async fn is_holder(&self, sha256: &str, caller: &str) -> Result<bool, Error> {
        let find = sqlx::query("SELECT 1 FROM artifact_holders WHERE sha256 = $1 AND caller = $2");
        Ok(find.bind(sha256).bind(caller).fetch_optional(&self.readers).timed().await?.is_some())
    }

    /// Removes the chunks of uploads that began before `cutoff` and never ended.
    pub async fn discard_unfinished_uploads(&self, cutoff: Timestamp) -> Result<(), Error> {
        // An upload's id begins with its time.
        let milliseconds = u64::try_from(cutoff.as_millisecond()).unwrap_or_default();
        let first_kept =
            uuid::Builder::from_unix_timestamp_millis(milliseconds, &[0; 10]).into_uuid();
        let discard = sqlx::query(
            "DELETE FROM artifact_chunks
             WHERE upload_id < $1 AND upload_id NOT IN (SELECT upload_id FROM artifacts)",
        );
        discard.bind(first_kept.to_string()).execute(&self.writer).timed().await.map(drop)
    }
}

impl StoredArtifact {
    pub fn chunks(self) -> impl Stream<Item = Result<Bytes, Error>> {
        stream::try_unfold((self, 0, 0), |(artifact, position, read)| async move {
            if read >= artifact.size {
                return Ok(None);
            }
            let chunk = artifact.chunk(position).await?;
            let read = read + chunk.len() as u64;
            Ok(Some((chunk, (artifact, position + 1, read))))
        })
    }

    async fn chunk(&self, position: i64) -> Result<Bytes, Error> {
        let sealed: Vec<u8> = sqlx::query_scalar(
            "SELECT payload FROM artifact_chunks WHERE upload_id = $1 AND position = $2",
        )
        .bind(&self.upload_id)
        .bind(position)
        .fetch_one(&self.store.readers)
        .timed()
        .await?;
        let (cipher, place) = (self.store.cipher.clone(), place::chunk(&self.upload_id, position));
        Ok(spawn_blocking(move || cipher.open(&place, &sealed)).await??.into())
    }
}

impl Upload {
    pub async fn append(&mut self, mut data: &[u8]) -> Result<(), Error> {
        while !data.is_empty() {
            let (head, rest) = data.split_at(data.len().min(CHUNK_BYTES - self.buffer.len()));
            self.buffer.extend_from_slice(head);
            data = rest;
            if self.buffer.len() == CHUNK_BYTES {
                self.send_buffer().await?;
            }
        }
        Ok(())
    }

    /// Stores what is buffered, and describes all that has been appended.
    pub async fn flush(&mut self) -> Result<Artifact, Error> {
        if !self.buffer.is_empty() {
            self.send_buffer().await?;
        }
        self.await_writes(0).await?;
        Ok(Artifact { sha256: hex::encode(self.hash.clone().finalize()), size: self.size })
    }

    async fn send_buffer(&mut self) -> Result<(), Error> {
        self.await_writes(CHUNKS_IN_FLIGHT - 1).await?;
        self.store.require_room(self.buffer.len() + self.writes.len() * CHUNK_BYTES).await?;
        let chunk = self.buffer.split().freeze();
        self.size += chunk.len() as u64;
        let (cipher, place) = (self.store.cipher.clone(), place::chunk(&self.id, self.chunks));
        let hash = self.hash.clone();
        let work = move || (hash.chain_update(&chunk), cipher.seal(&place, &chunk));
        let (hash, sealed) = spawn_blocking(work).await?;
        let chunk = Chunk { upload_id: self.id.clone(), position: self.chunks, sealed: sealed? };
        let store = self.store.clone();
        self.writes.spawn(async move { store.write(chunk).await?.or_error() });
        self.hash = hash;
        self.chunks += 1;
        Ok(())
    }

    async fn await_writes(&mut self, left: usize) -> Result<(), Error> {
        while self.writes.len() > left {
            self.writes.join_next().await.transpose()?.transpose()?;
        }
        Ok(())
    }

    /// Makes the artifact visible. If an equal one is stored already, that one is kept.
    pub async fn publish(mut self) -> Result<Artifact, Error> {
        let artifact = self.flush().await?;
        let stored =
            sqlx::query_scalar("SELECT count(*) FROM artifact_chunks WHERE upload_id = $1");
        let stored: i64 = stored.bind(&self.id).fetch_one(&self.store.writer).timed().await?;
        // Chunks are missing if the upload took so long that it was discarded as abandoned.
        if stored != self.chunks {
            return Err(Error::Database(sqlx::Error::RowNotFound));
        }
        let kept: Vec<String> = sqlx::query_scalar(
            "INSERT INTO artifacts (sha256, size, upload_id, used_at) VALUES ($1, $2, $3, $4)
             ON CONFLICT (sha256) DO UPDATE SET used_at = excluded.used_at RETURNING upload_id",
        )
        .bind(&artifact.sha256)
        .bind(artifact.size as i64)
        .bind(&self.id)
        .bind(Timestamp::now().as_microsecond())
        .fetch_all(&self.store.writer)
        .timed()
        .await?;
        self.published = kept.contains(&self.id);
        Ok(artifact)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if self.published {
            return;
        }
        let (store, id, chunks) = (self.store.clone(), std::mem::take(&mut self.id), self.chunks);
        let mut writes = std::mem::take(&mut self.writes);
        tokio::spawn(async move {
            while writes.join_next().await.is_some() {}
            // The second condition covers a caller who hung up just as `publish` took effect.
            let query = sqlx::query(
                "DELETE FROM artifact_chunks WHERE upload_id = $1
                 AND NOT EXISTS (SELECT 1 FROM artifacts WHERE upload_id = $1)",
            );
            let discard = async {
                query.bind(id).execute(&store.writer).timed().await?;
                if chunks > 1 { store.reclaim_space().await } else { Ok(()) }
            };
            if let Err(error) = discard.await {
                tracing::debug!(%error, "an abandoned upload stays until the next start");
            }
        });
    }
}
