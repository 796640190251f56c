//! Reading operations, and the one write that needs no lease: asking an operation to stop.

use std::collections::HashMap;
use std::time::Duration;

use futures::TryStreamExt;
use jiff::Timestamp;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::cipher::place;
use super::sql::{Sql, first, parameters};
use super::{Error, Store, Timed};

pub(super) const RUNNING: &str = "running";

/// A page of events ends at either limit, which bounds what one slow watcher holds.
const EVENTS_PER_PAGE: i64 = 256;
const BYTES_PER_PAGE: usize = 1 << 20;
const IDS_PER_STATEMENT: usize = 500;

/// A query for the rows that [`Store::operation_from`] reads. It leaves out a large final event,
/// so that a page of rows stays small.
macro_rules! rows_where {
    ($condition:literal) => {
        concat!(
            "SELECT *, (SELECT payload FROM events WHERE operation_id = id AND sequence = 1)
             AS first_event, (SELECT payload FROM events WHERE operation_id = id
               AND sequence = last_sequence AND ended_at IS NOT NULL AND length(payload) <= 4096)
             AS final_event FROM operations WHERE ",
            $condition
        )
    };
}

#[derive(Clone, Debug)]
pub struct OperationRow {
    pub id: String,
    pub kind: String,
    pub target: String,
    pub caller: String,
    pub scope: String,
    pub request_id: Option<String>,
    pub request_digest: Vec<u8>,
    pub state: String,
    pub first_event: Vec<u8>,
    /// The event that ended the operation, if it is small. A larger one takes a read of its own.
    pub final_event: Option<Vec<u8>>,
    pub last_sequence: u64,
    pub outstanding: String,
    pub stop_request: Option<StopRequest>,
    pub created_at: Timestamp,
    pub deadline: Timestamp,
    pub progress_timeout: Option<Duration>,
    pub ended_at: Option<Timestamp>,
}

/// An empty text selects all.
#[derive(Clone, Default)]
pub struct OperationFilter {
    pub state: String,
    pub kind: String,
    /// The start or the end of the id.
    pub id_part: String,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopRequest {
    Caller,
    Takeover,
}

impl StopRequest {
    fn as_str(self) -> &'static str {
        match self {
            Self::Caller => "caller",
            Self::Takeover => "takeover",
        }
    }

    pub(super) fn parse(text: &str) -> Self {
        if text == Self::Takeover.as_str() { Self::Takeover } else { Self::Caller }
    }
}

impl Store {
    pub async fn operation(&self, id: &str) -> Result<Option<OperationRow>, Error> {
        let query = sqlx::query(rows_where!("id = $1")).bind(id);
        query
            .fetch_optional(&self.readers)
            .timed()
            .await?
            .map(|row| self.operation_from(&row))
            .transpose()
    }

    pub async fn operation_for_request(
        &self,
        caller: &str,
        request_id: &str,
    ) -> Result<Option<OperationRow>, Error> {
        let query = sqlx::query(rows_where!("caller = $1 AND request_id = $2"));
        let row = query.bind(caller).bind(request_id).fetch_optional(&self.readers).timed().await?;
        row.map(|row| self.operation_from(&row)).transpose()
    }

    /// Lists operations older than `before`, newest first. Ids sort by time.
    pub async fn operations(
        &self,
        filter: &OperationFilter,
        before: Option<&str>,
        limit: u32,
    ) -> Result<Vec<OperationRow>, Error> {
        const AFTER_EVERY_ID: &str = "z";
        let OperationFilter { state, kind, id_part, since, until } = filter;
        // A state has its own statement, which can use the index.
        let of_state = if state.is_empty() { "$3 = ''" } else { "state = $3" };
        let query = format!(
            rows_where!(
                "id < $1 AND {} AND ($4 = '' OR kind = $4) AND created_at >= $5 AND created_at < $6
                 AND $7 IN (substr(id, 1, length($7)), substr(id, length(id) + 1 - length($7)))
                 ORDER BY id DESC LIMIT $2"
            ),
            of_state
        );
        let query = sqlx::query(AssertSqlSafe(query))
            .bind(before.unwrap_or(AFTER_EVERY_ID))
            .bind(i64::from(limit))
            .bind(state)
            .bind(kind)
            .bind(since.map_or(i64::MIN, Timestamp::as_microsecond))
            .bind(until.map_or(i64::MAX, Timestamp::as_microsecond))
            .bind(id_part);
        query
            .fetch_all(&self.readers)
            .timed()
            .await?
            .iter()
            .map(|row| self.operation_from(row))
            .collect()
    }

    /// The operations of one kind that are running, or that ended at `since` or later.
    pub async fn operations_since(
        &self,
        kind: &str,
        since: Timestamp,
    ) -> Result<Vec<OperationRow>, Error> {
        let query = sqlx::query(rows_where!("(state = $1 OR ended_at >= $2) AND kind = $3"));
        let query = query.bind(RUNNING).bind(since.as_microsecond()).bind(kind);
        let rows = query.fetch_all(&self.readers).timed().await?;
        rows.iter().map(|row| self.operation_from(row)).collect()
    }

