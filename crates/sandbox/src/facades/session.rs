//! What belongs to one websocket: its model, its login, and its watchers.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{ALL, Call, Facade, Method, Request, Socket, admin};
use crate::Series;
use crate::controller::Controller;
use crate::error::{Error, Result};
use crate::model::{Model, State};

const MAX_WATCHERS: usize = 10_000;

type Versions = BTreeMap<&'static str, Vec<u32>>;

/// Gives the reply to `Next` if anything has changed since it last gave one.
type Poll = Box<dyn FnMut(&Model, &State) -> Option<Value> + Send>;

pub struct Session {
    pub closed: CancellationToken,
    pub(super) controller: Arc<Controller>,
    pub(super) socket: Socket,
    /// A socket to an unknown or migrated model opens, and then fails every call.
    model: Result<Arc<Model>>,
    pub(super) user: OnceLock<String>,
    /// What the login advertised.
    versions: OnceLock<Versions>,
    /// What every call gets after a login from a client whose version will not do.
    pub(super) lockout: OnceLock<Error>,
    watchers: Mutex<Watchers>,
}

#[derive(Default)]
struct Watchers {
    last_id: u64,
    /// The running watchers, by facade and id.
    running: HashMap<(String, String), Arc<Watcher>>,
}

struct Watcher {
    poll: Mutex<Poll>,
    stopped: CancellationToken,
}

impl Session {
    pub fn new(controller: Arc<Controller>, model_uuid: Option<&str>) -> Self {
        let (socket, model) = match model_uuid {
            Some(uuid) => {
                let redirect = controller.faults.redirects.lock().get(uuid).cloned();
                (Socket::Model, redirect.map_or_else(|| controller.model(uuid), Err))
            }
            None => (Socket::Controller, Ok(controller.own_model.clone())),
        };
        let (closed, user, versions, lockout, watchers) = Default::default();
        Self { closed, controller, socket, model, user, versions, lockout, watchers }
    }

    /// Completes when the model is removed, except on 4.0, which leaves the socket open.
    pub async fn model_removed(&self) {
        match &self.model {
            Ok(model) if model.series < Series::V4_0 => model.removed.cancelled().await,
            _ => std::future::pending().await,
        }
    }

    pub(super) fn model_for(&self, request: &Request) -> Result<Arc<Model>> {
        let model = self.model.clone()?;
        match request.facade.as_str() {
            _ if !model.removed.is_cancelled() || model.series < Series::V4_0 => Ok(model),
            "Pinger" => Ok(model),
            "Admin" => self.controller.model(&model.uuid),
            _ => Err(Error::new("getting model info: database not found")),
        }
    }

    /// Opens the other facades, and returns their versions.
    pub(super) fn log_in(&self, user: &str) -> Result<Versions> {
        let overridden = self.controller.faults.facade_versions.lock();
        let served =
            ALL.iter().filter(|facade| self.serves(facade) && facade.name != admin::FACADE.name);
        let versions = served.map(|facade| {
            let usual = || (facade.versions)(self.controller.series).to_vec();
            (facade.name, overridden.get(facade.name).cloned().unwrap_or_else(usual))
        });
        let versions: Versions = versions.filter(|(_, versions)| !versions.is_empty()).collect();
        self.versions.set(versions.clone()).map_err(|_| Error::new("already logged in"))?;
        self.user.get_or_init(|| user.to_owned());
        Ok(versions)
    }

    pub(super) fn look_up(&self, request: &Request) -> Result<Method> {
        let Request { facade: name, method, version, .. } = request;
        if let Some(error) = self.lockout.get() {
            return Err(error.clone());
        }
        let unknown = |message: String| Error::coded("not implemented", message);
        let unknown_facade = || unknown(format!("unknown facade type {name:?}"));
        let facade = super::find(name).ok_or_else(unknown_facade)?;

        let versions = match self.versions.get() {
            _ if facade.name == admin::FACADE.name => (facade.versions)(self.controller.series),
            None => return Err(unknown_facade()),
            Some(_) if !self.serves(facade) => {
                let kind = if self.socket == Socket::Model { "model" } else { "controller" };
                let message = format!("facade {name:?} not supported for {kind} API connection");
                return Err(Error::coded("not supported", message));
            }
            Some(advertised) => advertised.get(facade.name).ok_or_else(unknown_facade)?,
        };
        if !versions.contains(version) {
            return Err(unknown(format!("unknown version {version} for facade type {name:?}")));
        }
        if facade.socket == Socket::MachineModel && self.model_for(request)?.cloud.is_kubernetes() {
            let message = format!("facade {name:?} not supported on container models");
            return Err(Error::coded("not supported", message));
        }
        facade.method(method).ok_or_else(|| request.unknown_method())
    }

    /// Returns the id under which `facade` will serve the watcher.
    pub(super) fn watch(
        &self,
        facade: &Facade,
        poll: impl FnMut(&Model, &State) -> Option<Value> + Send + 'static,
    ) -> Result<String> {
        let mut watchers = self.watchers.lock();
        if watchers.running.len() >= MAX_WATCHERS {
            return Err(Error::over_limit(MAX_WATCHERS, "watchers on a connection"));
        }
        watchers.last_id += 1;
        let id = watchers.last_id.to_string();
        let watcher = Watcher { poll: Mutex::new(Box::new(poll)), stopped: Default::default() };
        watchers.running.insert((facade.name.to_owned(), id.clone()), Arc::new(watcher));
        Ok(id)
    }

    fn serves(&self, facade: &Facade) -> bool {
        match facade.socket {
            Socket::Either => true,
            Socket::Controller => self.socket == Socket::Controller,
            Socket::Model | Socket::MachineModel => self.socket == Socket::Model,
        }
    }
}

/// The methods of every watcher's facade.
pub(super) const WATCHER_METHODS: &[(&str, Method)] =
    &[("Next", Method::Waiting(|call| Box::pin(next(call)))), ("Stop", Method::Plain(stop))];

async fn next(call: Call) -> Result<Value> {
    let watcher = call.session.watchers.lock().running.get(&watcher_key(&call)).cloned();
    let watcher = watcher.ok_or_else(unknown_watcher)?;
    let changes = call.model.wait_for(|state| watcher.poll.lock()(&call.model, state));
    let changes = watcher.stopped.run_until_cancelled(changes).await;
    changes.ok_or_else(|| Error::new("watcher was stopped"))
}

fn stop(call: &Call) -> Result<Value> {
    let watcher = call.session.watchers.lock().running.remove(&watcher_key(call));
    watcher.ok_or_else(unknown_watcher)?.stopped.cancel();
    Ok(json!({}))
}

fn watcher_key(call: &Call) -> (String, String) {
    (call.request.facade.clone(), call.request.id.clone())
}

fn unknown_watcher() -> Error {
    Error::coded("not found", "unknown watcher id")
}
