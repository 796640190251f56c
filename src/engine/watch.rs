//! Following one operation's events.
//!
//! A watcher reads the store from its own cursor. A watcher that keeps up skips the read, and takes
//! each commit as the operation announces it. So no watcher sees an event that a crash could take
//! back, and a slow caller costs one page of events and holds up nobody.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use prost::Message;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::Engine;
use super::update::event;
use crate::failure::{Failure, Reason};
use crate::proto::operation_event::Body;
use crate::proto::{Heartbeat, OperationError, OperationEvent};

const UNOWNED_POLL_INTERVAL: Duration = Duration::from_millis(100);

pub enum Watched {
    Event(Box<OperationEvent>),
    /// The last item, with the operation's error if it has one.
    Ended(Option<OperationError>),
}

/// An operation's latest commit, once it is in the store.
#[derive(Default)]
pub(super) struct Committed {
    pub last_sequence: u64,
    pub events: Vec<Vec<u8>>,
}

impl Committed {
    /// All events after `cursor`, unless some of them are in earlier commits.
    fn after(&self, cursor: u64) -> Option<Vec<(u64, Vec<u8>)>> {
        let unseen = usize::try_from(self.last_sequence.checked_sub(cursor)?).ok()?;
        let seen = self.events.len().checked_sub(unseen)?;
        Some((cursor + 1..).zip(self.events.iter().skip(seen).cloned()).collect())
    }
}

struct Watcher {
    engine: Arc<Engine>,
    id: String,
    /// The number of the last event that the caller has.
    cursor: u64,
    unsent: VecDeque<OperationEvent>,
    commits: Option<watch::Receiver<Committed>>,
    /// The operation's error or lack of one, once the caller has its final event.
    ending: Option<Option<OperationError>>,
}

impl Engine {
    /// Streams the events after `after`, with heartbeats, until the operation or the server ends.
    pub async fn watch(
        self: &Arc<Self>,
        id: &str,
        after: u64,
    ) -> Result<impl Stream<Item = Result<Watched, Failure>> + use<>, Failure> {
        let row = self.row(id).await?;
        if after > row.last_sequence {
            let message =
                format!("after_sequence is {after}, but the latest event is {}", row.last_sequence);
            return Err(Reason::SequenceOutOfRange.because(message).in_field("after_sequence"));
        }
        let ending = if after == row.last_sequence { self.outcome(&row).await? } else { None };
        let watcher = Watcher {
            engine: self.clone(),
            id: row.id,
            cursor: after,
            unsent: VecDeque::new(),
            commits: None,
            ending: ending.map(|outcome| outcome.error),
        };
        Ok(futures::stream::try_unfold(Some(watcher), |watcher| async move {
            let Some(mut watcher) = watcher else { return Ok(None) };
            Ok(Some(match watcher.ending.take() {
                Some(error) => (Watched::Ended(error), None),
                None => (Watched::Event(Box::new(watcher.next().await?)), Some(watcher)),
            }))
        }))
    }

    pub(super) async fn events_after(
        &self,
        id: &str,
        after: u64,
    ) -> Result<VecDeque<OperationEvent>, Failure> {
        decode(id, self.store.events_after(id, after).await?)
    }
}

fn decode(id: &str, page: Vec<(u64, Vec<u8>)>) -> Result<VecDeque<OperationEvent>, Failure> {
    page.into_iter()
        .map(|(sequence, payload)| {
            let stored =
                OperationEvent::decode(&*payload).map_err(|e| Reason::Internal.because(e))?;
            Ok(OperationEvent { operation_id: id.to_owned(), sequence, ..stored })
        })
        .collect()
}

impl Watcher {
    async fn next(&mut self) -> Result<OperationEvent, Failure> {
        let heartbeat_due = Instant::now() + self.engine.settings.heartbeat_interval;
        loop {
            if let Some(event) = self.unsent.pop_front() {
                self.cursor = event.sequence;
                if let Some(Body::Outcome(outcome)) = &event.body {
                    self.ending = Some(outcome.error.clone());
                }
                return Ok(event);
            }
            self.unsent = self.read().await?;
            if !self.unsent.is_empty() {
                continue;
            }
            tokio::select! {
                () = next_commit(&mut self.commits) => {}
                () = sleep_until(heartbeat_due) => {
                    // Another replica may own the operation by now, so read the store next.
                    if self.commits.take().is_none() {
                        self.engine.require_kept(&self.id).await?;
                    }
                    let (operation_id, sequence) = (self.id.clone(), self.cursor);
                    return Ok(OperationEvent { operation_id, sequence, ..event(Body::Heartbeat(Heartbeat {})) });
                }
                () = self.engine.shutdown.cancelled() => {
                    let message = "the server is shutting down; the operation will go on, so attach again";
                    return Err(Reason::ShuttingDown.because(message));
                }
            }
        }
    }

    async fn read(&mut self) -> Result<VecDeque<OperationEvent>, Failure> {
        let commits = self.commits.as_mut();
        if let Some(page) =
            commits.and_then(|receiver| receiver.borrow_and_update().after(self.cursor))
        {
            return decode(&self.id, page);
        }
        // Subscribe before reading, or a commit between the two would go unnoticed.
        self.commits =
            self.engine.running.lock().get(&self.id).map(|signals| signals.committed.subscribe());
        self.engine.events_after(&self.id, self.cursor).await
    }
}

async fn next_commit(commits: &mut Option<watch::Receiver<Committed>>) {
    match commits {
        Some(open) => {
            // The operation's task has ended, so any further events come from the store.
            if open.changed().await.is_err() {
                *commits = None;
            }
        }
        // The operation is stored, but its task is not running here, or not yet.
        None => sleep(UNOWNED_POLL_INTERVAL).await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_serves_only_a_watcher_who_has_all_that_came_before_it() {
        let commit = Committed { last_sequence: 5, events: vec![vec![4], vec![5]] };
        assert_eq!(commit.after(2), None);
        assert_eq!(commit.after(3), Some(vec![(4, vec![4]), (5, vec![5])]));
        assert_eq!(commit.after(4), Some(vec![(5, vec![5])]));
        assert_eq!(commit.after(5), Some(vec![]));
        assert_eq!(commit.after(6), None);
    }
}
