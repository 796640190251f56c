//! The few small reads that every operation makes.
//!
//! sqlx wakes another thread several times for each statement, which costs more than such a read.
//! So on SQLite they queue for one connection, which answers all that are waiting in one go.

use std::path::Path;
use std::sync::Arc;

use futures::executor::block_on;
use rusqlite::Connection;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::database::{CALL_TIMEOUT, open_directly};
use super::sql::{Cell, Parameter, Sql};
use super::{Error, Store, Timed};

const LARGEST_BATCH: usize = 256;

type Rows = Result<Vec<Vec<Cell>>, Error>;

#[derive(Clone)]
pub struct Lookups {
    queue: mpsc::Sender<Lookup>,
    /// `None` once it has been closed.
    connection: Arc<Mutex<Option<Connection>>>,
}

struct Lookup {
    sql: &'static str,
    keys: Vec<String>,
    reply: oneshot::Sender<Rows>,
}

impl Store {
    /// Runs a query that finds a few rows by their keys. A slow one would hold up all the others.
    pub(super) async fn look_up(&self, sql: &'static str, keys: &[&str]) -> Rows {
        if let Some(lookups) = &self.lookups {
            return lookups.ask(sql, keys).await;
        }
        let keys = Vec::from_iter(keys.iter().copied().map(Parameter::from));
        self.readers.acquire().timed().await?.run(sql, &keys).await
    }
}

impl Lookups {
    pub async fn open(file: &Path) -> Result<Self, Error> {
        let connection = Arc::new(Mutex::new(Some(open_directly(file).await?)));
        let (queue, lookups) = mpsc::channel(LARGEST_BATCH);
        tokio::spawn(answer_all(lookups, connection.clone()));
        Ok(Self { queue, connection })
    }

    pub async fn close(&self) {
        let connection = self.connection.lock().await.take();
        spawn_blocking(|| drop(connection)).await.ok();
    }

    async fn ask(&self, sql: &'static str, keys: &[&str]) -> Rows {
        let (reply, answer) = oneshot::channel();
        let lookup = Lookup { sql, keys: keys.iter().map(|&key| key.to_owned()).collect(), reply };
        let asking = async {
            self.queue.send(lookup).await.ok()?;
            answer.await.ok()
        };
        let rows = timeout(CALL_TIMEOUT, asking).await.map_err(|_| sqlx::Error::PoolTimedOut)?;
        rows.ok_or(sqlx::Error::PoolClosed)?
    }
}

/// Runs until the store is dropped.
async fn answer_all(
    mut lookups: mpsc::Receiver<Lookup>,
    connection: Arc<Mutex<Option<Connection>>>,
) {
    loop {
        let mut batch = Vec::new();
        if lookups.recv_many(&mut batch, LARGEST_BATCH).await == 0 {
            return;
        }
        let mut connection = connection.clone().lock_owned().await;
        spawn_blocking(move || connection.as_mut().map(|it| answer(it, batch))).await.ok();
    }
}

fn answer(connection: &mut Connection, batch: Vec<Lookup>) {
    for Lookup { sql, keys, reply } in batch {
        let keys = Vec::from_iter(keys.iter().map(|key| Parameter::from(&**key)));
        reply.send(block_on(connection.run(sql, &keys))).ok();
    }
}
