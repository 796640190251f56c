//! The one feed of all operations and instances.
//!
//! A replica polls the store once for all its readers, and only while it has any. It keeps the
//! latest entries, so only a reader who is far behind reads the store for itself.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, stream};
use prost::Message;
use store::{Extent, Notice};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout_at};

use super::Engine;
use crate::caller::{self, Caller, Scope};
use crate::failure::{Failure, Reason};
use crate::proto::watch_feed_response::Body;
use crate::proto::{Heartbeat, WatchFeedResponse};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const PAGE_SIZE: u32 = 256;
const ENTRIES_KEPT: usize = 4096;
/// How far back a replica that had no readers begins, as those of a dead one may come at once.
const HEAD_START: u64 = 1024;

#[derive(Default)]
pub(super) struct Feed {
    window: watch::Sender<Window>,
    /// When the latest poll began.
    polled: watch::Sender<Option<Instant>>,
    has_readers: Notify,
}

#[derive(Default)]
struct Window {
    extent: Extent,
    /// The entries up to the head, as far back as they are at hand.
    recent: VecDeque<Arc<Entry>>,
    outage: Option<Failure>,
}

struct Entry {
    position: u64,
    owner: String,
    scopes: Vec<Scope>,
    event: WatchFeedResponse,
}

struct Reader {
    engine: Arc<Engine>,
    caller: Arc<Caller>,
    window: watch::Receiver<Window>,
    position: u64,
    page: VecDeque<Arc<Entry>>,
    heartbeat_at: Instant,
}

impl Engine {
    /// Streams what comes after `after`, or after now. It begins with a heartbeat.
    pub async fn watch_feed(
        self: &Arc<Self>,
        after: Option<u64>,
    ) -> Result<impl Stream<Item = Result<WatchFeedResponse, Failure>> + use<>, Failure> {
        let (window, mut polled) = (self.feed.window.subscribe(), self.feed.polled.subscribe());
        let now = Instant::now();
        self.feed.has_readers.notify_one();
        // Another replica may have given the cursor, so only a later poll can judge it.
        let fresh = polled.wait_for(|began| *began >= Some(now));
        self.shutdown.run_until_cancelled(fresh).await.map(drop).ok_or_else(shutting_down)?;
        let Extent { floor, head } = window.borrow().current()?;
        let position = after.unwrap_or(head);
        if !(floor..=head).contains(&position) {
            return Err(expired());
        }
        let (engine, caller, page) = (self.clone(), caller::current()?, VecDeque::new());
        let reader = Reader { engine, caller, window, position, page, heartbeat_at: now };
        Ok(stream::try_unfold(reader, |mut reader| async {
            let shutdown = reader.engine.shutdown.clone();
            let event =
                shutdown.run_until_cancelled(reader.next()).await.ok_or_else(shutting_down)??;
            Ok(Some((event, reader)))
        }))
    }

    pub(super) async fn poll_feed(&self) {
        let Feed { window, polled, has_readers } = &self.feed;
        loop {
            while window.receiver_count() == 0 {
                has_readers.notified().await;
            }
            let began = Instant::now();
            if let Err(outage) = self.extend_window().await {
                window.send_modify(|window| window.outage = Some(outage));
            }
            polled.send_replace(Some(began));
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn extend_window(&self) -> Result<(), Failure> {
        let extent = self.store.advance_feed().await?;
        let known = self.feed.window.borrow().extent.head;
        let is_continued =
            (extent.head.saturating_sub(ENTRIES_KEPT as u64)..=extent.head).contains(&known);
        let start = if is_continued { known } else { extent.head.saturating_sub(HEAD_START) };
        let start = start.max(extent.floor);
        let count = u32::try_from(extent.head - start).unwrap_or(u32::MAX);
        let entries = if count > 0 { self.entries_after(start, count).await? } else { Vec::new() };
        self.feed.window.send_if_modified(|window| {
            if start != known {
                window.recent.clear();
            }
            window.recent.extend(entries);
            window.recent.drain(..window.recent.len().saturating_sub(ENTRIES_KEPT));
            window.outage.take().is_some()
                | (std::mem::replace(&mut window.extent, extent) != extent)
        });
        Ok(())
    }

    async fn entries_after(&self, after: u64, limit: u32) -> Result<Vec<Arc<Entry>>, Failure> {
        let notices = self.store.notices_after(after, limit).await?;
        let entry = |(position, Notice { caller, scope, payload })| {
            let event = WatchFeedResponse::decode(&*payload)
                .map_err(|_| store::Error::Unreadable("notice"))?;
            Ok(Arc::new(Entry { position, owner: caller, scopes: Scope::parse_all(&scope), event }))
        };
        notices.into_iter().map(entry).collect()
    }
}

impl Window {
    fn current(&self) -> Result<Extent, Failure> {
        self.outage.clone().map_or(Ok(self.extent), Err)
    }

    /// The next page, unless it is no longer at hand.
    fn after(&self, position: u64) -> Option<VecDeque<Arc<Entry>>> {
        let seen = (position + 1).checked_sub(self.recent.front()?.position)?;
        Some(self.recent.iter().skip(seen as usize).take(PAGE_SIZE as usize).cloned().collect())
    }
}

impl Reader {
    async fn next(&mut self) -> Result<WatchFeedResponse, Failure> {
        let body = loop {
            if Instant::now() >= self.heartbeat_at {
                break Some(Body::Heartbeat(Heartbeat {}));
            }
            let Some(entry) = self.page.pop_front() else {
                self.turn_page().await?;
                continue;
            };
            if entry.position != self.position + 1 {
                return Err(expired());
            }
            self.position = entry.position;
            if self.caller.may_see(&entry.owner, &entry.scopes) {
                break entry.event.body.clone();
            }
        };
        self.heartbeat_at = Instant::now() + self.engine.settings.heartbeat_interval;
        Ok(WatchFeedResponse { cursor: self.position.to_string(), body })
    }

    /// Gets the next page, or else waits until there may be one or a heartbeat is due.
    async fn turn_page(&mut self) -> Result<(), Failure> {
        let (Extent { floor, head }, page) = {
            let window = self.window.borrow_and_update();
            (window.current()?, window.after(self.position))
        };
        match page {
            _ if self.position == head => {
                drop(timeout_at(self.heartbeat_at, self.window.changed()).await)
            }
            Some(page) if !page.is_empty() => self.page = page,
            _ if !(floor..head).contains(&self.position) => return Err(expired()),
            _ => {
                let _turn = self.engine.watcher_reads.acquire().await;
                let count =
                    u32::try_from(head - self.position).map_or(PAGE_SIZE, |it| it.min(PAGE_SIZE));
                self.page = self.engine.entries_after(self.position, count).await?.into();
                if self.page.is_empty() {
                    return Err(expired());
                }
            }
        }
        Ok(())
    }
}

fn expired() -> Failure {
    let message = "the feed no longer has what follows this cursor, or never had; watch from now, \
        and then list the operations and instances that you follow";
    Reason::CursorExpired.because(message).in_field("cursor")
}

fn shutting_down() -> Failure {
    Reason::ShuttingDown.because("the server is shutting down; watch again from the last cursor")
}
