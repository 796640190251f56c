//! The calls behind snapshots: full status, and the all-watcher that Juju 4 no longer has.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::session::Session;
use crate::status::Status;
use crate::wire::{Empty, Facade, Method, or_default, time};
use crate::{Error, Model, Refusal};

pub(super) const CLIENT: Facade = Facade { name: "Client", versions: &[6, 7, 8] };
const ALL_WATCHER: Facade = Facade { name: "AllWatcher", versions: &[3] };

pub(super) const FULL_STATUS: Method = CLIENT.method("FullStatus");
const WATCH_ALL: Method = CLIENT.method("WatchAll");
const NEXT: Method = ALL_WATCHER.method("Next");
const STOP: Method = ALL_WATCHER.method("Stop");

/// `Next` blocks while the model is quiet. After this long the watcher is replaced.
const NEXT_LIMIT: Duration = Duration::from_secs(30 * 60);
const STOP_LIMIT: Duration = Duration::from_secs(10);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Clock {
    #[serde(rename = "controller-timestamp", deserialize_with = "time")]
    now: Option<Timestamp>,
}

impl Model {
    pub(crate) async fn full_status(&self) -> Result<Status, Error> {
        // Juju 4 refuses any pattern.
        let params = json!({"patterns": []});
        // The call names no entity, so `not found` means that something was removed while Juju
        // built the status. If that was the model itself, a new login says so, or redirects.
        let is_doubtful = |refusal: &Refusal| refusal.is_unexplained() || refusal.is_not_found();
        let status: Status =
            self.link.read_with_retry_on(FULL_STATUS, &params, is_doubtful).await?;
        if status.model.is_being_dismantled() {
            let cause = "the model is leaving for another controller".to_owned();
            return Err(Error::NoAnswer { method: FULL_STATUS.name, cause });
        }
        Ok(status.normalised())
    }

    /// The time by the controller's clock, if it tells.
    pub async fn controller_time(&self) -> Result<Option<Timestamp>, Error> {
        Ok(self.link.read::<Clock>(FULL_STATUS, &json!({"patterns": []})).await?.now)
    }

    /// Awaits `changed` whenever the status may have changed, until the watcher or its session
    /// ends. Where the controller has no all-watcher it returns at once.
    pub(crate) async fn watch_all<F: Future>(&self, changed: impl Fn() -> F) {
        let watch = async {
            let session = self.link.session().await?;
            session.version(ALL_WATCHER)?;
            let Started { id } = session.call(WATCH_ALL, &json!({})).await?;
            let watcher = Watcher { session, id };
            loop {
                let batch: Batch =
                    watcher.session.call_watcher(NEXT, &watcher.id, NEXT_LIMIT).await?;
                if batch.affects_status() {
                    changed().await;
                }
            }
        };
        let ended: Result<(), Error> = watch.await;
        tracing::trace!(?ended, "polling without a watcher");
    }
}

/// Stops the watcher on the controller when dropped, so that the session can fall idle.
struct Watcher {
    session: Arc<Session>,
    id: String,
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let (session, id) = (self.session.clone(), std::mem::take(&mut self.id));
        tokio::spawn(async move { session.call_watcher::<Empty>(STOP, &id, STOP_LIMIT).await });
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Started {
    #[serde(rename = "watcher-id")]
    id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Batch {
    /// Each is the entity's kind, `change` or `remove`, and the entity.
    #[serde(deserialize_with = "or_default")]
    pub deltas: Vec<(String, IgnoredAny, IgnoredAny)>,
}

impl Batch {
    pub fn affects_status(&self) -> bool {
        self.deltas
            .iter()
            .any(|(kind, ..)| !matches!(kind.as_str(), "action" | "annotation" | "charm"))
    }
}
