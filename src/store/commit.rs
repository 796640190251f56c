//! Every write on behalf of an operation: one transaction, fenced by the operation's lease.

use std::time::Duration;

use jiff::Timestamp;

use super::cipher::place;
use super::operations::RUNNING;
use super::{Error, Holder, Lease, Record, RecordKey, Store, Timed, Transaction, locks};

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
    pub first_event: Vec<u8>,
    /// A record that comes into being with the operation, and must not exist yet.
    pub creates: Option<Record>,
}

#[derive(Debug)]
pub enum Insertion {
    Inserted {
        lease: Lease,
        superseded: Vec<Holder>,
    },
    /// Another operation holds one of its locks. Nothing was written.
    Held(Holder),
    /// The request id or the record was taken first. Nothing was written.
    Raced,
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
}

impl Commit {
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
            && self.outstanding.is_none()
            && self.steps.is_empty()
            && self.puts.is_empty()
            && self.deletes.is_empty()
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
        self.insert_event(&mut transaction, &new.id, 1, &new.first_event).await?;
        transaction.commit().timed().await?;
        Ok(Insertion::Inserted { lease, superseded: holders })
    }

    /// Numbers events in the same transaction that stores them, which is what rules out gaps.
    /// `write_id` is the same for each try of one commit, and makes a repeat harmless.
    pub async fn commit(
        &self,
        lease: &Lease,
        write_id: &str,
        commit: &Commit,
    ) -> Result<(), Error> {
        let id = &lease.operation_id;
        let added = commit.events.len() as i64;
        let outstanding = commit.outstanding.as_ref();
        let outstanding =
            outstanding.map(|text| self.cipher.seal(&place::outstanding(id), text.as_bytes()));

        let mut transaction = self.begin().await?;
        let last: Option<i64> = sqlx::query_scalar(
            "UPDATE operations
             SET last_sequence = last_sequence + $1, outstanding = COALESCE($2, outstanding),
                 last_write = $5
             WHERE id = $3 AND epoch = $4 AND ended_at IS NULL AND last_write <> $5
             RETURNING last_sequence",
        )
        .bind(added)
        .bind(outstanding.transpose()?)
        .bind(id)
        .bind(lease.epoch)
        .bind(write_id)
        .fetch_optional(&mut *transaction)
        .timed()
        .await?;
        let Some(last) = last else {
            let stored = sqlx::query(
                "SELECT 1 FROM operations WHERE id = $1 AND epoch = $2 AND last_write = $3",
            );
            let stored = stored
                .bind(id)
                .bind(lease.epoch)
                .bind(write_id)
                .fetch_optional(&mut *transaction)
                .timed()
                .await?;
            return stored.map(drop).ok_or(Error::Fenced);
        };
        let first = last - added + 1;

        for (sequence, event) in (first..).zip(&commit.events) {
            self.insert_event(&mut transaction, id, sequence, event).await?;
        }
        for (name, payload) in &commit.steps {
            self.set_step(&mut transaction, id, name, payload.as_deref()).await?;
        }
        for record in &commit.puts {
            self.set_record(&mut transaction, record).await?;
        }
        for key in &commit.deletes {
            self.delete_record(&mut transaction, key).await?;
        }
        if let Some(state) = &commit.final_state {
            end_operation(&mut transaction, id, state).await?;
        }
        transaction.commit().timed().await
    }

    async fn insert_event(
        &self,
        transaction: &mut Transaction,
        id: &str,
        sequence: i64,
        event: &[u8],
    ) -> Result<(), Error> {
        sqlx::query("INSERT INTO events (operation_id, sequence, payload) VALUES ($1, $2, $3)")
            .bind(id)
            .bind(sequence)
            .bind(self.cipher.seal(&place::event(id, sequence), event)?)
            .execute(&mut **transaction)
            .timed()
            .await?;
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

async fn end_operation(transaction: &mut Transaction, id: &str, state: &str) -> Result<(), Error> {
    sqlx::query(
        "UPDATE operations SET state = $1, ended_at = $2, outstanding = NULL WHERE id = $3",
    )
    .bind(state)
    .bind(Timestamp::now().as_microsecond())
    .bind(id)
    .execute(&mut **transaction)
    .timed()
    .await?;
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
