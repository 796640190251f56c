//! A model: plain data behind one lock, and a signal for whoever waits on it.

mod action_spec;
mod annotations;
mod application;
mod bindings;
mod charm;
mod constraints;
mod debug_log;
mod history;
mod image;
mod machine;
mod machine_id;
mod metadata;
mod offer;
mod offer_access;
mod options;
mod reconcile;
mod refresh;
mod relation;
mod removal;
mod resource;
mod scaling;
mod secret;
mod state;
mod status;
mod storage;
mod tasks;
mod unit;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

pub use self::action_spec::ActionSpec;
pub use self::annotations::{Annotated, Annotations};
pub use self::application::{Application, Exposure, Origin, StorageDirective, revision_in};
pub use self::bindings::{Bindings, DEFAULT_SPACE, Spaces};
pub use self::charm::{Code, LocalCharm};
pub use self::constraints::Constraints;
use self::debug_log::DebugLog;
pub use self::debug_log::{Level, Record, Source};
pub use self::history::{History, Reporter};
pub use self::image::Image;
pub use self::machine::{Machine, ManualHost, Placement, Provisioning};
pub use self::machine_id::{ContainerKind, MachineId};
pub use self::offer::{Connection, Connections, Offer, RemoteApplication};
pub use self::offer_access::{Access, Grants};
pub use self::options::{EXTERNAL_HOSTNAME, Options};
pub use self::refresh::Refresh;
pub use self::relation::{Bag, End, Relation};
pub use self::removal::Lifecycle;
pub use self::resource::{Resource, Upload};
pub use self::secret::{Consumer, Content, Secret, Secrets};
pub use self::state::State;
pub use self::status::{Life, Status};
pub use self::storage::{Pool, Storage, StorageDefaults, StorageKind, Stores};
pub use self::tasks::{LogLine, Operation, Task, TaskState, Tasks};
pub use self::unit::{Metric, Resolution, Unit};
use super::Series;
use super::clouds::{Cloud, CredentialId, Location};
use super::faults::{Faults, Stalls};
use super::users::ADMIN;

const USUAL_STATUS_INTERVAL: Duration = Duration::from_secs(300);
const SHORTEST_STATUS_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_STATUS_INTERVAL: Duration = Duration::from_secs(3600);

pub struct Identity {
    pub uuid: String,
    pub owner: String,
    pub name: String,
}

pub struct Model {
    pub uuid: String,
    pub owner: String,
    pub name: String,
    pub series: Series,
    /// The cloud as it was defined when the model was made.
    pub cloud: Arc<Cloud>,
    pub region: String,
    /// The model's credential, which a forced revocation takes away.
    pub credential: Mutex<Option<CredentialId>>,
    pub log: DebugLog,
    /// Cancelled once the model's contents are gone. The model may still be listed for a while.
    pub removed: CancellationToken,
    /// What the user set, without the defaults. Lock nothing else while holding it.
    pub config: Mutex<Map<String, Value>>,
    pub connections: Arc<Connections>,
    state: Mutex<State>,
    changed: watch::Sender<()>,
    faults: Arc<Faults>,
}

impl Identity {
    pub fn new(uuid: Uuid, owner: &str, name: &str) -> Self {
        Self { uuid: uuid.to_string(), owner: owner.to_owned(), name: name.to_owned() }
    }
}

impl Model {
    pub fn new(
        Identity { uuid, owner, name }: Identity,
        series: Series,
        site: Location,
        config: Map<String, Value>,
        connections: Arc<Connections>,
        faults: Arc<Faults>,
    ) -> Arc<Self> {
        Arc::new(Self {
            uuid,
            owner,
            name,
            series,
            state: State::new(site.cloud.is_kubernetes()).into(),
            cloud: site.cloud,
            region: site.region,
            credential: site.credential.into(),
            config: config.into(),
            connections,
            log: DebugLog::default(),
            removed: CancellationToken::new(),
            changed: watch::Sender::default(),
            faults,
        })
    }

    /// No model is shared, so only its owner and the superuser have any access.
    pub fn is_open_to(&self, user: &str) -> bool {
        user == ADMIN || user == self.owner
    }

    pub fn read(&self) -> impl Deref<Target = State> {
        self.state.lock()
    }

    /// Makes a change, draws its consequences, and wakes whoever waits.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        state.reconcile(&self.faults.stalls.lock());
        self.connections.publish(&self.uuid, &state);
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

    /// What its cloud and the user set, each with its source. A later one overrides an earlier.
    pub fn settings(&self) -> Vec<(String, Value, &'static str)> {
        let config = self.config.lock();
        let own = config.iter().map(|(key, value)| (key, value, "model"));
        // 4.0 keeps a cloud's config, and gives it to no model.
        let inherited = self.cloud.defaults(&self.region).filter(|_| self.series < Series::V4_0);
        let all = inherited.chain(own);
        all.map(|(key, value, source)| (key.clone(), value.clone(), source)).collect()
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Do not lock the state while holding this.
    pub fn stalls(&self) -> impl Deref<Target = Stalls> {
        self.faults.stalls.lock()
    }

    /// How often units run `update-status`.
    pub fn status_interval(&self) -> Duration {
        let setting =
            self.config.lock().get("update-status-hook-interval").cloned().unwrap_or_default();
        let parsed = setting.as_str().and_then(|text| text.parse::<jiff::SignedDuration>().ok());
        parsed.map_or(USUAL_STATUS_INTERVAL, |it| {
            it.unsigned_abs().clamp(SHORTEST_STATUS_INTERVAL, LONGEST_STATUS_INTERVAL)
        })
    }

    pub fn retries_hooks(&self) -> bool {
        !self
            .setting("automatically-retry-hooks")
            .is_some_and(|value| value == false || value == "false")
    }

    pub fn storage_defaults(&self) -> StorageDefaults {
        let text =
            |key| Some(self.setting(key)?.as_str()?.to_owned()).filter(|text| !text.is_empty());
        StorageDefaults {
            block_pool: text("storage-default-block-source"),
            filesystem_pool: text("storage-default-filesystem-source"),
            // 4.0 stores this setting like any unknown one, and never reads it.
            class: text("workload-storage").filter(|_| self.series < Series::V4_0),
        }
    }

    fn setting(&self, wanted: &str) -> Option<Value> {
        self.settings().into_iter().rfind(|(key, ..)| key == wanted).map(|(_, value, _)| value)
    }
}
