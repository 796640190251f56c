//! The connections, and all that differs between SQLite and PostgreSQL.

use std::path::Path;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::Connection;
use sqlx::any::AnyPoolOptions;
use sqlx::{AnyConnection, AnyPool};
use tokio::task::spawn_blocking;

use super::{Error, OpenError, postgres_url};

pub const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const SQLITE_READERS: u32 = 4;
/// An intent must survive a power cut, or an action could run twice. The log shrinks again after a
/// large write, but not after a usual one, since a file that grows is slower to sync.
const SQLITE_SETUP: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; \
    PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY";
const STATEMENTS_CACHED: usize = 64;
/// Only another process, such as a backup's, can keep the database busy.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
const POSTGRES_CONNECTIONS: u32 = 10;
const POSTGRES_ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);
/// A replica that freezes inside a transaction must not keep its row locks from the others.
const POSTGRES_SETUP: &str = "SET idle_in_transaction_session_timeout = '4s'; SET statement_timeout = '25s'; SET client_min_messages = warning";

pub type Transaction = sqlx::Transaction<'static, sqlx::Any>;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

pub struct Pools {
    pub writer: AnyPool,
    pub readers: AnyPool,
    /// The pool for lease renewal, which on PostgreSQL is separate so that a busy
    /// replica keeps its lease.
    pub lease_pool: AnyPool,
}

impl Pools {
    /// Uses one write connection: SQLite allows one writer, and a queue is fairer
    /// than its busy loop.
    pub fn sqlite(file: &Path) -> Result<Self, OpenError> {
        let url = sqlite_url(file);
        let pool =
            |size| pool(size, CALL_TIMEOUT, SQLITE_SETUP).connect_lazy(&url).map_err(Error::from);
        let writer = pool(1)?;
        Ok(Self { lease_pool: writer.clone(), writer, readers: pool(SQLITE_READERS)? })
    }

    pub fn postgres(url: &str) -> Result<Self, OpenError> {
        let url = postgres_url::for_driver(url, |name| std::env::var(name).ok())?;
        let pool = |size| {
            pool(size, POSTGRES_ACQUIRE_TIMEOUT, POSTGRES_SETUP)
                .before_acquire(|connection, _| Box::pin(is_writable(connection)))
                .connect_lazy(&url)
                .map_err(Error::from)
        };
        let shared = pool(POSTGRES_CONNECTIONS)?;
        Ok(Self { writer: shared.clone(), readers: shared, lease_pool: pool(1)? })
    }
}

/// A connection to SQLite that bypasses sqlx. Its calls block.
pub async fn open_directly(file: &Path) -> Result<Connection, Error> {
    let file = file.to_owned();
    let open = move || {
        let connection = Connection::open(file)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.execute_batch(&format!("{SQLITE_SETUP}; PRAGMA foreign_keys = ON"))?;
        connection.set_prepared_statement_cache_capacity(STATEMENTS_CACHED);
        Ok(connection)
    };
    spawn_blocking(open).await?
}

pub fn sqlite_url(file: &Path) -> String {
    sqlx::any::install_default_drivers();
    format!("sqlite:{}", percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC))
}

fn pool(size: u32, patience: Duration, setup: &'static str) -> AnyPoolOptions {
    sqlx::any::install_default_drivers();
    AnyPoolOptions::new()
        .max_connections(size)
        .acquire_timeout(patience)
        .test_before_acquire(false)
        .after_connect(move |connection, _| {
            Box::pin(async move { sqlx::raw_sql(setup).execute(connection).await.map(drop) })
        })
}

/// An idle PostgreSQL connection may date from before a restart, or from before a failover that
/// made its server a standby. The pool replaces it in either case.
async fn is_writable(connection: &mut AnyConnection) -> sqlx::Result<bool> {
    sqlx::query_scalar("SELECT current_setting('transaction_read_only') = 'off'")
        .fetch_one(connection)
        .await
}

impl Dialect {
    pub async fn begin(self, writer: &AnyPool) -> Result<Transaction, Error> {
        match self {
            Self::Sqlite => writer.begin_with("BEGIN IMMEDIATE").timed().await,
            Self::Postgres => writer.begin().timed().await,
        }
    }

    /// Serialises the transactions that take locks. SQLite already serialises all writers.
    pub async fn take_turn(self, transaction: &mut Transaction) -> Result<(), Error> {
        if self == Self::Postgres {
            let turn =
                sqlx::query("SELECT 1 FROM pg_advisory_xact_lock(hashtext('charmline locks'))");
            turn.execute(&mut **transaction).timed().await?;
        }
        Ok(())
    }

    /// The database's clock, in microseconds.
    pub fn now(self) -> &'static str {
        match self {
            Self::Sqlite => "(unixepoch() * 1000000)",
            Self::Postgres => "CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS BIGINT)",
        }
    }

    /// The clause that makes a `SELECT` lock its rows, and skip those that others have locked.
    pub fn skip_locked(self) -> &'static str {
        if self == Self::Postgres { "FOR UPDATE SKIP LOCKED" } else { "" }
    }

    /// The schema is written for SQLite. Names must sort by their bytes on both.
    pub fn schema(self, sql: &str) -> String {
        match self {
            Self::Sqlite => sql.to_owned(),
            Self::Postgres => sql
                .replace("INTEGER PRIMARY KEY AUTOINCREMENT", "BIGSERIAL PRIMARY KEY")
                .replace(" BLOB", " BYTEA")
                .replace(" TEXT", r#" TEXT COLLATE "C""#),
        }
    }
}

/// Puts a timeout on a database call, in case the network goes silent.
pub trait Timed<T>: Future<Output = sqlx::Result<T>> + Sized {
    async fn timed(self) -> Result<T, Error> {
        let answer = tokio::time::timeout(CALL_TIMEOUT, self).await;
        Ok(answer.unwrap_or_else(|elapsed| Err(std::io::Error::from(elapsed).into()))?)
    }
}

impl<T, F: Future<Output = sqlx::Result<T>>> Timed<T> for F {}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let code = error.as_database_error().and_then(|error| error.code());
        // PostgreSQL takes no NUL in text, and indexes no long text. Trying again cannot help.
        match code.as_deref() {
            Some("22021" | "54000") => Self::Unstorable,
            _ => Self::Database(error),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error.into())
    }
}

impl Error {
    pub(super) fn is_unique_violation(&self) -> bool {
        use rusqlite::ffi::{SQLITE_CONSTRAINT_PRIMARYKEY, SQLITE_CONSTRAINT_UNIQUE};
        match self {
            Self::Database(sqlx::Error::Database(error)) => error.is_unique_violation(),
            Self::Sqlite(error) => matches!(
                error.sqlite_error().map(|it| it.extended_code),
                Some(SQLITE_CONSTRAINT_PRIMARYKEY | SQLITE_CONSTRAINT_UNIQUE)
            ),
            _ => false,
        }
    }
}
