//! Durable state: one SQLite file in a private folder, or PostgreSQL, with every payload encrypted.
//!
//! The store keeps opaque bytes, and knows nothing of what they mean. A write that has returned
//! has reached the disk.

mod artifacts;
mod backup;
mod cipher;
mod collection;
mod commit;
mod database;
mod feed;
mod folder;
mod group;
mod keys;
mod leases;
mod locks;
mod lookups;
mod migrations;
mod operations;
mod postgres_url;
mod records;
mod retention;
mod room;
mod sql;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use sqlx::AnyPool;
use sqlx::migrate::MigrateError;

pub use self::artifacts::{Artifact, StoredArtifact};
pub use self::backup::back_up;
use self::cipher::Cipher;
pub use self::commit::{Commit, Insertion, NewOperation};
use self::database::{Dialect, Pools, Timed, Transaction};
pub use self::feed::{Extent, Notice};
use self::folder::StateFolder;
use self::group::GroupWriter;
pub use self::leases::Lease;
pub use self::locks::{Holder, PART_SEPARATOR};
use self::lookups::Lookups;
pub use self::operations::{OperationFilter, OperationRow, StopRequest};
pub use self::records::{Record, RecordKey};
use self::room::Disk;

#[derive(Clone, Default)]
pub struct Options {
    /// Without a URL, the store is SQLite in the state folder.
    pub postgres_url: Option<SecretString>,
    /// Without a key file, the key is kept in the state folder.
    pub key_file: Option<PathBuf>,
}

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
    #[error("{} is missing or lacks a key that encrypted this store; restore it from \
             your backup", .0.display())]
    WrongKey(PathBuf),
    #[error("{} must have one key on each line, each of 32 bytes in hexadecimal or base64; make one with `openssl rand -hex 32`", .0.display())]
    MalformedKey(PathBuf),
    #[error(
        "replicas must share their key, so PostgreSQL needs --store-key-file; make one with `openssl rand -hex 32`"
    )]
    KeyRequired,
    #[error("the store's URL cannot be used: {0}")]
    Url(String),
    #[error("cannot reach the store: {0}; check that the database is running, and the store's URL")]
    Unreachable(sqlx::Error),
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
    #[error(
        "the stored {0} cannot be decrypted; the key file lacks its key, or the database is damaged"
    )]
    Damaged(String),
    #[error("a name or id has a NUL character, or is too long to store")]
    Unstorable,
    #[error(transparent)]
    Unwritable(serde_json::Error),
    #[error("a stored {0} cannot be read")]
    Unreadable(&'static str),
    #[error("its disk has {} MiB free, and this needs {} MiB", available >> 20, needed.div_ceil(1 << 20))]
    Full { available: u64, needed: u64 },
    #[error(transparent)]
    Database(sqlx::Error),
    /// One error may end a whole group of writes.
    #[error("error returned from database: {0}")]
    Sqlite(Arc<rusqlite::Error>),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Database(_) | Self::Sqlite(_) | Self::Full { .. })
    }
}

#[derive(Clone)]
pub struct Store {
    dialect: Dialect,
    writer: AnyPool,
    readers: AnyPool,
    lease_pool: AnyPool,
    /// The id of this process, as the owner of operations.
    replica: Arc<str>,
    cipher: Arc<Cipher>,
    /// Only SQLite has this and the next two.
    disk: Option<Arc<Disk>>,
    groups: Option<GroupWriter>,
    lookups: Option<Lookups>,
    _folder: Arc<StateFolder>,
}

impl Store {
    /// Claims the state folder for this process, and creates and migrates the store as needed.
    pub async fn open(folder: &Path, options: Options) -> Result<Self, OpenError> {
        let Options { postgres_url, key_file } = options;
        if postgres_url.is_some() && key_file.is_none() {
            return Err(OpenError::KeyRequired);
        }
        let (folder, is_shared) = (folder.to_owned(), postgres_url.is_some());
        let disk = (!is_shared).then(|| Disk::new(folder.clone()).into());
        let claim = move || {
            let folder = StateFolder::claim(&folder)?;
            let is_new = !is_shared && folder.prepare_database()?;
            let key_file = key_file.map_or_else(|| folder.own_key_file(is_new), Ok)?;
            Ok::<_, OpenError>((keys::read(&key_file)?, key_file, folder))
        };
        let (cipher, key_file, folder) =
            tokio::task::spawn_blocking(claim).await.map_err(Error::from)??;
        let (dialect, Pools { writer, readers, lease_pool }) = match postgres_url {
            Some(url) => (Dialect::Postgres, Pools::postgres(url.expose_secret())?),
            None => (Dialect::Sqlite, Pools::sqlite(&folder.database())?),
        };
        let replica = uuid::Uuid::now_v7().to_string().into();
        let database = folder.database();
        let mut store = Self {
            dialect,
            writer,
            readers,
            lease_pool,
            replica,
            cipher: cipher.into(),
            disk,
            groups: None,
            lookups: None,
            _folder: folder.into(),
        };

        drop(store.writer.acquire().await.map_err(OpenError::Unreachable)?);
        migrations::apply(dialect, &store.writer).await?;
        if !store.adopt_key().await? {
            return Err(OpenError::WrongKey(key_file));
        }
        if !is_shared {
            store.groups = Some(GroupWriter::open(&database, store.writer.clone()).await?);
            store.lookups = Some(Lookups::open(&database).await?);
        }
        Ok(store)
    }

    /// Whether other servers may be using the store too.
    pub fn is_shared(&self) -> bool {
        self.dialect == Dialect::Postgres
    }

    /// Checks that new work could be stored, by a write that changes nothing of note.
    pub async fn ping(&self) -> Result<(), Error> {
        self.require_room(0).await?;
        // SQLite would skip the write if the value stayed the same.
        let write = sqlx::query("UPDATE replicas SET expires_at = expires_at - 1 WHERE id = $1");
        write.bind(&*self.replica).execute(&self.writer).timed().await.map(drop)
    }

    pub async fn close(&self) {
        if let Some(lookups) = &self.lookups {
            lookups.close().await;
        }
        if let Some(groups) = &self.groups {
            groups.close().await;
        }
        for pool in [&self.readers, &self.writer, &self.lease_pool] {
            pool.close().await;
        }
    }

    async fn begin(&self) -> Result<Transaction, Error> {
        self.dialect.begin(&self.writer).await
    }
}

#[cfg(test)]
mod tests;
