//! Deleting old operations, a few rows at a time, so that running ones can write in between.
//!
//! An operation keeps its first and last events until it goes, so it can be listed to the end.

use jiff::Timestamp;

use super::{Error, Store, Timed};

const OPERATIONS_PER_STATEMENT: i64 = 50;
const EVENTS_PER_STATEMENT: i64 = 500;
/// An operation with no more events than this is deleted with all of them at once.
const FEW_EVENTS: i64 = 20;

impl Store {
    /// Deletes the operations that ended before `cutoff`, with their events, and counts them.
    pub async fn forget_operations(&self, cutoff: Timestamp) -> Result<u64, Error> {
        let mut forgotten = 0;
        loop {
            let oldest: Vec<(String, i64, i64)> = sqlx::query_as(
                "SELECT id, last_sequence, ended_at FROM operations WHERE ended_at < $1
                 ORDER BY ended_at LIMIT $2",
            )
            .bind(cutoff.as_microsecond())
            .bind(OPERATIONS_PER_STATEMENT)
            .fetch_all(&self.readers)
            .timed()
            .await?;
            let Some(&(.., latest_end)) = oldest.last() else { return Ok(forgotten) };
            for (id, last, _) in oldest.iter().filter(|(_, last, _)| *last > FEW_EVENTS) {
                self.delete_inner_events(id, *last).await?;
            }
            let forget = sqlx::query("DELETE FROM operations WHERE ended_at <= $1");
            forgotten +=
                forget.bind(latest_end).execute(&self.writer).timed().await?.rows_affected();
        }
    }

    async fn delete_inner_events(&self, id: &str, last: i64) -> Result<(), Error> {
        for first in (2..last).step_by(EVENTS_PER_STATEMENT as usize) {
            let delete = sqlx::query(
                "DELETE FROM events WHERE operation_id = $1 AND sequence >= $2 AND sequence < $3",
            );
            let delete = delete.bind(id).bind(first).bind(last.min(first + EVENTS_PER_STATEMENT));
            delete.execute(&self.writer).timed().await?;
        }
        Ok(())
    }
}
