//! Every write on behalf of an operation: one transaction, fenced by the operation's lease.
//!
//! A commit is atomic and idempotent. It fails with `Error::Fenced` once another replica has taken
//! the lease, and event numbers have no gaps.

use std::slice;
use std::time::Duration;

use jiff::Timestamp;
use sqlx::AssertSqlSafe;

use super::cipher::place;
use super::operations::RUNNING;
use super::{
    Error, Holder, Lease, Notice, OperationRow, Record, RecordKey, Store, Timed, Transaction, locks,
};

/// Events are inserted in batches to save round trips. Batches are small because each batch size is
/// a separate prepared statement.
const EVENTS_PER_STATEMENT: usize = 16;

pub struct NewOperation {
    pub id: String,
    pub kind: &'static str,
    pub target: String,
    pub caller: String,
    pub scope: String,
    pub request_id: Option<String>,
    pub request_digest: Vec<u8>,
    pub plan: Vec<u8>,
    pub created_at: Timestamp,
    pub deadline: Timestamp,
    pub progress_timeout: Option<Duration>,
    pub locks: Vec<String>,
    /// Asks the holders of those locks to stop, instead of giving way to them.
    pub takes_over: bool,
    /// Resources whose holders it gives way to even so. It does not take them.
    pub yields_to: Vec<String>,
    pub first_event: Vec<u8>,
    /// Tells the feed of its start.
    pub notice: Notice,
    /// A record that comes into being with the operation, and must not exist yet.
    pub creates: Option<Record>,
}

impl NewOperation {
    /// Its row, as it will be stored.
    pub fn row(&self) -> OperationRow {
        OperationRow {
            id: self.id.clone(),
            kind: self.kind.to_owned(),
            target: self.target.clone(),
            caller: self.caller.clone(),
            scope: self.scope.clone(),
            request_id: self.request_id.clone(),
            request_digest: self.request_digest.clone(),
            state: RUNNING.to_owned(),
            first_event: self.first_event.clone(),
            last_sequence: 1,
            outstanding: String::new(),
            stop_request: None,
            created_at: self.created_at,
            deadline: self.deadline,
            progress_timeout: self.progress_timeout,
            ended_at: None,
        }
    }
}

#[derive(Debug)]
pub enum Insertion {
    Inserted {
        lease: Lease,
        superseded: Vec<Holder>,
    },
    /// Another operation holds one of the requested locks. Nothing was written.
    Held(Holder),
    /// The request id or the record was taken first. Nothing was written.
    Raced,
    /// The answer to the commit was lost, so the operation may be stored, with this lease.
    InDoubt {
        lease: Lease,
        cause: Error,
    },
}

/// Changes that are stored together or not at all.
#[derive(Default)]
pub struct Commit {
    pub events: Vec<Vec<u8>>,
    pub outstanding: Option<String>,
    /// Journal entries to set, or with `None` to withdraw.
    pub steps: Vec<(String, Option<Vec<u8>>)>,
    pub puts: Vec<Record>,
    pub deletes: Vec<RecordKey>,
    /// Ends the operation in this state, which releases its locks and forgets its plan.
    pub final_state: Option<String>,
    /// Tells the feed of that end.
    pub notice: Option<Notice>,
}

impl Commit {
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
            && self.outstanding.is_none()
            && self.steps.is_empty()
            && self.puts.is_empty()
            && self.deletes.is_empty()
    }

    fn bytes(&self) -> usize {
        let steps = self.steps.iter().filter_map(|(_, entry)| entry.as_ref());
        let records = self.puts.iter().map(|record| &record.payload);
        self.events.iter().chain(steps).chain(records).map(Vec::len).sum()
    }
}

impl Store {
    pub async fn insert_operation(&self, new: &NewOperation) -> Result<Insertion, Error> {
        match self.try_insert_operation(new).await {
            Err(Error::Database(sqlx::Error::Database(error))) if error.is_unique_violation() => {
                Ok(Insertion::Raced)
            }
            other => other,
        }
    }

