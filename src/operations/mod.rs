//! The durable engine. It runs workflows as operations that outlive their callers and this
//! process, and knows nothing of what they do.
//!
//! An operation is admitted ([`Engine::submit`]), run by one task that holds its lease, and read
//! by any number of watchers, who see only what the store has committed.

mod admission;
mod delegation;
mod handle;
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
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::admission::{Limits, Submission};
pub use self::handle::Operation;
use self::runner::Signals;
pub use self::update::{Step, Update};
pub use self::watch::Watched;
pub use self::workflow::{AnyWorkflow, Claim, Interruption, Planned, Workflow, part_of};
use crate::failure::Failure;
use crate::store::Store;

pub struct Engine {
    store: Store,
    heartbeat_interval: Duration,
    /// The operations that this process is running.
    running: Mutex<HashMap<String, Arc<Signals>>>,
    tasks: TaskTracker,
    shutdown: CancellationToken,
}

impl Engine {
    pub fn new(store: Store, heartbeat_interval: Duration) -> Arc<Self> {
        Arc::new(Self {
            store,
            heartbeat_interval,
            running: Mutex::default(),
            tasks: TaskTracker::new(),
            shutdown: CancellationToken::new(),
        })
    }

    /// Takes up the operations that an earlier process left unfinished.
    pub async fn resume(
        self: &Arc<Self>,
        workflows: &[Arc<dyn AnyWorkflow>],
    ) -> Result<(), Failure> {
        for lease in self.store.adopt_unfinished().await? {
            let row = self.row(&lease.operation_id).await?;
            let workflow = workflows.iter().find(|workflow| workflow.kind() == row.kind);
            match workflow {
                Some(workflow) => self.spawn(lease, workflow.clone()),
                None => tracing::warn!(row.id, row.kind, "leaving an operation of an unknown kind"),
            }
        }
        Ok(())
    }

    /// Ends every watch, and leaves unfinished operations for the next process to resume.
    pub async fn shut_down(&self) {
        self.shutdown.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
