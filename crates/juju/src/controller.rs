//! A controller and its models, as handles that open connections when they are first used.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};
use std::time::Duration;

use kubernetes::ServicePort;
use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::access::{Access, Proof};
use super::dial::Dialer;
use super::link::SharedSession;
use super::session::Session;
use super::shared_call::SharedCall;
use super::snapshots::Feed;
use super::task_reads::TaskReads;
use super::{Error, ModelSummary, recent};

const PATH: &str = "/api";
/// Shorter values are not redacted: they would match ordinary words and garble the message.
const SHORTEST_SECRET: usize = 4;

/// How to reach a controller and log in.
pub struct Profile {
    pub name: String,
    pub endpoints: Vec<String>,
    /// The way in to a controller whose endpoints are inside a cluster.
    pub port_forward: Option<ServicePort>,
    pub ca_certificate: Option<String>,
    pub user: String,
    pub proof: Proof,
    /// The cloud that the controller itself runs on, where known.
    pub cloud: Option<String>,
    /// Default configuration for every new model. A model's own configuration overrides it.
    pub model_defaults: Map<String, Value>,
    /// Public keys for `juju ssh` to the machines of every new model.
    pub ssh_keys: Vec<String>,
}

/// What a controller says of itself, and of the user, at a login.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct LoginInfo {
    pub uuid: String,
    pub version: String,
    pub user: String,
    /// Such as `superuser` or `login`.
    pub access: String,
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// The timeout for one reply. A long action is many short calls, so this never ends it.
    pub call_timeout: Duration,
    /// How often to ping, and how long a ping may take.
    pub ping_interval: Duration,
    /// How long a connection stays open with no call on it.
    pub idle_timeout: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            call_timeout: Duration::from_secs(120),
            ping_interval: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(300),
        }
    }
}

/// One controller, with a shared connection to it and to each model in use.
pub struct Controller {
    name: String,
    cloud: Option<String>,
    model_defaults: Map<String, Value>,
    pub(super) ssh_keys: Vec<String>,
    pub(super) access: Arc<Access>,
    pub(super) link: SharedSession,
    pub(super) listing_for_waiters: SharedCall<Result<Arc<[ModelSummary]>, Error>>,
    pub(super) listing_for_readers: SharedCall<Result<Arc<[ModelSummary]>, Error>>,
    pub(super) last_listing: Mutex<Vec<ModelSummary>>,
    models: Mutex<HashMap<String, Weak<Model>>>,
}

/// One model, from [`Controller::model`].
pub struct Model {
    pub(super) uuid: String,
    pub(super) link: SharedSession,
    pub(super) feed: Feed,
    pub(super) task_reads: TaskReads,
    pub(super) highest_task: AtomicU64,
}

impl Controller {
    /// Creates the handle without connecting. An error says what is wrong with the profile.
    pub fn new(profile: Profile, timing: Timing) -> Result<Self, String> {
        let dialer = Dialer::new(profile.endpoints, profile.ca_certificate.as_deref())?;
        let access =
            Access::new(dialer.through(profile.port_forward), profile.user, profile.proof, timing);
        Ok(Self {
            name: profile.name,
            cloud: profile.cloud,
            model_defaults: profile.model_defaults,
            ssh_keys: profile.ssh_keys,
            link: SharedSession::new(access.clone(), PATH.to_owned()),
            access,
            listing_for_waiters: SharedCall::gathering(),
            listing_for_readers: SharedCall::prompt(),
            last_listing: Mutex::default(),
            models: Mutex::default(),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn user(&self) -> &str {
        &self.access.user
    }

    pub fn own_cloud(&self) -> Option<&str> {
        self.cloud.as_deref()
    }

    /// Every endpoint as `host:port`, whether configured or learned at a login.
    pub fn endpoints(&self) -> Vec<String> {
        self.access.dialer.endpoints()
    }

    /// The Kubernetes Service, as `namespace/name`, if the controller is reached by a port-forward.
    pub fn forwarded_service(&self) -> Option<String> {
        self.access.dialer.forwarded_service()
    }

    pub fn learned_endpoints(&self) -> Vec<String> {
        self.access.dialer.learned()
    }

    /// Restores endpoints that were saved from [`Self::learned_endpoints`].
    pub fn recall_endpoints(&self, learned: Vec<String>) {
        self.access.dialer.learn(learned);
    }

    /// Logs in on a new connection, and closes it. This detects a changed password and new
    /// endpoints, and does not reset the idle timeout of any shared connection.
    pub async fn check_login(&self) -> Result<LoginInfo, Error> {
        let login = Session::open(self.access.clone(), PATH).await?.login;
        let user = login.user_info.identity.strip_prefix("user-").unwrap_or(self.user());
        Ok(LoginInfo {
            uuid: login.controller_tag.trim_start_matches("controller-").to_owned(),
            user: user.to_owned(),
            version: login.server_version,
            access: login.user_info.controller_access,
        })
    }

    pub(super) fn with_defaults<K: ToString>(&self, config: &BTreeMap<K, Value>) -> Value {
        let mut merged = self.model_defaults.clone();
        merged.extend(config.iter().map(|(key, value)| (key.to_string(), value.clone())));
        merged.into()
    }

    /// Redacts the model defaults in an error. Juju may quote one that the caller has never seen.
    pub(super) fn without_defaults(&self, mut error: Error) -> Error {
        if let Some(message) = error.message_mut() {
            let values = self.model_defaults.values().filter_map(Value::as_str);
            for value in values.filter(|value| value.len() >= SHORTEST_SECRET) {
                *message = message.replace(value, "[redacted]");
            }
        }
        error
    }

    /// The handle that everyone who works on this model shares.
    pub fn model(&self, uuid: &str) -> Arc<Model> {
        let mut models = self.models.lock();
        let model = models.get(uuid).and_then(Weak::upgrade).unwrap_or_else(|| {
            let link = || SharedSession::new(self.access.clone(), format!("/model/{uuid}/api"));
            let model = Arc::new(Model {
                uuid: uuid.to_owned(),
                link: link(),
                feed: Feed::default(),
                task_reads: TaskReads::new(link()),
                highest_task: AtomicU64::new(0),
            });
            models.retain(|_, other| other.strong_count() > 0);
            models.insert(uuid.to_owned(), Arc::downgrade(&model));
            model
        });
        recent::keep(&model);
        model
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let own = self.models.get_mut();
        recent::release(|model| {
            own.get(&model.uuid).is_some_and(|it| it.as_ptr() == Arc::as_ptr(model))
        });
    }
}

impl Model {
    pub fn uuid(&self) -> &str {
        &self.uuid
    }

    /// Whether the model has migrated, and was not destroyed. The controller lists it
    /// in neither case.
    pub async fn has_moved(&self) -> bool {
        self.link.is_redirected().await
    }

    /// Connects and logs in, unless a connection is already open.
    pub async fn connect(&self) -> Result<(), Error> {
        self.link.session().await.map(drop)
    }
}
