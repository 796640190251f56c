//! One ordered log of notices, which every replica reads alike.
//!
//! Transactions commit in any order, so a number taken inside one could appear behind a reader.
//! A notice is therefore stored with no position, and gets one afterwards, from whoever reads next.

use std::time::Duration;

use jiff::Timestamp;
use sqlx::AssertSqlSafe;

use super::cipher::{Cipher, place};
use super::sql::{Sql, parameters};
use super::{Error, Record, Store, Timed, Transaction};

const ROWS_PER_STATEMENT: i64 = 1000;

#[derive(Clone, Default)]
pub struct Notice {
    pub caller: String,
    pub scope: String,
    pub payload: Vec<u8>,
}

/// The feed holds the positions after `floor`, up to `head`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extent {
    pub floor: u64,
    pub head: u64,
}

impl Notice {
    pub(super) async fn insert(
        &self,
        database: &mut impl Sql,
        cipher: &Cipher,
    ) -> Result<(), Error> {
        let (id, now) = (uuid::Uuid::now_v7().to_string(), Timestamp::now().as_microsecond());
        let sealed = cipher.seal(&place::notice(&id), &self.payload)?;
        let insert =
            "INSERT INTO feed (id, created_at, caller, scope, payload) VALUES ($1, $2, $3, $4, $5)";
        database
            .run(insert, parameters![&*id, now, &*self.caller, &*self.scope, &*sealed])
            .await
            .map(drop)
    }
}

impl Store {
    /// Numbers every notice that has been committed so far.
    pub async fn advance_feed(&self) -> Result<Extent, Error> {
        loop {
            let (floor, head, waiting): (i64, i64, Option<i64>) = sqlx::query_as(
                "SELECT floor, head, (SELECT arrival FROM feed WHERE position IS NULL LIMIT 1)
                 FROM feed_state",
            )
            .fetch_one(&self.readers)
            .timed()
            .await?;
            let extent =
                |head: i64| Extent { floor: floor.unsigned_abs(), head: head.unsigned_abs() };
            if waiting.is_none() {
                return Ok(extent(head));
            }
            let mut transaction = self.begin().await?;
            let before = take_feed_turn(&mut transaction).await?;
            let number = sqlx::query(
                "UPDATE feed SET position = $1 + next.place FROM (
                     SELECT arrival, row_number() OVER (ORDER BY arrival) AS place FROM feed
                     WHERE position IS NULL ORDER BY arrival LIMIT $2
                 ) AS next WHERE feed.arrival = next.arrival",
            );
            let number = number.bind(before).bind(ROWS_PER_STATEMENT);
            let count = number.execute(&mut *transaction).timed().await?.rows_affected() as i64;
            let advance = sqlx::query("UPDATE feed_state SET head = $1").bind(before + count);
            advance.execute(&mut *transaction).timed().await?;
            transaction.commit().timed().await?;
            if count < ROWS_PER_STATEMENT {
                return Ok(extent(before + count));
            }
        }
    }

    /// The next notices with their positions. Those that have been forgotten leave a gap.
    pub async fn notices_after(&self, after: u64, limit: u32) -> Result<Vec<(u64, Notice)>, Error> {
        let rows: Vec<(i64, String, String, String, Vec<u8>)> = sqlx::query_as(
            "SELECT position, id, caller, scope, payload FROM feed WHERE position > $1
             ORDER BY position LIMIT $2",
        )
        .bind(i64::try_from(after).unwrap_or(i64::MAX))
        .bind(i64::from(limit))
        .fetch_all(&self.readers)
        .timed()
        .await?;
        let open = |(position, id, caller, scope, sealed): (i64, String, _, _, Vec<u8>)| {
            let payload = self.cipher.open(&place::notice(&id), &sealed)?;
            Ok((position.unsigned_abs(), Notice { caller, scope, payload }))
        };
        rows.into_iter().map(open).collect()
    }

    /// Deletes notices from the oldest on, up to the first that is as new as `cutoff`.
    pub async fn forget_notices(&self, cutoff: Timestamp) -> Result<(), Error> {
        self.advance_feed().await?;
        loop {
            let oldest: Vec<(i64, i64)> = sqlx::query_as(
                "SELECT position, created_at FROM feed WHERE position > 0 ORDER BY position LIMIT $1",
            )
            .bind(ROWS_PER_STATEMENT)
            .fetch_all(&self.readers)
            .timed()
            .await?;
            let old = oldest.iter().take_while(|(_, time)| *time < cutoff.as_microsecond());
            let Some(&(floor, _)) = old.last() else { return Ok(()) };
            let mut transaction = self.begin().await?;
            for statement in [
                "UPDATE feed_state SET floor = $1 WHERE floor < $1",
                "DELETE FROM feed WHERE position <= $1",
            ] {
                sqlx::query(statement).bind(floor).execute(&mut *transaction).timed().await?;
            }
            transaction.commit().timed().await?;
        }
    }

    /// Writes a record together with a notice of that, unless the record is no longer as `expected`.
    pub async fn announce(
        &self,
        record: &Record,
        expected: Option<&[u8]>,
        notice: &Notice,
    ) -> Result<(), Error> {
        let mut transaction = self.begin().await?;
        take_feed_turn(&mut transaction).await?;
        if self.record_in(&mut *transaction, &record.key).await?.as_deref() != expected {
            return Ok(());
        }
        record.set(&mut *transaction, &self.cipher).await?;
        notice.insert(&mut *transaction, &self.cipher).await?;
        transaction.commit().timed().await
    }

    /// Of all the replicas that ask, one in each `interval` is told yes.
    pub async fn claim_survey(&self, interval: Duration) -> Result<bool, Error> {
        let now = self.dialect.now();
        // A time further off than the interval was set under a longer one.
        let claim = format!(
            "UPDATE feed_state SET survey_at = {now} + $1 WHERE survey_at <= {now} OR survey_at > {now} + $1"
        );
        let micros = i64::try_from(interval.as_micros()).unwrap_or(i64::MAX / 2);
        let claimed = sqlx::query(AssertSqlSafe(claim)).bind(micros).execute(&self.writer);
        Ok(claimed.timed().await?.rows_affected() > 0)
    }
}

/// Returns the head.
async fn take_feed_turn(transaction: &mut Transaction) -> Result<i64, Error> {
    let lock = sqlx::query_scalar("UPDATE feed_state SET head = head RETURNING head");
    lock.fetch_one(&mut **transaction).timed().await
}
