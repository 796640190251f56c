//! Every write on behalf of an operation: made whole or not at all, and fenced by the operation's lease.
//!
//! A commit is atomic and idempotent. It fails with `Error::Fenced` once another replica has taken
//! the lease, and event numbers have no gaps.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::cipher::{Cipher, place};
use super::group::{Write, Written};
use super::operations::RUNNING;
use super::sql::{Parameter, Sql, first, parameters};
use super::{Error, Holder, Lease, Notice, OperationRow, Record, RecordKey, Store, locks};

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
            final_event: None,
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
#[derive(Clone, Default)]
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

struct Insert {
    new: Arc<NewOperation>,
    lease: Lease,
    replica: Arc<str>,
}

struct Advance {
    lease: Lease,
    write_id: String,
    commit: Arc<Commit>,
}

impl Store {
    pub async fn insert_operation(
        &self,
        new: impl Into<Arc<NewOperation>>,
    ) -> Result<Insertion, Error> {
        let new = new.into();
        let lease = Lease { operation_id: new.id.clone(), epoch: 1 };
        self.require_room(new.plan.len()).await?;
        match self.write(Insert { new, lease: lease.clone(), replica: self.replica.clone() }).await
        {
            Ok(Written::Committed(insertion)) => Ok(insertion),
            Ok(Written::InDoubt(cause)) => Ok(Insertion::InDoubt { lease, cause }),
            Err(error) if error.is_unique_violation() => Ok(Insertion::Raced),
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
        commit: impl Into<Arc<Commit>>,
    ) -> Result<u64, Error> {
        let (lease, write_id, commit) = (lease.clone(), write_id.to_owned(), commit.into());
        self.require_room_now_and_then(commit.bytes()).await?;
        self.write(Advance { lease, write_id, commit }).await?.or_error()
    }
}

impl Write for Insert {
    type Output = Insertion;

    fn takes_locks(&self) -> bool {
        !self.new.locks.is_empty()
    }

    async fn apply(&self, database: &mut impl Sql, cipher: &Cipher) -> Result<Insertion, Error> {
        let Self { new, lease, replica } = self;
        let id = new.id.as_str();
        for resource in &new.yields_to {
            if let Some(holder) = locks::holders(database, resource).await?.pop() {
                return Ok(Insertion::Held(holder));
            }
        }
        let mut holders = Vec::new();
        for resource in &new.locks {
            holders.extend(locks::holders(database, resource).await?);
        }
        if let Some(holder) = holders.pop_if(|_| !new.takes_over) {
            return Ok(Insertion::Held(holder));
        }

        let digest = cipher.seal(&place::request_digest(id), &new.request_digest)?;
        let progress_timeout =
            new.progress_timeout.map(|it| it.as_micros().try_into().unwrap_or(i64::MAX));
        let insert =
            "INSERT INTO operations (id, kind, target, caller, request_id, request_digest, state,
                 epoch, last_sequence, created_at, deadline, progress_timeout, scope, owner)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 1, $9, $10, $11, $12, $13)";
        let row = parameters![
            id,
            new.kind,
            &*new.target,
            &*new.caller,
            new.request_id.as_deref(),
            &*digest,
            RUNNING,
            lease.epoch,
            new.created_at.as_microsecond(),
            new.deadline.as_microsecond(),
            progress_timeout,
            &*new.scope,
            &**replica,
        ];
        database.run(insert, row).await?;
        let plan = cipher.seal(&place::plan(id), &new.plan)?;
        database
            .run(
                "INSERT INTO plans (operation_id, payload) VALUES ($1, $2)",
                parameters![id, &*plan],
            )
            .await?;
        locks::take(database, id, &new.locks, &holders).await?;
        if let Some(record) = &new.creates {
            record.insert(database, cipher).await?;
        }
        insert_events(database, cipher, id, 1, slice::from_ref(&new.first_event)).await?;
        new.notice.insert(database, cipher).await?;
        Ok(Insertion::Inserted { lease: lease.clone(), superseded: holders })
    }
}

impl Write for Advance {
    type Output = u64;

