//! Commits the writes of concurrent callers together, with one sync to disk for each group.
//!
//! A group is whatever has queued while the last was being written, so a lone write never waits.
//! Each write has a savepoint, and fails alone. Nobody hears of a write before its group's sync.

use std::path::Path;
use std::sync::Arc;

use futures::executor::block_on;
use rusqlite::Connection;
use sqlx::AnyPool;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::spawn_blocking;

use super::cipher::Cipher;
use super::database::{CALL_TIMEOUT, open_directly};
use super::sql::Sql;
use super::{Error, Store, Timed};

const LARGEST_GROUP: usize = 256;

/// Statements that take effect together or not at all.
pub trait Write: Send + 'static {
    type Output: Send + 'static;

    /// Whether it must run alone among the writes that take locks.
    fn takes_locks(&self) -> bool {
        false
    }

    fn apply(
        &self,
        database: &mut impl Sql,
        cipher: &Cipher,
    ) -> impl Future<Output = Result<Self::Output, Error>> + Send;
}

/// How a write ended, whose statements all ran.
pub enum Written<T> {
    Committed(T),
    /// The commit failed in a way that may have let it take effect.
    InDoubt(Error),
}

#[derive(Clone)]
pub struct GroupWriter {
    queue: mpsc::Sender<Job>,
    /// `None` once it has been closed.
    connection: Arc<Mutex<Option<Connection>>>,
}

/// Runs one write in its group. It gives what to do when the group's commit has ended.
type Job = Box<dyn FnOnce(Result<&mut Connection, &Fault>) -> Option<Answer> + Send>;
type Answer = Box<dyn FnOnce(Option<&Fault>)>;
type Fault = Arc<rusqlite::Error>;

impl<T> Written<T> {
    /// For a write that is safe to repeat.
    pub fn or_error(self) -> Result<T, Error> {
        match self {
            Self::Committed(output) => Ok(output),
            Self::InDoubt(cause) => Err(cause),
        }
    }
}

impl Store {
    pub(super) async fn write<W: Write>(&self, write: W) -> Result<Written<W::Output>, Error> {
        if let Some(groups) = &self.groups {
            return groups.write(write, self.cipher.clone()).await;
        }
        // PostgreSQL groups the commits of its connections by itself.
        let mut transaction = self.begin().await?;
        if write.takes_locks() {
            self.dialect.take_turn(&mut transaction).await?;
        }
        let output = write.apply(&mut *transaction, &self.cipher).await?;
        Ok(transaction
            .commit()
            .timed()
            .await
            .map_or_else(Written::InDoubt, |()| Written::Committed(output)))
    }
}

impl GroupWriter {
    /// Each group holds the one connection of `turns`, so it queues fairly with the other writes.
    pub async fn open(file: &Path, turns: AnyPool) -> Result<Self, Error> {
        let connection = Arc::new(Mutex::new(Some(open_directly(file).await?)));
        let (queue, jobs) = mpsc::channel(LARGEST_GROUP);
        tokio::spawn(write_groups(jobs, connection.clone(), turns));
        Ok(Self { queue, connection })
    }

    pub async fn close(&self) {
        let connection = self.connection.lock().await.take();
        spawn_blocking(|| drop(connection)).await.ok();
    }

    async fn write<W: Write>(
        &self,
        write: W,
        cipher: Arc<Cipher>,
    ) -> Result<Written<W::Output>, Error> {
        let (reply, answer) = oneshot::channel();
        let job: Job = Box::new(move |connection| {
            // A caller that has gone expects no change, as if its transaction had been dropped.
            let connection = Some(connection).filter(|_| !reply.is_closed())?;
            let connection = connection.map_err(|fault| Error::Sqlite(fault.clone()));
            let applied =
                connection.and_then(|it| alone(it, |it| block_on(write.apply(it, &cipher))));
            drop(write);
            Some(Box::new(move |fault| {
                let written = applied.and_then(|output| match fault {
                    None => Ok(Written::Committed(output)),
                    Some(fault) if is_failed_sync(fault) => {
                        Ok(Written::InDoubt(Error::Sqlite(fault.clone())))
                    }
                    Some(fault) => Err(Error::Sqlite(fault.clone())),
                });
                reply.send(written).ok();
            }))
        });
        let closed = || Error::Database(sqlx::Error::PoolClosed);
        self.queue.send_timeout(job, CALL_TIMEOUT).await.map_err(|_| closed())?;
        match tokio::time::timeout(CALL_TIMEOUT, answer).await {
            Ok(answer) => answer.map_err(|_| closed())?,
            Err(_) => Ok(Written::InDoubt(Error::Database(sqlx::Error::PoolTimedOut))),
        }
    }
}

/// Runs until the store is dropped. A job that is dropped tells its caller that nothing was written.
async fn write_groups(
    mut jobs: mpsc::Receiver<Job>,
    connection: Arc<Mutex<Option<Connection>>>,
    turns: AnyPool,
) {
    while let Some(first) = jobs.recv().await {
        let Ok(_turn) = turns.acquire().await else { continue };
        let mut connection = connection.clone().lock_owned().await;
        let queued = std::iter::from_fn(|| jobs.try_recv().ok());
        let group = Vec::from_iter([first].into_iter().chain(queued).take(LARGEST_GROUP));
        spawn_blocking(move || connection.as_mut().map(|it| write_group(it, group))).await.ok();
    }
}

fn write_group(connection: &mut Connection, group: Vec<Job>) {
    let (mut fault, mut answers) =
        (run(connection, "BEGIN IMMEDIATE").err().map(Fault::new), Vec::new());
    for job in group {
        answers.extend(job(fault.as_ref().map_or(Ok(connection), Err)));
        // Some errors, such as a full disk, roll the whole transaction back.
        if fault.is_none() && connection.is_autocommit() {
            let aborted = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_ABORT_ROLLBACK);
            fault = Some(rusqlite::Error::SqliteFailure(aborted, None).into());
        }
    }
    let fault = fault.or_else(|| run(connection, "COMMIT").err().map(Fault::new));
    if !connection.is_autocommit() {
        run(connection, "ROLLBACK").ok();
    }
    answers.into_iter().for_each(|answer| answer(fault.as_ref()));
}

/// Takes back what `write` did if it fails, and leaves the rest of the group.
fn alone<T>(
    connection: &mut Connection,
    write: impl FnOnce(&mut Connection) -> Result<T, Error>,
) -> Result<T, Error> {
    run(connection, "SAVEPOINT one")?;
    let written = write(connection);
    if written.is_err() && run(connection, "ROLLBACK TO one").is_err() {
        run(connection, "ROLLBACK").ok();
        return written;
    }
    if let Err(error) = run(connection, "RELEASE one") {
        run(connection, "ROLLBACK").ok();
        return Err(error.into());
    }
    written
}

fn run(connection: &Connection, sql: &str) -> rusqlite::Result<()> {
    connection.prepare_cached(sql)?.execute([]).map(drop)
}

/// The commit is then in the log, and a restart may find it there.
fn is_failed_sync(error: &rusqlite::Error) -> bool {
    error.sqlite_error().is_some_and(|it| it.extended_code == rusqlite::ffi::SQLITE_IOERR_FSYNC)
}
