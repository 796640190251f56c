//! Periodically removes unused artifacts, old operations and old keys from the store. A job that
//! fails is logged, and retried at its next interval.

use std::time::Duration;

use jiff::Timestamp;
use store::Store;
use tokio::time::sleep;

const INTERVAL: Duration = Duration::from_secs(60 * 60);
const KEY_INTERVAL: Duration = Duration::from_secs(5);
/// Unfinished uploads are kept this long, since another replica may still be receiving one.
const ABANDONED_UPLOAD_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// Runs until it is dropped. `artifact_grace` covers the time from an upload to the request that needs it.
pub async fn run(store: Store, artifact_grace: Duration, retention: Duration) {
    let started = Timestamp::now();
    let artifacts = || async {
        let cutoff = if store.is_shared() {
            ago(ABANDONED_UPLOAD_AGE)
        } else {
            started.max(ago(ABANDONED_UPLOAD_AGE))
        };
        store.discard_unfinished_uploads(cutoff).await?;
        let collected = store.collect_artifacts(ago(artifact_grace)).await?;
        if collected.artifacts > 0 {
            tracing::info!(
                count = collected.artifacts,
                bytes = collected.bytes,
                "collected unused artifacts"
            );
        }
        Ok(())
    };
    let operations = || async {
        let count = store.forget_operations(ago(retention)).await?;
        if count > 0 {
            tracing::info!(count, "forgot operations past their retention");
        }
        store.forget_notices(ago(retention)).await
    };
    let keys = || async {
        for id in store.retire_old_keys().await? {
            tracing::info!(
                id,
                "an old key is no longer needed, and can be taken out of the key file"
            );
        }
        Ok(())
    };
    tokio::join!(
        repeat("collect unused artifacts", artifact_grace.min(INTERVAL), artifacts),
        repeat("forget old operations", retention.min(INTERVAL), operations),
        repeat("retire old keys", KEY_INTERVAL, keys),
    );
}

async fn repeat<F: Future<Output = Result<(), store::Error>>>(
    job: &str,
    interval: Duration,
    work: impl Fn() -> F,
) {
    loop {
        if let Err(error) = work().await {
            tracing::error!(%error, "cannot {job}");
        }
        sleep(interval).await;
    }
}

fn ago(age: Duration) -> Timestamp {
    Timestamp::now().checked_sub(age).unwrap_or_default()
}