    /// The number of the last event of each of these operations that is still kept.
    pub async fn last_sequences(&self, ids: &[String]) -> Result<HashMap<String, u64>, Error> {
        let mut found = HashMap::new();
        for ids in ids.chunks(IDS_PER_STATEMENT) {
            // Ids are repeated up to a power of two, since each size is a prepared statement.
            let size = ids.len().next_power_of_two();
            let slots = Vec::from_iter((1..=size).map(|slot| format!("${slot}"))).join(", ");
            let sql = format!("SELECT id, last_sequence FROM operations WHERE id IN ({slots})");
            let query = sqlx::query_as(AssertSqlSafe(sql));
            let query = ids.iter().cycle().take(size).fold(query, |query, id| query.bind(id));
            let rows: Vec<(String, i64)> = query.fetch_all(&self.readers).timed().await?;
            found.extend(rows.into_iter().map(|(id, last)| (id, last.unsigned_abs())));
        }
        Ok(found)
    }

    /// The next page of events, each with its sequence number.
    pub async fn events_after(&self, id: &str, after: u64) -> Result<Vec<(u64, Vec<u8>)>, Error> {
        let mut rows = sqlx::query_as::<_, (i64, Vec<u8>)>(
            "SELECT sequence, payload FROM events WHERE operation_id = $1 AND sequence > $2
             ORDER BY sequence LIMIT $3",
        )
        .bind(id)
        .bind(i64::try_from(after).unwrap_or(i64::MAX))
        .bind(EVENTS_PER_PAGE)
        .fetch(&self.readers);
        let (mut page, mut bytes) = (Vec::new(), 0);
        while bytes < BYTES_PER_PAGE
            && let Some((sequence, sealed)) = rows.try_next().timed().await?
        {
            bytes += sealed.len();
            page.push((
                sequence.unsigned_abs(),
                self.cipher.open(&place::event(id, sequence), &sealed)?,
            ));
        }
        Ok(page)
    }

    /// The operation's plan, or `None` once the operation has ended.
    pub async fn plan(&self, id: &str) -> Result<Option<Vec<u8>>, Error> {
        let query =
            sqlx::query_scalar("SELECT payload FROM plans WHERE operation_id = $1").bind(id);
        let sealed: Option<Vec<u8>> = query.fetch_optional(&self.readers).timed().await?;
        sealed.map(|sealed| self.cipher.open(&place::plan(id), &sealed)).transpose()
    }

    pub async fn steps(&self, id: &str) -> Result<HashMap<String, Vec<u8>>, Error> {
        let query =
            sqlx::query_as("SELECT name, payload FROM steps WHERE operation_id = $1").bind(id);
        let rows: Vec<(String, Vec<u8>)> = query.fetch_all(&self.readers).timed().await?;
        rows.into_iter()
            .map(|(name, sealed)| {
                Ok((name.clone(), self.cipher.open(&place::step(id, &name), &sealed)?))
            })
            .collect()
    }

    pub async fn stop_request(&self, id: &str) -> Result<Option<StopRequest>, Error> {
        let found =
            self.look_up("SELECT stop_request FROM operations WHERE id = $1", &[id]).await?;
        Ok(first(found).text.as_deref().map(StopRequest::parse))
    }

    pub async fn request_cancel(&self, id: &str) -> Result<(), Error> {
        request_stop(&mut *self.writer.acquire().timed().await?, id, StopRequest::Caller).await
    }

    fn operation_from(&self, row: &AnyRow) -> Result<OperationRow, Error> {
        let id: String = row.try_get("id")?;
        let time = |micros| Timestamp::from_microsecond(micros).unwrap_or_default();
        let outstanding = match row.try_get::<Option<Vec<u8>>, _>("outstanding")? {
            Some(sealed) => self.cipher.open(&place::outstanding(&id), &sealed)?,
            None => Vec::new(),
        };
        let progress_timeout: Option<i64> = row.try_get("progress_timeout")?;
        let last_sequence: i64 = row.try_get("last_sequence")?;
        let final_event = (row.try_get::<Option<Vec<u8>>, _>("final_event")?)
            .map(|sealed| self.cipher.open(&place::event(&id, last_sequence), &sealed));
        Ok(OperationRow {
            kind: row.try_get("kind")?,
            target: row.try_get("target")?,
            caller: row.try_get("caller")?,
            scope: row.try_get("scope")?,
            request_id: row.try_get("request_id")?,
            request_digest: self
                .cipher
                .open(&place::request_digest(&id), &row.try_get::<Vec<u8>, _>("request_digest")?)?,
            state: row.try_get("state")?,
            first_event: self
                .cipher
                .open(&place::event(&id, 1), &row.try_get::<Vec<u8>, _>("first_event")?)?,
            final_event: final_event.transpose()?,
            last_sequence: last_sequence.unsigned_abs(),
            outstanding: String::from_utf8_lossy(&outstanding).into_owned(),
            stop_request: row
                .try_get::<Option<String>, _>("stop_request")?
                .as_deref()
                .map(StopRequest::parse),
            created_at: time(row.try_get("created_at")?),
            deadline: time(row.try_get("deadline")?),
            progress_timeout: progress_timeout
                .map(|micros| Duration::from_micros(micros.unsigned_abs())),
            ended_at: row.try_get::<Option<i64>, _>("ended_at")?.map(time),
            id,
        })
    }
}

/// A takeover replaces a cancel, since it also ends the undoing that a cancel begins. A request for
/// an operation that has ended is ignored.
pub(super) async fn request_stop(
    database: &mut impl Sql,
    id: &str,
    request: StopRequest,
) -> Result<(), Error> {
    let update = "UPDATE operations SET stop_request = $1
         WHERE id = $2 AND (stop_request IS NULL OR stop_request = $3) AND ended_at IS NULL";
    database
        .run(update, parameters![request.as_str(), id, StopRequest::Caller.as_str()])
        .await
        .map(drop)
}
