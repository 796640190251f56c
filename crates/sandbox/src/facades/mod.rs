//! Juju's API. Each facade is a file with a table of its versions and methods, listed in [`ALL`].

mod action;
mod admin;
mod all_watcher;
mod annotations;
mod application;
mod application_config;
mod channel;
mod charms;
mod client;
mod cloud;
mod constraints;
mod consume;
mod controller;
mod credentials;
mod deploy;
mod enqueue;
mod exec;
mod go_json;
mod key_manager;
mod machine_manager;
mod metrics;
mod model_config;
mod model_manager;
mod network;
mod offers;
mod origin;
mod refresh;
mod relations;
mod resources;
mod secrets;
mod session;
mod spaces;
mod ssh_client;
mod status_history;
mod storage;
mod storage_pools;
mod store;
mod strings_watcher;
mod unit_info;
mod units;
mod wire;
mod zero_values;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

pub use self::admin::redirection;
pub use self::client::status_of;
pub use self::go_json::decode;
pub use self::resources::describe_resource;
pub use self::session::Session;
pub use self::store::{Catalogue, Publication};
pub use self::wire::unit_tag;
pub use self::zero_values::add_beside_errors;
use super::Series;
use super::controller::Controller;
use super::error::{Error, Result};
use super::model::Model;
use super::users::ADMIN;

const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(60);

const ALL: &[Facade] = &[
    action::FACADE,
    admin::FACADE,
    admin::PINGER,
    all_watcher::FACADE,
    annotations::FACADE,
    application::FACADE,
    charms::FACADE,
    client::FACADE,
    cloud::FACADE,
    controller::FACADE,
    key_manager::FACADE,
    machine_manager::FACADE,
    metrics::FACADE,
    model_config::FACADE,
    model_manager::FACADE,
    offers::FACADE,
    resources::FACADE,
    secrets::FACADE,
    spaces::FACADE,
    spaces::SUBNETS,
    ssh_client::FACADE,
    storage::FACADE,
    strings_watcher::FACADE,
];

pub struct Facade {
    name: &'static str,
    socket: Socket,
    /// Empty in a series that lacks the facade.
    versions: fn(Series) -> &'static [u32],
    methods: &'static [(&'static str, Method)],
}

/// The kind of connection on which a facade is served.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Socket {
    Controller,
    Model,
    /// Kubernetes models advertise such a facade too, and then refuse calls to it.
    MachineModel,
    Either,
}

#[derive(Clone, Copy)]
pub enum Method {
    /// Answers without waiting, on a thread where it may parse and render at length.
    Plain(fn(&Call) -> Result<Value>),
    /// Waits for something to happen.
    Waiting(fn(Call) -> BoxFuture<'static, Result<Value>>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Request {
    #[serde(rename = "request-id")]
    pub request_id: u64,
    #[serde(rename = "type")]
    pub facade: String,
    #[serde(rename = "request")]
    pub method: String,
    version: u32,
    /// Which watcher is meant.
    id: String,
    params: Value,
}

pub struct Call {
    session: Arc<Session>,
    request: Request,
    /// The socket's model. On a controller socket, that is the controller's own.
    model: Arc<Model>,
}

pub fn find(name: &str) -> Option<&'static Facade> {
    ALL.iter().find(|facade| facade.name == name)
}

/// Returns `None` if the socket closes while the call is still waiting.
pub async fn call(session: Arc<Session>, request: Request) -> Option<Result<Value>> {
    let found =
        session.model_for(&request).and_then(|model| Ok((model, session.look_up(&request)?)));
    let (model, method) = match found {
        Ok(found) => found,
        Err(error) => return Some(admin::turn_away(&session, &request, error)),
    };
    let call = Call { session: session.clone(), request, model };
    match method {
        Method::Waiting(answer) => session.closed.run_until_cancelled(answer(call)).await,
        Method::Plain(answer) => tokio::task::spawn_blocking(move || answer(&call)).await.ok(),
    }
}

impl Facade {
    pub fn method(&self, name: &str) -> Option<Method> {
        self.methods.iter().find(|(known, _)| *known == name).map(|(_, method)| *method)
    }
}

impl Request {
    fn unknown_method(&self) -> Error {
        let Self { facade, method, version, .. } = self;
        let message =
            format!("unknown method {method:?} at version {version} for facade type {facade:?}");
        Error::coded("not implemented", message)
    }
}

impl Call {
    fn params<T: DeserializeOwned>(&self) -> Result<T> {
        decode(&self.request.params)
    }

    fn controller(&self) -> &Arc<Controller> {
        &self.session.controller
    }

    /// Who has logged in. Only the Admin facade is served before that.
    fn user(&self) -> &str {
        self.session.user.get().map_or("", String::as_str)
    }

    /// Only the superuser may act for another user.
    fn check_acts_for(&self, user: &str) -> Result<()> {
        [ADMIN, user].contains(&self.user()).then_some(()).ok_or_else(Error::permission_denied)
    }

    fn check_superuser(&self) -> Result<()> {
        self.check_acts_for(ADMIN)
    }

    fn series(&self) -> Series {
        self.controller().series
    }

    /// Drops the code on 4.0, where many errors have lost theirs.
    fn uncoded_on_4_0(&self, error: Error) -> Error {
        if self.series() >= Series::V4_0 { Error::new(error.message) } else { error }
    }

    /// Adds a code on 4.0, where a few errors have gained one.
    fn coded_on_4_0(&self, code: &str, error: Error) -> Error {
        if self.series() >= Series::V4_0 { Error::coded(code, error.message) } else { error }
    }

    /// When a forced removal stops waiting, which the model is then woken to notice. `max_wait` is
    /// in nanoseconds.
    fn force_at(&self, model: &Arc<Model>, force: bool, max_wait: Option<u64>) -> Option<Instant> {
        let patience = max_wait.map_or(DEFAULT_MAX_WAIT, Duration::from_nanos);
        let (deadline, model) = (force.then(|| Instant::now() + patience)?, model.clone());
        self.controller().host.spawn(async move {
            model.removed.run_until_cancelled(sleep_until(deadline)).await;
            model.update(|_| ());
        });
        Some(deadline)
    }
}
