//! Durable state: one SQLite file in a private folder, with every payload encrypted.
//!
//! The store keeps opaque bytes, and knows nothing of what they mean. A write that has returned
//! has reached the disk.

mod artifacts;
mod cipher;
mod collection;
mod commit;
mod folder;
mod locks;
mod migrations;
mod operations;
mod records;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sqlx::SqlitePool;
use sqlx::migrate::MigrateError;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};

pub use self::artifacts::Artifact;
use self::cipher::Cipher;
pub use self::commit::{Commit, Insertion, Lease, NewOperation};
use self::folder::StateFolder;
pub use self::locks::{Holder, PART_SEPARATOR};
pub use self::operations::{OperationRow, StopRequest};
pub use self::records::{Record, RecordKey};
use crate::failure::{Failure, Reason};

const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(30);
const READERS: u32 = 4;

type Transaction = sqlx::Transaction<'static, sqlx::Sqlite>;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    #[error("{} holds other files and is open to other users; give --state-dir a folder \
        of its own", .0.display())]
    Shared(PathBuf),
    #[error("another charmline server is using {}; stop it, or choose another \
        --state-dir", .0.display())]
    InUse(PathBuf),
    #[error("{} is missing or is not the key that encrypted this store; restore it from \
        your backup", .0.display())]
    WrongKey(PathBuf),
    #[error("a newer charmline wrote this store (format {0}); run that version or a later one")]
    TooNew(i64),
    #[error("cannot bring the store up to date: {0}")]
    Migrate(MigrateError),
    #[error(transparent)]
    Store(#[from] Error),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the operation has another owner, or has ended")]
    Fenced,
    #[error("the stored {0} cannot be decrypted; the database is damaged")]
    Damaged(String),
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        tracing::error!(%error, "the store failed");
        match error {
            Error::Database(_) => Reason::StoreUnavailable
                .because(format!("the server cannot use its store: {error}; try again later")),
            _ => Reason::Internal.because(error),
        }
    }
}

#[derive(Clone)]
pub struct Store {
    /// One connection: SQLite has one writer anyway, and a queue is fairer than its busy loop.
    writer: SqlitePool,
    readers: SqlitePool,
    cipher: Arc<Cipher>,
    _folder: Arc<StateFolder>,
}

impl Store {
    /// Opens the store in `path` for this process alone, creating and migrating it as needed.
    pub async fn open(path: &Path) -> Result<Self, OpenError> {
        let path = path.to_owned();
        let claimed = tokio::task::spawn_blocking(move || StateFolder::claim(&path));
        let (folder, cipher) = claimed.await.map_err(Error::from)??;

        let options = SqliteConnectOptions::new()
            .filename(folder.database())
            .journal_mode(SqliteJournalMode::Wal)
            // An intent must survive a power cut, or an action could run twice.
            .synchronous(SqliteSynchronous::Full);
        let pool = |size| {
            SqlitePoolOptions::new()
                .max_connections(size)
                .acquire_timeout(ACQUIRE_TIMEOUT)
                .test_before_acquire(false)
                .connect_lazy_with(options.clone())
        };
        let key_file = folder.key_file();
        let store = Self {
            writer: pool(1),
            readers: pool(READERS),
            cipher: Arc::new(cipher),
            _folder: Arc::new(folder),
        };

        migrations::apply(&store.writer).await?;
        if !store.adopt_key().await? {
            return Err(OpenError::WrongKey(key_file));
        }
        store.discard_unfinished_uploads().await?;
        Ok(store)
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }

    /// Registers the key with a new store, and tells whether an older one was sealed with it.
    async fn adopt_key(&self) -> Result<bool, Error> {
        let id = self.cipher.key_id();
        let known: Vec<String> =
            sqlx::query_scalar("SELECT id FROM keys").fetch_all(&self.writer).await?;
        if known.is_empty() {
            sqlx::query("INSERT INTO keys (id) VALUES ($1)")
                .bind(&id)
                .execute(&self.writer)
                .await?;
        }
        Ok(known.iter().all(|known| *known == id))
    }

    async fn begin(&self) -> Result<Transaction, Error> {
        Ok(self.writer.begin_with("BEGIN IMMEDIATE").await?)
    }
}

#[cfg(test)]
mod tests;
