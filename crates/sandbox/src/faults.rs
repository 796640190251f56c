//! What tests have asked to go wrong. Calls are named as in `Action.EnqueueOperation`.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{oneshot, watch};

use super::error::Error;

#[derive(Default)]
pub struct Faults {
    pub delays: Mutex<HashMap<String, Duration>>,
    pub facade_versions: Mutex<HashMap<String, Vec<u32>>>,
    /// What `FullStatus` answers, by model UUID, while status is frozen.
    pub frozen_status: Mutex<Option<HashMap<String, Value>>>,
    pub stalls: Mutex<Stalls>,
    /// What a login gets, by the UUID of a model that is said to have migrated.
    pub redirects: Mutex<HashMap<String, Error>>,
    /// Whether a redirect leaves its details to `RedirectInfo`, as older JAAS does.
    pub redirect_details_on_request: Mutex<bool>,
    /// The user's password on the controller that a model was adopted from.
    pub adopted_password: Mutex<Option<String>>,
    /// Set while the sandbox plays JAAS.
    pub jaas: Mutex<Option<ServiceAccount>>,
    /// The only spaces beside the default one, once a test has listed them.
    pub spaces: Mutex<Option<HashSet<String>>>,
    /// Whether charms come by `POST` alone, as they did up to Juju 3.3.
    pub hides_charm_put: Mutex<bool>,
    /// Whether the next refresh finds that its charm has just been cleaned up.
    pub loses_next_charm: Mutex<bool>,
    /// Faults for the coming calls, each with the number of calls that it has yet to hit.
    planned: Mutex<HashMap<String, VecDeque<(CallFault, u64)>>>,
    /// The replies that are held back. Dropping a sender releases its reply.
    held: watch::Sender<Vec<oneshot::Sender<()>>>,
}

pub struct ServiceAccount {
    pub id: String,
    pub secret: String,
}

/// What is kept from happening in every model.
#[derive(Default)]
pub struct Stalls {
    pub leaders: bool,
    pub machines: bool,
    /// What the cloud says in place of starting a machine.
    pub machine_failure: Option<String>,
    /// Agents have lost the controller.
    pub agents: bool,
    pub actions: bool,
    /// Holds up the controller's downloads of store charms.
    pub downloads: bool,
    pub secret_removals: bool,
    /// How long an agent takes to hear of a change.
    pub hook_delay: Duration,
    /// How long a status takes to reach the history of 4.0.
    pub history_delay: Duration,
    /// Limits on the number of units, by application name.
    pub unit_limits: HashMap<String, usize>,
}

#[derive(Clone)]
pub enum CallFault {
    DropRequest,
    DropReply,
    Hold,
    Refuse(Refusal),
}

#[derive(Clone)]
pub struct Refusal {
    pub error: Error,
    /// Whether the error is that of a bulk call's one item, and not of the whole call.
    pub is_of_item: bool,
    /// Whether the call is carried out all the same.
    pub takes_effect: bool,
}

impl Faults {
    pub fn plan(&self, request: String, fault: CallFault, times: u64) {
        let mut planned = self.planned.lock();
        let queue = planned.entry(request).or_default();
        if times == 0 {
            queue.clear();
        } else {
            queue.push_back((fault, times));
        }
    }

    pub fn take(&self, request: &str) -> Option<CallFault> {
        let mut planned = self.planned.lock();
        let queue = planned.get_mut(request)?;
        let (fault, times) = queue.pop_front()?;
        if times > 1 {
            queue.push_front((fault.clone(), times - 1));
        }
        Some(fault)
    }

    pub async fn hold_until_released(&self) {
        let (release, released) = oneshot::channel();
        self.held.send_modify(|held| held.push(release));
        let _ = released.await;
    }

    pub async fn await_held(&self) {
        let _ = self.held.subscribe().wait_for(|held| !held.is_empty()).await;
    }

    pub fn release(&self) {
        self.held.send_modify(Vec::clear);
    }
}
