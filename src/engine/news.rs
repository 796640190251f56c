//! Tells watchers of each new commit, so that they need not ask the store.
//!
//! An operation that runs here announces its commits itself. For all others there is one poll,
//! however many watch them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::Engine;
use crate::failure::Failure;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A poll rests this many times as long as it took, so that it leaves the store to other work.
const REST_FACTOR: u32 = 3;
/// The last event of an operation that has been deleted. No watcher can reach it.
const FORGOTTEN: u64 = u64::MAX;

/// The latest that is known of an operation.
#[derive(Default)]
pub(super) struct News {
    pub last_sequence: u64,
    /// The events up to that number, as far back as they are at hand.
    events: Vec<Vec<u8>>,
    /// Why the latest poll failed, if it did.
    pub outage: Option<Failure>,
}

#[derive(Clone, Default)]
pub(super) struct Topics(Arc<Mutex<HashMap<String, Topic>>>);

#[derive(Default)]
struct Topic {
    news: watch::Sender<News>,
    watchers: usize,
}

/// One watcher's hold on a topic. The topic goes with its last watcher.
pub(super) struct Subscription {
    pub id: String,
    pub news: watch::Receiver<News>,
    topics: Topics,
}

impl News {
    /// All events after `cursor`, unless some of them are not at hand.
    pub fn after(&self, cursor: u64) -> Option<Vec<(u64, Vec<u8>)>> {
        let unseen = usize::try_from(self.last_sequence.saturating_sub(cursor)).ok()?;
        let seen = self.events.len().checked_sub(unseen)?;
        Some((cursor + 1..).zip(self.events.iter().skip(seen).cloned()).collect())
    }
}

impl Topics {
    pub fn subscribe(&self, id: &str) -> Subscription {
        let mut topics = self.0.lock();
        let topic = topics.entry(id.to_owned()).or_default();
        topic.watchers += 1;
        Subscription { id: id.to_owned(), news: topic.news.subscribe(), topics: self.clone() }
    }

    /// Announces events that have been stored. `events` ends with the one numbered `last_sequence`.
    pub fn announce(&self, id: &str, last_sequence: u64, events: Vec<Vec<u8>>) {
        self.update(id, |news| {
            let is_new = last_sequence > news.last_sequence;
            if is_new {
                *news = News { last_sequence, events, outage: None };
            }
            news.outage.take().is_some() || is_new
        });
    }

    fn update(&self, id: &str, change: impl FnOnce(&mut News) -> bool) {
        if let Some(topic) = self.0.lock().get(id) {
            topic.news.send_if_modified(change);
        }
    }

    /// The number of the last event announced, if several watchers would each have to read the next.
    fn shared_cursor(&self, id: &str) -> Option<u64> {
        let topics = self.0.lock();
        let last = topics.get(id).filter(|topic| topic.watchers > 1)?.news.borrow().last_sequence;
        (last > 0).then_some(last)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut topics = self.topics.0.lock();
        if let Some(topic) = topics.get_mut(&self.id) {
            topic.watchers -= 1;
            if topic.watchers == 0 {
                topics.remove(&self.id);
            }
        }
    }
}

impl Engine {
    /// Follows the watched operations that other replicas run.
    pub(super) async fn poll_for_watchers(&self) {
        loop {
            let began = Instant::now();
            let mut ids = Vec::from_iter(self.topics.0.lock().keys().cloned());
            ids.retain(|id| !self.running.lock().contains_key(id));
            if let Err(error) = self.poll(&ids).await {
                // Watchers are told, so that they can attach through another replica.
                let failure = Failure::from(error);
                for id in &ids {
                    self.topics.update(id, |news| {
                        news.outage = Some(failure.clone());
                        true
                    });
                }
                sleep(POLL_INTERVAL).await;
            } else {
                sleep(POLL_INTERVAL.max(began.elapsed() * REST_FACTOR)).await;
            }
        }
    }

    async fn poll(&self, ids: &[String]) -> Result<(), store::Error> {
        let stored = self.store.last_sequences(ids).await?;
        for id in ids {
            let last = stored.get(id).copied().unwrap_or(FORGOTTEN);
            let page = match self.topics.shared_cursor(id).filter(|cursor| *cursor < last) {
                Some(cursor) => match self.store.events_after(id, cursor).await {
                    Err(error) if error.is_transient() => return Err(error),
                    // Each watcher finds a damaged event for itself.
                    page => page.unwrap_or_default(),
                },
                None => Vec::new(),
            };
            match (page.first(), page.last()) {
                (Some(&(first, _)), Some(&(end, _))) if end - first + 1 == page.len() as u64 => {
                    self.topics.announce(
                        id,
                        end,
                        page.into_iter().map(|(_, event)| event).collect(),
                    );
                }
                _ => self.topics.announce(id, last, Vec::new()),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn news_serves_only_a_watcher_who_has_all_that_came_before_it() {
        let news = News { last_sequence: 5, events: vec![vec![4], vec![5]], outage: None };
        assert_eq!(news.after(2), None);
        assert_eq!(news.after(3), Some(vec![(4, vec![4]), (5, vec![5])]));
        assert_eq!(news.after(4), Some(vec![(5, vec![5])]));
        assert_eq!(news.after(5), Some(vec![]));
        assert_eq!(news.after(6), Some(vec![]));
    }
}
