//! Waits until several targets are ready at the same time, and says all along what is missing.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::select_all;
use tokio::time::{Instant, timeout_at};

use super::board::Board;
use super::{Observation, Observations, Subjects, diagnosis};
use crate::engine::{Operation, headline};
use crate::failure::{Failure, Reason};
use crate::proto::Progress;

pub const OUTSTANDING_SHOWN: usize = 10;
const CHANGES_AT_ONCE: usize = 1024;

/// `label` begins each headline. The last report is stored with the caller's next commit.
pub async fn wait(
    operation: &Operation,
    label: &str,
    targets: Vec<Observations<'_>>,
) -> Result<(), Failure> {
    wait_and_hold(operation, label, targets, Duration::ZERO).await
}

/// Waits until they have all been ready for `settle`.
pub async fn wait_and_hold(
    operation: &Operation,
    label: &str,
    targets: Vec<Observations<'_>>,
    settle: Duration,
) -> Result<(), Failure> {
    let ended = follow(operation, label, targets, settle).await;
    operation.prepare_diagnosis(None);
    ended
}

async fn follow(
    operation: &Operation,
    label: &str,
    targets: Vec<Observations<'_>>,
    settle: Duration,
) -> Result<(), Failure> {
    let mut latest: Vec<Option<Observation>> = targets.iter().map(|_| None).collect();
    let mut board = Board::default();
    let numbered = targets
        .into_iter()
        .enumerate()
        .map(|(index, target)| target.map(move |seen| (index, seen)));
    // Take in every available observation first, so that no target is judged by a stale one.
    let mut changes = select_all(numbered).ready_chunks(CHANGES_AT_ONCE);
    let mut settled_at = None;
    loop {
        let batch = match settled_at {
            None => changes.next().await,
            Some(moment) => match timeout_at(moment, changes.next()).await {
                Ok(batch) => batch,
                Err(_) => return Ok(()),
            },
        };
        let batch =
            batch.ok_or_else(|| Reason::Internal.because("there was nothing to wait for"))?;
        let mut is_whole = false;
        for (index, observation) in batch {
            let subjects = &mut latest[index].insert(observation?).subjects;
            is_whole |= matches!(subjects, Subjects::All(_));
            board.post(index, std::mem::replace(subjects, Subjects::All(Vec::new())));
        }
        let known: Vec<&Observation> = latest.iter().flatten().collect();
        let summary = summary(&known, latest.len() - known.len());

        if let Some(last_activity) = known.iter().map(|seen| seen.last_activity).max() {
            operation.expect_silence_until(last_activity);
        }
        let (gone, present) = board.take_changes();
        // A whole reading also settles what an earlier step or an earlier run left pending.
        let gone = if is_whole { operation.pending_subjects() } else { gone };
        // During an outage, a subject that is not reported may still exist.
        if known.iter().all(|seen| seen.outage.is_none()) {
            let has_vanished = |subject: &String| {
                !subject.is_empty() && !board.has(subject) && operation.is_pending(subject)
            };
            operation.defer(Vec::from_iter(gone.into_iter().filter(has_vanished).map(vanished)));
        }
        operation.defer(present);
        operation
            .defer([headline(format!("{label}{}", summary.as_deref().unwrap_or("all ready")))]);
        operation.prepare_diagnosis(diagnosis::of(known.iter().flat_map(|seen| &seen.suspects)));
        if let Some(failure) = known.iter().find_map(|seen| seen.fatal.clone()) {
            return Err(operation.diagnosed(failure).await);
        }
        settled_at = summary.is_none().then(|| settled_at.unwrap_or(Instant::now() + settle));
        match settled_at {
            Some(moment) if moment <= Instant::now() => return Ok(()),
            Some(moment) => operation.expect_silence_until(moment),
            None => {}
        }
        operation.flush().await;
    }
}

fn vanished(subject: String) -> Progress {
    Progress { subject, message: "no longer waited for".to_owned(), ..Progress::default() }
}

/// What is being waited for, or `None` if all is ready.
fn summary(known: &[&Observation], unread: usize) -> Option<String> {
    let unread = (unread > 0).then(|| format!("a first reading of {unread} more"));
    let listed = || known.iter().flat_map(|seen| &seen.outstanding).chain(&unread);
    let count = listed().count() + known.iter().map(|seen| seen.unlisted).sum::<usize>();
    let shown: Vec<&str> = listed().take(OUTSTANDING_SHOWN).map(String::as_str).collect();
    let waiting = format!("waiting for {}", shown.join("; "));
    match count - shown.len() {
        0 => (count > 0).then_some(waiting),
        hidden => Some(format!("{waiting}; and {hidden} more")),
    }
}
