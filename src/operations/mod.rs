//! The durable engine. It runs workflows as operations that outlive their callers and this
//! process, and knows nothing of what they do.
//!
//! An operation is admitted ([`Engine::submit`]), run by one task that holds its lease, and read
//! by any number of watchers, who see only what the store has committed.

mod admission;
mod delegation;
mod handle;
mod ownership;
mod progress;
mod queries;
mod relay;
mod runner;
mod update;
mod watch;
mod workflow;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use store::Store;
use tokio::sync::watch::Sender;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::admission::{Limits, Submission};
pub use self::handle::Operation;
use self::ownership::Tenure;
use self::runner::Signals;
pub use self::update::{Step, Update, headline};
pub use self::watch::Watched;
pub use self::workflow::{AnyWorkflow, Claim, Interruption, Planned, Workflow, part_of};

#[derive(Clone, Copy)]
pub struct Settings {
    pub heartbeat_interval: Duration,
    /// How long a silent replica keeps its operations.
    pub lease: Duration,
    pub max_running: usize,
    /// For one operation. Its final event is stored whatever the count.
    pub max_events: u64,
}

pub struct Engine {
    store: Store,
    settings: Settings,
    tenure: Sender<Option<Tenure>>,
    /// The operations that this process is running.
    running: Mutex<HashMap<String, Arc<Signals>>>,
    tasks: TaskTracker,
    shutdown: CancellationToken,
}

impl Engine {
    pub fn new(store: Store, settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            store,
            settings,
            tenure: Sender::new(None),
            running: Mutex::default(),
            tasks: TaskTracker::new(),
            shutdown: CancellationToken::new(),
        })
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
