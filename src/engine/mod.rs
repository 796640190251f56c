//! The durable engine. It runs workflows as operations that outlive their callers and this
//! process, and knows nothing of what they do.
//!
//! An operation is admitted ([`Engine::submit`]), run by one task that holds its lease, and read
//! by any number of watchers, who see only what the store has committed.

mod admission;
mod capacity;
mod declined;
mod delegation;
mod diagnosis;
mod feed;
mod filter;
mod handle;
mod news;
mod outline;
mod ownership;
mod progress;
mod queries;
mod registry;
mod relay;
mod retry;
mod runner;
mod siblings;
#[cfg(test)]
mod tests;
mod undo;
mod update;
mod watch;
mod workflow;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use store::Store;
use tokio::sync::Semaphore;
use tokio::sync::watch::Sender;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::admission::{Limits, Submission};
use self::capacity::Capacity;
use self::declined::Declined;
pub use self::diagnosis::Diagnoser;
use self::feed::Feed;
pub use self::filter::Filter;
pub use self::handle::Operation;
use self::news::Topics;
use self::ownership::LeaseTerm;
pub use self::registry::Kind;
use self::registry::Registry;
pub use self::retry::{CallError, Outage, outage, recovery};
use self::runner::Signals;
pub use self::siblings::Sibling;
pub use self::undo::{Aftermath, Recovery, Undoable};
pub use self::update::{Step, Update, headline};
pub use self::watch::{Watched, Watcher};
pub use self::workflow::{BRIEF_UNDO_LIMIT, Claim, Interruption, Planned, Workflow, part_of};

/// Watchers get fewer connections than the store has, so that no crowd of them stops the work.
const WATCHER_READS: usize = 3;

#[derive(Clone, Copy)]
pub struct Settings {
    pub heartbeat_interval: Duration,
    /// How long a replica keeps its operations without renewing its lease.
    pub lease: Duration,
    pub max_running: usize,
    /// Whether there are several callers, who each get only a share of `max_running`.
    pub has_many_callers: bool,
    /// The most events that one operation may store. Its final event is stored whatever the count.
    pub max_events: u64,
}

pub struct Engine {
    store: Store,
    settings: Settings,
    workflows: Box<dyn Registry>,
    lease_term: Sender<Option<LeaseTerm>>,
    /// The operations that this process is running.
    running: Mutex<HashMap<String, Arc<Signals>>>,
    declined: Mutex<HashMap<String, Declined>>,
    capacity: Capacity,
    topics: Topics,
    feed: Feed,
    watcher_reads: Semaphore,
    tasks: TaskTracker,
    shutdown: CancellationToken,
}

impl Engine {
    /// The engine runs only the `kinds` that are listed here, each in `context`.
    pub fn new<C: Send + Sync>(
        store: Store,
        settings: Settings,
        kinds: &'static [Kind<C>],
        context: Arc<C>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store,
            settings,
            workflows: Box::new((kinds, context)),
            lease_term: Sender::new(None),
            running: Mutex::default(),
            declined: Mutex::default(),
            capacity: Capacity::new(settings.max_running, settings.has_many_callers),
            topics: Topics::default(),
            feed: Feed::default(),
            watcher_reads: Semaphore::new(WATCHER_READS),
            tasks: TaskTracker::new(),
            shutdown: CancellationToken::new(),
        })
    }

    pub fn set_many_callers(&self, has_many: bool) {
        self.capacity.set_shared(has_many);
    }

    /// Ends every watch, and leaves unfinished operations for another replica, or the next start.
    pub async fn shut_down(&self) {
        self.shutdown.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        if let Err(error) = self.store.resign().await {
            tracing::warn!(%error, "other replicas must wait for the lease to lapse");
        }
    }
}
