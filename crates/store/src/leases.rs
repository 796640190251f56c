//! Which replica owns which operation.
//!
//! A replica keeps one row alive, by the database's clock, for all of its operations. Whoever takes
//! one over raises its epoch, and that is what fences off the former owner's writes.

use std::time::Duration;

use jiff::Timestamp;
use sqlx::AssertSqlSafe;

use super::database::Dialect;
use super::operations::RUNNING;
use super::{Error, StopRequest, Store, Timed, Transaction};

/// The lease term from opening the store until the first renewal.
pub(super) const FIRST_TERM: Duration = Duration::from_secs(10);
/// A replica that has been silent for this long is forgotten, and so is the key that it used.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(10 * 60);
/// Adoption is in batches, so that several replicas share the operations of one that has died.
const ADOPTED_AT_ONCE: i64 = 200;
/// The owner of an operation that a replica has declined.
const NOBODY: &str = "";

/// The right to write for one operation. It lapses when another owner raises the epoch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lease {
    pub operation_id: String,
    pub(super) epoch: i64,
}

impl Store {
    pub async fn renew(&self, term: Duration) -> Result<(), Error> {
        let mut transaction = self.dialect.begin(&self.lease_pool).await?;
        self.renew_in(&mut transaction, term).await?;
        transaction.commit().timed().await
    }

    pub(super) async fn renew_in(
        &self,
        transaction: &mut Transaction,
        term: Duration,
    ) -> Result<(), Error> {
        let now = self.dialect.now();
        let (forget, renew) = match self.dialect {
            // The state folder's lock guarantees that there is no other replica.
            Dialect::Sqlite => ("id <> $1".to_owned(), i64::MAX.to_string()),
            Dialect::Postgres => (
                format!("id <> $1 AND expires_at < {now} - {}", FORGOTTEN_AFTER.as_micros()),
                format!("{now} + {}", term.as_micros()),
            ),
        };
        let forget = sqlx::query(AssertSqlSafe(format!("DELETE FROM replicas WHERE {forget}")));
        forget.bind(&*self.replica).execute(&mut **transaction).timed().await?;
        let renew = format!(
            "INSERT INTO replicas (id, key_id, expires_at) VALUES ($1, $2, {renew})
             ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at"
        );
        let renew =
            sqlx::query(AssertSqlSafe(renew)).bind(&*self.replica).bind(self.cipher.key_id());
        renew.execute(&mut **transaction).timed().await.map(drop)
    }

    /// Lets the other replicas take this one's operations at once.
    pub async fn resign(&self) -> Result<(), Error> {
        let resign = sqlx::query("DELETE FROM replicas WHERE id = $1").bind(&*self.replica);
        resign.execute(&self.lease_pool).timed().await.map(drop)
    }

    /// Takes over some of the operations whose owners are gone. It leaves those that this replica
    /// has `declined`, unless another has owned them since.
    pub async fn adopt_orphans(&self, declined: &[String]) -> Result<Vec<Lease>, Error> {
        let (now, skip_locked) = (self.dialect.now(), self.dialect.skip_locked());
        let adopt = format!(
            "UPDATE operations SET epoch = epoch + 1, owner = $1 WHERE id IN (
                 SELECT id FROM operations WHERE state = $2 AND owner <> $1
                 AND owner NOT IN (SELECT id FROM replicas WHERE expires_at > {now})
                 AND NOT (owner = $4 AND $5 LIKE '%' || id || '%')
                 ORDER BY id LIMIT $3 {skip_locked}
             ) RETURNING id, epoch"
        );
        let adopt = sqlx::query_as(AssertSqlSafe(adopt))
            .bind(&*self.replica)
            .bind(RUNNING)
            .bind(ADOPTED_AT_ONCE)
            .bind(NOBODY)
            .bind(declined.join(" "));
        Ok(leases(adopt.fetch_all(&self.writer).timed().await?))
    }

    /// Gives up an operation, for any other replica to take at once.
    pub async fn decline(&self, lease: &Lease) -> Result<(), Error> {
        let decline = sqlx::query("UPDATE operations SET owner = $1 WHERE id = $2 AND epoch = $3");
        let decline = decline.bind(NOBODY).bind(&lease.operation_id).bind(lease.epoch);
        decline.execute(&self.writer).timed().await.map(drop)
    }

    /// The declined operations that no replica has taken. Each comes with whether it is overdue:
    /// past its deadline, or asked to stop.
    pub async fn unowned(&self) -> Result<Vec<(String, bool)>, Error> {
        let unowned = sqlx::query_as(
            "SELECT id, deadline, stop_request FROM operations WHERE state = $1 AND owner = $2",
        );
        let rows: Vec<(String, i64, Option<String>)> =
            unowned.bind(RUNNING).bind(NOBODY).fetch_all(&self.readers).timed().await?;
        let now = Timestamp::now().as_microsecond();
        let judge =
            |(id, deadline, stop): (_, i64, Option<_>)| (id, stop.is_some() || deadline < now);
        Ok(rows.into_iter().map(judge).collect())
    }

    /// Takes a declined operation back, unless another replica has taken it.
    pub async fn take_back(&self, id: &str) -> Result<Option<Lease>, Error> {
        let take = sqlx::query_as(
            "UPDATE operations SET epoch = epoch + 1, owner = $1
             WHERE id = $2 AND owner = $3 AND state = $4 RETURNING id, epoch",
        );
        let take = take.bind(&*self.replica).bind(id).bind(NOBODY).bind(RUNNING);
        Ok(leases(take.fetch_all(&self.writer).timed().await?).pop())
    }

    /// The leases of the running operations that this replica owns.
    pub async fn leases(&self) -> Result<Vec<Lease>, Error> {
        let owned =
            sqlx::query_as("SELECT id, epoch FROM operations WHERE state = $1 AND owner = $2");
        Ok(leases(owned.bind(RUNNING).bind(&*self.replica).fetch_all(&self.readers).timed().await?))
    }

    /// The stop requests for this replica's operations, whichever replica received them.
    pub async fn stop_requests(&self) -> Result<Vec<(String, StopRequest)>, Error> {
        let asked = sqlx::query_as(
            "SELECT id, stop_request FROM operations WHERE state = $1 AND owner = $2 AND stop_request IS NOT NULL",
        );
        let asked: Vec<(String, String)> =
            asked.bind(RUNNING).bind(&*self.replica).fetch_all(&self.readers).timed().await?;
        Ok(asked.into_iter().map(|(id, request)| (id, StopRequest::parse(&request))).collect())
    }
}

fn leases(rows: Vec<(String, i64)>) -> Vec<Lease> {
    rows.into_iter().map(|(operation_id, epoch)| Lease { operation_id, epoch }).collect()
}
