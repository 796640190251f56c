//! Following one operation's events.
//!
//! A watcher that keeps up takes each commit from the operation's feed, and one that falls behind
//! reads the store from its own cursor. So no watcher sees an event that a crash could take back,
//! and a slow caller costs one page of events and holds up nobody.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::Stream;
use prost::Message;
use tokio::time::{Instant, sleep_until};

use super::Engine;
use super::diagnosis::withhold_logs;
use super::news::Subscription;
use super::queries::forgotten;
use super::update::event;
use crate::caller::{self, Role};
use crate::failure::{Failure, Reason};
use crate::proto::operation_event::Body;
use crate::proto::{Heartbeat, OperationError, OperationEvent};

pub enum Watched {
    Event(Box<OperationEvent>),
    /// The last item, with the operation's error if it has one.
    Ended(Option<OperationError>),
}

pub struct Watcher {
    engine: Arc<Engine>,
    feed: Subscription,
    reader: Role,
    /// Whether every event after the cursor has been announced on the feed, or will be.
    trusts_feed: bool,
    /// The number of the last event that the caller has.
    cursor: u64,
    unsent: VecDeque<OperationEvent>,
    /// The operation's error or lack of one, once the caller has its final event.
    ending: Option<Option<OperationError>>,
}

impl Engine {
    /// Follows an operation from the event after `after`.
    pub async fn watch(self: &Arc<Self>, id: &str, after: u64) -> Result<Watcher, Failure> {
        let _turn = self.watcher_reads.acquire().await;
        // Subscribe before reading, or a commit between the two would go unnoticed.
        let feed = self.topics.subscribe(id);
        let row = self.row(id).await?;
        if after > row.last_sequence {
            let message =
                format!("after_sequence is {after}, but the latest event is {}", row.last_sequence);
            return Err(Reason::SequenceOutOfRange.because(message).in_field("after_sequence"));
        }
        let is_current = after == row.last_sequence;
        let ending = if is_current { self.outcome(&row).await? } else { None };
        Ok(Watcher {
            engine: self.clone(),
            feed,
            reader: caller::current()?.role,
            trusts_feed: is_current,
            cursor: after,
            unsent: VecDeque::new(),
            ending: ending.map(|outcome| outcome.error),
        })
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
    /// Follows an operation whose first event is at hand. The caller gets that event, and so learns
    /// of the operation, even if the store fails from now on.
    pub(super) fn from_first_event(
        engine: Arc<Engine>,
        id: &str,
        first_event: Vec<u8>,
    ) -> Result<Self, Failure> {
        let (feed, unsent) = (engine.topics.subscribe(id), decode(id, vec![(1, first_event)])?);
        let reader = caller::current()?.role;
        Ok(Self { engine, feed, reader, trusts_feed: false, cursor: 0, unsent, ending: None })
    }

    /// For a watcher that was made before the operation began to run.
    pub(super) fn missing_nothing(self) -> Self {
        Self { trusts_feed: true, ..self }
    }

    pub fn operation_id(&self) -> &str {
        &self.feed.id
    }

    /// Streams the events, with heartbeats, until the operation or the server ends.
    pub fn events(self) -> impl Stream<Item = Result<Watched, Failure>> {
        futures::stream::try_unfold(Some(self), |watcher| async move {
            let Some(mut watcher) = watcher else { return Ok(None) };
            Ok(Some(match watcher.ending.take() {
                Some(error) => (Watched::Ended(error), None),
                None => (Watched::Event(Box::new(watcher.next().await?)), Some(watcher)),
            }))
        })
    }

    async fn next(&mut self) -> Result<OperationEvent, Failure> {
        let heartbeat_due = Instant::now() + self.engine.settings.heartbeat_interval;
        loop {
            if let Some(mut event) = self.unsent.pop_front() {
                self.cursor = event.sequence;
                if let Some(Body::Outcome(outcome)) = &mut event.body {
                    withhold_logs(outcome, self.reader);
                    self.ending = Some(outcome.error.clone());
                }
                return Ok(event);
            }
            self.unsent = self.read().await?;
            if !self.unsent.is_empty() {
                continue;
            }
            tokio::select! {
                Ok(()) = self.feed.news.changed() => {
                    if let Some(outage) = &self.feed.news.borrow().outage {
                        return Err(outage.clone());
                    }
                }
                () = sleep_until(heartbeat_due) => {
                    let (operation_id, sequence) = (self.feed.id.clone(), self.cursor);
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
        let Self { engine, feed: Subscription { id, news, .. }, cursor, .. } = self;
        let announced = news.borrow_and_update().after(*cursor);
        if let Some(page) = announced.filter(|page| self.trusts_feed || !page.is_empty()) {
            self.trusts_feed = true;
            return decode(id, page);
        }
        let _turn = engine.watcher_reads.acquire().await;
        let page = engine.events_after(id, *cursor).await?;
        // Retention deletes a long operation's events bit by bit.
        if page.iter().zip(*cursor + 1..).any(|(event, due)| event.sequence != due) {
            return Err(forgotten(id));
        }
        if page.is_empty() {
            engine.require_kept(id).await?;
        }
        self.trusts_feed = page.is_empty();
        Ok(page)
    }
}
