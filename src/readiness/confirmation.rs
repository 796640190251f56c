//! Reads changes back from Juju. Juju accepts arguments that it ignores, and finishes some removals
//! only later, so a change counts as done only once a read shows it.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use formats::listing;
use juju::Error;
use tokio::time::{Instant, sleep};

use crate::engine::{Operation, Update};
use crate::failure::{Failure, Reason};

/// How long a change that Juju has accepted may take to show.
const CONFIRMATION_LIMIT: Duration = Duration::from_secs(15);

/// Polls until `missing` returns nothing. Anything still missing at the limit counts as ignored by
/// Juju.
pub async fn confirm<F>(operation: &Operation, missing: impl Fn() -> F) -> Result<(), Failure>
where
    F: Future<Output = Result<Vec<String>, Error>>,
{
    // The limit counts from the first answer, so that an outage does not use it up.
    let mut give_up = None;
    for pause in pauses() {
        let missing = operation.retry_read(&missing).await?;
        if missing.is_empty() {
            break;
        }
        if Instant::now() >= *give_up.get_or_insert_with(|| Instant::now() + CONFIRMATION_LIMIT) {
            let message =
                format!("Juju accepted the change, but does not show {}", listing(missing));
            return Err(Reason::ChangeIgnored.because(message).noting(
                "Either this version of Juju ignores it, or somebody else changed it again",
            ));
        }
        sleep(pause).await;
    }
    Ok(())
}

/// Reads until what is being removed is no longer listed, for as long as the operation may last.
pub async fn until_gone<F>(
    operation: &Operation,
    what: &str,
    is_listed: impl Fn() -> F,
) -> Result<(), Failure>
where
    F: Future<Output = Result<bool, Error>>,
{
    for pause in pauses() {
        if !operation.retry_read(&is_listed).await? {
            break;
        }
        let headline = format!("waiting for {what} to go");
        operation.commit(Update::new().headline(headline)).await;
        sleep(pause).await;
    }
    Ok(())
}

/// Reads until `awaited` names nothing, for as long as the operation may last.
pub async fn until_settled<F>(operation: &Operation, awaited: impl Fn() -> F) -> Result<(), Failure>
where
    F: Future<Output = Result<Option<String>, Error>>,
{
    for pause in pauses() {
        let Some(awaited) = operation.retry_read(&awaited).await? else { break };
        operation.waiting_for(&awaited).await;
        sleep(pause).await;
    }
    Ok(())
}

/// A list of what is missing: empty if `is_shown`, and otherwise just `what`.
pub fn missing_unless(is_shown: bool, what: impl Into<String>) -> Vec<String> {
    Vec::from_iter((!is_shown).then(|| what.into()))
}

fn pauses() -> impl Iterator<Item = Duration> {
    let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(50));
    pauses.with_max_delay(Duration::from_secs(2)).without_max_times().build()
}
