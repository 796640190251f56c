//! Following one operation's events.
//!
//! A watcher reads the store from its own cursor, and treats a notification only as a hint to
//! read again. So it never sees an event that a crash could take back, and a slow caller costs
//! one page of events and holds up nobody.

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

struct Watcher {
    engine: Arc<Engine>,
    id: String,
    /// The number of the last event that the caller has.
    cursor: u64,
    unsent: VecDeque<OperationEvent>,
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
        let page = self.store.events_after(id, after).await?;
        page.into_iter()
            .map(|(sequence, payload)| {
                let stored =
                    OperationEvent::decode(&*payload).map_err(|e| Reason::Internal.because(e))?;
                Ok(OperationEvent { operation_id: id.to_owned(), sequence, ..stored })
            })
            .collect()
    }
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
            // Subscribe before reading, or a commit between the two would go unnoticed.
            let hints = self.engine.running.lock().get(&self.id).map(|s| s.committed.subscribe());
            self.unsent = self.engine.events_after(&self.id, self.cursor).await?;
            if !self.unsent.is_empty() {
                continue;
            }
            tokio::select! {
                () = hinted(hints) => {}
                () = sleep_until(heartbeat_due) => {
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
}

async fn hinted(hints: Option<watch::Receiver<()>>) {
    match hints {
        // A closed channel is a hint too: the task has ended.
        Some(mut hints) => hints.changed().await.unwrap_or_default(),
        // The operation is stored, but its task is not running here, or not yet.
        None => sleep(UNOWNED_POLL_INTERVAL).await,
    }
}