    async fn apply(&self, database: &mut impl Sql, cipher: &Cipher) -> Result<u64, Error> {
        let Self { lease, write_id, commit } = self;
        let (id, write_id, added) = (&*lease.operation_id, &**write_id, commit.events.len() as i64);
        let seal = |text: &String| cipher.seal(&place::outstanding(id), text.as_bytes());
        let outstanding = commit.outstanding.as_ref().map(seal).transpose()?;
        let ended_at = commit.final_state.as_ref().map(|_| Timestamp::now().as_microsecond());
        let update = "UPDATE operations
             SET last_sequence = last_sequence + $1, last_write = $5,
                 state = COALESCE($6, state), ended_at = $7,
                 outstanding = CASE WHEN $7 IS NULL THEN COALESCE($2, outstanding) END
             WHERE id = $3 AND epoch = $4 AND ended_at IS NULL AND last_write <> $5
             RETURNING last_sequence";
        let (outstanding, state) = (outstanding.as_deref(), commit.final_state.as_deref());
        let changes = parameters![added, outstanding, id, lease.epoch, write_id, state, ended_at];
        let Some(last) = first(database.run(update, changes).await?).integer else {
            let find = "SELECT last_sequence FROM operations WHERE id = $1 AND epoch = $2 AND last_write = $3";
            let stored = database.run(find, parameters![id, lease.epoch, write_id]).await?;
            return first(stored).integer.map(i64::unsigned_abs).ok_or(Error::Fenced);
        };

        insert_events(database, cipher, id, last - added + 1, &commit.events).await?;
        for (name, payload) in &commit.steps {
            set_step(database, cipher, id, name, payload.as_deref()).await?;
        }
        for record in &commit.puts {
            record.set(database, cipher).await?;
        }
        for key in &commit.deletes {
            key.delete(database).await?;
        }
        if let Some(notice) = &commit.notice {
            notice.insert(database, cipher).await?;
        }
        if commit.final_state.is_some() {
            release(database, id).await?;
        }
        Ok(last.unsigned_abs())
    }
}

async fn insert_events(
    database: &mut impl Sql,
    cipher: &Cipher,
    id: &str,
    first: i64,
    events: &[Vec<u8>],
) -> Result<(), Error> {
    let mut sequences = first..;
    for events in events.chunks(EVENTS_PER_STATEMENT) {
        let rows = (1..=events.len()).map(|row| format!("($1, ${}, ${})", 2 * row, 2 * row + 1));
        let rows = rows.collect::<Vec<_>>().join(", ");
        let sql = format!("INSERT INTO events (operation_id, sequence, payload) VALUES {rows}");
        let seal = |(event, sequence): (&Vec<u8>, i64)| {
            Ok((sequence, cipher.seal(&place::event(id, sequence), event)?))
        };
        let sealed =
            events.iter().zip(&mut sequences).map(seal).collect::<Result<Vec<_>, Error>>()?;
        let mut values = vec![Parameter::from(id)];
        for (sequence, event) in &sealed {
            values.extend(parameters![*sequence, &**event]);
        }
        database.run(&sql, &values).await?;
    }
    Ok(())
}

async fn set_step(
    database: &mut impl Sql,
    cipher: &Cipher,
    id: &str,
    name: &str,
    payload: Option<&[u8]>,
) -> Result<(), Error> {
    let Some(payload) = payload else {
        let delete = "DELETE FROM steps WHERE operation_id = $1 AND name = $2";
        return database.run(delete, parameters![id, name]).await.map(drop);
    };
    let upsert = "INSERT INTO steps (operation_id, name, payload) VALUES ($1, $2, $3)
         ON CONFLICT (operation_id, name) DO UPDATE SET payload = excluded.payload";
    let sealed = cipher.seal(&place::step(id, name), payload)?;
    database.run(upsert, parameters![id, name, &*sealed]).await.map(drop)
}

async fn release(database: &mut impl Sql, id: &str) -> Result<(), Error> {
    // The plan and the journal were only for resuming, and may hold the request's secrets.
    for statement in [
        "DELETE FROM locks WHERE operation_id = $1",
        "DELETE FROM plans WHERE operation_id = $1",
        "DELETE FROM steps WHERE operation_id = $1",
    ] {
        database.run(statement, parameters![id]).await?;
    }
    Ok(())
}
