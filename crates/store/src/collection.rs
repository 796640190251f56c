//! Removing the artifacts that nothing needs.
//!
//! An artifact is needed while a record or a plan mentions its digest, and a plan
//! lasts only until its operation ends. Any other new mention follows a use of the
//! artifact, which restarts its grace period.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use jiff::Timestamp;
use tokio::task::spawn_blocking;

use super::cipher::place;
use super::{Error, Store, Timed};

const DIGEST_DIGITS: usize = 64;
/// A garbage collection holds only this many digests and one payload in memory.
const DIGESTS_PER_ROUND: i64 = 10_000;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Collected {
    pub artifacts: u64,
    pub bytes: u64,
}

impl Store {
    /// Removes unreferenced artifacts, except those used since `idle_since`, even while this runs.
    pub async fn collect_artifacts(&self, idle_since: Timestamp) -> Result<Collected, Error> {
        let (mut collected, mut after) = (Collected::default(), String::new());
        loop {
            let idle: Vec<String> = sqlx::query_scalar(
                "SELECT sha256 FROM artifacts WHERE used_at < $1 AND sha256 > $2
                 ORDER BY sha256 LIMIT $3",
            )
            .bind(idle_since.as_microsecond())
            .bind(&after)
            .bind(DIGESTS_PER_ROUND)
            .fetch_all(&self.readers)
            .timed()
            .await?;
            let Some(last) = idle.last() else { return Ok(collected) };
            after.clone_from(last);
            for sha256 in self.unmentioned(idle.into_iter().collect()).await? {
                if let Some(size) = self.remove_if_idle(&sha256, idle_since).await? {
                    collected.artifacts += 1;
                    collected.bytes += size;
                }
            }
        }
    }

    async fn unmentioned(&self, mut digests: BTreeSet<String>) -> Result<BTreeSet<String>, Error> {
        // One statement reads one state, so a digest cannot slip from a plan to a record unseen.
        let mut rows = sqlx::query_as::<_, (Option<String>, String, Vec<u8>)>(
            "SELECT collection, name, payload FROM records
             UNION ALL SELECT NULL, operation_id, payload FROM plans",
        )
        .fetch(&self.readers);
        while !digests.is_empty()
            && let Some((collection, name, sealed)) = rows.try_next().timed().await?
        {
            let place = match collection {
                Some(collection) => place::record(&collection, &name),
                None => place::plan(&name),
            };
            let cipher = self.cipher.clone();
            let strike_out = move || {
                for mentioned in digests_in(&cipher.open(&place, &sealed)?) {
                    digests.remove(mentioned);
                }
                Ok::<_, Error>(digests)
            };
            digests = spawn_blocking(strike_out).await??;
        }
        Ok(digests)
    }

    /// Returns the artifact's size if it was removed.
    pub(super) async fn remove_if_idle(
        &self,
        sha256: &str,
        idle_since: Timestamp,
    ) -> Result<Option<u64>, Error> {
        let mut transaction = self.begin().await?;
        let removed: Option<(String, i64)> = sqlx::query_as(
            "DELETE FROM artifacts WHERE sha256 = $1 AND used_at < $2 RETURNING upload_id, size",
        )
        .bind(sha256)
        .bind(idle_since.as_microsecond())
        .fetch_optional(&mut *transaction)
        .timed()
        .await?;
        let Some((upload, size)) = removed else { return Ok(None) };
        let chunks = sqlx::query("DELETE FROM artifact_chunks WHERE upload_id = $1").bind(upload);
        chunks.execute(&mut *transaction).timed().await?;
        transaction.commit().timed().await?;
        Ok(Some(size.unsigned_abs()))
    }
}

fn digests_in(payload: &[u8]) -> impl Iterator<Item = &str> {
    let runs = payload.split(|byte| !byte.is_ascii_hexdigit());
    runs.flat_map(|run| run.windows(DIGEST_DIGITS)).filter_map(|digest| str::from_utf8(digest).ok())
}
