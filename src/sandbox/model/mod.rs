//! A model: plain data behind one lock, and a signal for whoever waits on it.

mod action_spec;
mod application;
mod charm;
mod debug_log;
mod options;
mod reconcile;
mod relation;
mod state;
mod status;
mod tasks;
mod unit;

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

pub use self::action_spec::ActionSpec;
pub use self::application::Application;
pub use self::charm::{Code, LocalCharm};
use self::debug_log::DebugLog;
pub use self::options::Options;
pub use self::relation::{End, Relation};
pub use self::state::{Machine, State};
pub use self::status::{Life, Status};
pub use self::tasks::{LogLine, Operation, Task, TaskState};
pub use self::unit::Unit;
use super::Series;
use super::clouds::Cloud;
use super::faults::Faults;

pub struct Model {
    pub uuid: String,
    pub name: String,
    pub series: Series,
    pub cloud: &'static Cloud,
    /// What its creator set, without the defaults.
    pub config: Map<String, Value>,
    pub log: DebugLog,
    pub removed: CancellationToken,
    state: Mutex<State>,
    changed: watch::Sender<()>,
    faults: Arc<Faults>,
}

impl Model {
    pub fn new(
        name: &str,
        series: Series,
        cloud: &'static Cloud,
        config: Map<String, Value>,
        faults: Arc<Faults>,
    ) -> Arc<Self> {
        Arc::new(Self {
            uuid: Uuid::new_v4().to_string(),
            name: name.to_owned(),
            series,
            cloud,
            config,
            log: DebugLog::default(),
            removed: CancellationToken::new(),
            state: Mutex::default(),
            changed: watch::Sender::default(),
            faults,
        })
    }

    pub fn read(&self) -> impl Deref<Target = State> {
        self.state.lock()
    }

    /// Makes a change, draws its consequences, and wakes whoever waits.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        state.reconcile(self.cloud, &self.faults.holdups.lock());
        drop(state);
        self.changed.send_replace(());
        result
    }

    /// Looks at the state now and after each change, until `look` finds something.
    pub async fn wait_for<T>(&self, mut look: impl FnMut(&State) -> Option<T>) -> T {
        let mut changed = self.changed.subscribe();
        loop {
            if let Some(found) = look(&self.state.lock()) {
                return found;
            }
            // The sender is in `self`, so it outlives this wait.
            let _ = changed.changed().await;
        }
    }

    pub fn retries_hooks(&self) -> bool {
        let setting = self.config.get("automatically-retry-hooks");
        !setting.is_some_and(|value| value == false || value == "false")
    }
}
