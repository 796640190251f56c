//! Waits until several targets are ready at the same time, and says all along what is missing.

use std::collections::HashSet;

use futures::StreamExt;
use futures::stream::select_all;

use super::{Observation, Observations};
use crate::engine::{Operation, headline};
use crate::failure::{Failure, Reason};
use crate::proto::Progress;

const OUTSTANDING_SHOWN: usize = 10;
const CHANGES_AT_ONCE: usize = 1024;

/// `label` begins each headline. The last report is stored with the caller's next commit.
pub async fn wait(
    operation: &Operation,
    label: &str,
    targets: Vec<Observations<'_>>,
) -> Result<(), Failure> {
    let mut latest: Vec<Option<Observation>> = targets.iter().map(|_| None).collect();
    let numbered = targets
        .into_iter()
        .enumerate()
        .map(|(index, target)| target.map(move |seen| (index, seen)));
    // Take in every available observation first, so that no target is judged by a stale one.
    let mut changes = select_all(numbered).ready_chunks(CHANGES_AT_ONCE);
    while let Some(batch) = changes.next().await {
        for (index, observation) in batch {
            latest[index] = Some(observation?);
        }
        let known: Vec<&Observation> = latest.iter().flatten().collect();
        let unread = latest.len() - known.len();
        let mut outstanding: Vec<String> =
            known.iter().flat_map(|seen| seen.outstanding.clone()).collect();
        outstanding.extend((unread > 0).then(|| format!("a first reading of {unread} more")));

        if let Some(last_activity) = known.iter().map(|seen| seen.last_activity).max() {
            operation.expect_silence_until(last_activity);
        }
        operation.defer(report(operation, &known));
        operation.defer([headline(format!("{label}{}", summary(&outstanding)))]);
        if let Some(failure) = known.iter().find_map(|seen| seen.fatal.clone()) {
            return Err(failure);
        }
        if outstanding.is_empty() {
            return Ok(());
        }
        operation.flush().await;
    }
    Err(Reason::Internal.because("there was nothing to wait for"))
}

fn report(operation: &Operation, known: &[&Observation]) -> Vec<Progress> {
    let mut subjects: Vec<&Progress> = known.iter().flat_map(|seen| &seen.subjects).collect();
    // Two targets can name one object. Then it is pending if either waits for it.
    subjects.sort_by_key(|progress| !progress.pending);
    let mut current = HashSet::new();
    subjects.retain(|progress| current.insert(progress.subject.as_str()));

    // During an outage, a subject that is not reported may still exist.
    let all_known = known.iter().all(|seen| seen.outage.is_none());
    let vanished = operation
        .pending_subjects()
        .into_iter()
        .filter(|subject| all_known && !subject.is_empty() && !current.contains(subject.as_str()))
        .map(|subject| Progress {
            subject,
            message: "no longer waited for".to_owned(),
            ..Progress::default()
        });
    vanished.chain(subjects.into_iter().cloned()).collect()
}

fn summary(outstanding: &[String]) -> String {
    match outstanding.split_at_checked(OUTSTANDING_SHOWN) {
        _ if outstanding.is_empty() => "all ready".to_owned(),
        Some((shown, hidden @ [_, ..])) => {
            format!("waiting for {}; and {} more", shown.join("; "), hidden.len())
        }
        _ => format!("waiting for {}", outstanding.join("; ")),
    }
}