    async fn try_insert_operation(&self, new: &NewOperation) -> Result<Insertion, Error> {
        let lease = Lease { operation_id: new.id.clone(), epoch: 1 };
        let progress_timeout = new.progress_timeout.map(|limit| limit.as_micros());
        self.require_room(new.plan.len()).await?;
        let mut transaction = self.begin().await?;
        if !new.locks.is_empty() {
            self.dialect.take_turn(&mut transaction).await?;
        }
        sqlx::query(
            "INSERT INTO operations (id, kind, target, caller, request_id, request_digest, state,
                 epoch, last_sequence, created_at, deadline, progress_timeout, scope, owner)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 1, $9, $10, $11, $12, $13)",
        )
        .bind(&new.id)
        .bind(new.kind)
        .bind(&new.target)
        .bind(&new.caller)
        .bind(&new.request_id)
        .bind(self.cipher.seal(&place::request_digest(&new.id), &new.request_digest)?)
        .bind(RUNNING)
        .bind(lease.epoch)
        .bind(new.created_at.as_microsecond())
        .bind(new.deadline.as_microsecond())
        .bind(progress_timeout.map(|micros| i64::try_from(micros).unwrap_or(i64::MAX)))
        .bind(&new.scope)
        .bind(&*self.replica)
        .execute(&mut *transaction)
        .timed()
        .await?;
        sqlx::query("INSERT INTO plans (operation_id, payload) VALUES ($1, $2)")
            .bind(&new.id)
            .bind(self.cipher.seal(&place::plan(&new.id), &new.plan)?)
            .execute(&mut *transaction)
            .timed()
            .await?;
        for resource in &new.yields_to {
            if let Some(holder) = locks::holders(&mut *transaction, resource).await?.pop() {
                return Ok(Insertion::Held(holder));
            }
        }
        let mut holders =
            locks::take(&mut transaction, &new.id, &new.locks, new.takes_over).await?;
        if !new.takes_over
            && let Some(holder) = holders.pop()
        {
            return Ok(Insertion::Held(holder));
        }
        if let Some(record) = &new.creates {
            self.insert_record(&mut transaction, record).await?;
        }
        self.insert_events(&mut transaction, &new.id, 1, slice::from_ref(&new.first_event)).await?;
        self.insert_notice(&mut transaction, &new.notice).await?;
        match transaction.commit().timed().await {
            Ok(()) => Ok(Insertion::Inserted { lease, superseded: holders }),
            Err(cause) if self.dialect.may_have_committed(&cause) => {
                Ok(Insertion::InDoubt { lease, cause })
            }
            Err(error) => Err(error),
        }
    }

    /// Numbers events in the same transaction that stores them, which rules out gaps. `write_id` is
    /// the same for each retry of one commit, and makes the commit idempotent. Returns the number
    /// of the operation's last event.
    pub async fn commit(
        &self,
        lease: &Lease,
        write_id: &str,
        commit: &Commit,
    ) -> Result<u64, Error> {
        let id = &lease.operation_id;
        let added = commit.events.len() as i64;
        let outstanding = commit.outstanding.as_ref();
        let outstanding =
            outstanding.map(|text| self.cipher.seal(&place::outstanding(id), text.as_bytes()));

        self.require_room_now_and_then(commit.bytes()).await?;
        let mut transaction = self.begin().await?;
        let last: Option<i64> = sqlx::query_scalar(
            "UPDATE operations
             SET last_sequence = last_sequence + $1, last_write = $5,
                 state = COALESCE($6, state), ended_at = $7,
                 outstanding = CASE WHEN $7 IS NULL THEN COALESCE($2, outstanding) END
             WHERE id = $3 AND epoch = $4 AND ended_at IS NULL AND last_write <> $5
             RETURNING last_sequence",
        )
        .bind(added)
        .bind(outstanding.transpose()?)
        .bind(id)
        .bind(lease.epoch)
        .bind(write_id)
        .bind(&commit.final_state)
        .bind(commit.final_state.as_ref().map(|_| Timestamp::now().as_microsecond()))
        .fetch_optional(&mut *transaction)
        .timed()
        .await?;
        let Some(last) = last else {
            let stored = sqlx::query_scalar(
                "SELECT last_sequence FROM operations
                 WHERE id = $1 AND epoch = $2 AND last_write = $3",
            );
            let stored = stored
                .bind(id)
                .bind(lease.epoch)
                .bind(write_id)
                .fetch_optional(&mut *transaction)
                .timed()
                .await?;
            return stored.map(i64::unsigned_abs).ok_or(Error::Fenced);
        };

        self.insert_events(&mut transaction, id, last - added + 1, &commit.events).await?;
        for (name, payload) in &commit.steps {
            self.set_step(&mut transaction, id, name, payload.as_deref()).await?;
        }
        for record in &commit.puts {
            self.set_record(&mut transaction, record).await?;
        }
        for key in &commit.deletes {
            self.delete_record(&mut transaction, key).await?;
        }
        if let Some(notice) = &commit.notice {
            self.insert_notice(&mut transaction, notice).await?;
        }
        if commit.final_state.is_some() {
            release(&mut transaction, id).await?;
        }
        transaction.commit().timed().await?;
        Ok(last.unsigned_abs())
    }

    async fn insert_events(
        &self,
        transaction: &mut Transaction,
        id: &str,
        first: i64,
        events: &[Vec<u8>],
    ) -> Result<(), Error> {
        let mut sequences = first..;
        for events in events.chunks(EVENTS_PER_STATEMENT) {
            let rows =
                (1..=events.len()).map(|row| format!("($1, ${}, ${})", 2 * row, 2 * row + 1));
            let rows = rows.collect::<Vec<_>>().join(", ");
            let sql = format!("INSERT INTO events (operation_id, sequence, payload) VALUES {rows}");
            let mut query = sqlx::query(AssertSqlSafe(sql)).bind(id);
            for (event, sequence) in events.iter().zip(&mut sequences) {
                query = query
                    .bind(sequence)
                    .bind(self.cipher.seal(&place::event(id, sequence), event)?);
            }
            query.execute(&mut **transaction).timed().await?;
        }
        Ok(())
    }

    async fn set_step(
        &self,
        transaction: &mut Transaction,
        id: &str,
        name: &str,
        payload: Option<&[u8]>,
    ) -> Result<(), Error> {
        let query = match payload {
            Some(payload) => sqlx::query(
                "INSERT INTO steps (payload, operation_id, name) VALUES ($1, $2, $3)
                 ON CONFLICT (operation_id, name) DO UPDATE SET payload = excluded.payload",
            )
            .bind(self.cipher.seal(&place::step(id, name), payload)?),
            None => sqlx::query("DELETE FROM steps WHERE operation_id = $1 AND name = $2"),
        };
        query.bind(id).bind(name).execute(&mut **transaction).timed().await?;
        Ok(())
    }
}

async fn release(transaction: &mut Transaction, id: &str) -> Result<(), Error> {
    // The plan and the journal were only for resuming, and may hold the request's secrets.
    for statement in [
        "DELETE FROM locks WHERE operation_id = $1",
        "DELETE FROM plans WHERE operation_id = $1",
        "DELETE FROM steps WHERE operation_id = $1",
    ] {
        sqlx::query(statement).bind(id).execute(&mut **transaction).timed().await?;
    }
    Ok(())
}
