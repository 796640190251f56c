//! The controllers that the service knows, and finding models on them by name.

mod health;
mod hosted;
pub mod known;
pub mod record;
mod reload;

use std::collections::BTreeMap;
use std::sync::Arc;

use formats::listing;
use formats::names::ModelName;
use juju::client_store::ClientStore;
use juju::{Controller, ModelSummary, Timing};
use parking_lot::RwLock;
use store::Store;
use tokio::sync::watch;

use self::known::ControllerEntry;
pub use self::record::{Bootstrap, Details, Login, ServiceType};
use self::record::{REGISTRATIONS, Registration};
use crate::caller::Scope;
use crate::failure::{Failure, Reason};
use crate::{caller, proto};

type ByName = BTreeMap<String, Arc<ControllerEntry>>;

pub struct Controllers {
    store: Store,
    timing: Timing,
    /// The client store's current controller, or its only one.
    current: Option<String>,
    known: RwLock<ByName>,
    health: watch::Sender<BTreeMap<String, Option<bool>>>,
    registering: tokio::sync::Mutex<()>,
}

impl Controllers {
    /// Adds the registered controllers to those of a client store, and connects to nothing.
    pub async fn load(store: Store, given: ClientStore, timing: Timing) -> Result<Self, Failure> {
        let payloads = store.records(REGISTRATIONS, "", u32::MAX).await?;
        let registrations = payloads.iter().map(|payload| record::decode(payload));
        let registrations: Vec<Registration> = registrations.collect::<Result<_, _>>()?;
        let only = given.controllers.keys().next().filter(|_| given.controllers.len() == 1);
        let current = given.current.or(only.cloned());
        // Making a handle reads the system's root certificates from disk, which blocks.
        let open = move || {
            let given = given
                .controllers
                .into_iter()
                .map(|(name, profile)| ControllerEntry::new(name, profile, timing));
            let registered = registrations
                .into_iter()
                .map(|registration| ControllerEntry::registered(registration, timing));
            given.chain(registered).collect::<Vec<_>>()
        };
        let controllers = Self {
            store,
            timing,
            current,
            known: RwLock::default(),
            health: watch::Sender::default(),
            registering: tokio::sync::Mutex::default(),
        };
        for known in tokio::task::spawn_blocking(open).await? {
            let name = known.name.clone();
            if controllers.known.read().contains_key(&name) {
                // Stored instances and operations refer to the registered controller, so it wins.
                tracing::warn!("the registered controller {name} hides the client store's");
            }
            controllers.recall_endpoints(&known).await?;
            controllers.set(&name, Some(known.into()));
        }
        Ok(controllers)
    }

    /// An empty name means the default controller.
    pub fn get(&self, name: &str) -> Result<Arc<Controller>, Failure> {
        self.find(name, "controller")?.handle()
    }

    /// The controller that a request's name stands for, if the caller may use it. Unlike `get`, this
    /// does not count it among what the call works on.
    pub fn usable_name(&self, name: &str) -> Option<String> {
        let known = self.known.read();
        let name = if name.is_empty() { self.default_among(&known)? } else { name };
        usable(&known).find(|it| it.name == name).map(|it| it.name.clone())
    }

    pub fn describe(&self, name: &str) -> Result<proto::Controller, Failure> {
        let known = self.find(name, "name")?;
        Ok(known.view(self.default_among(&self.known.read()) == Some(&known.name)))
    }

    /// Looks up a name that may be unused. The caller must already be authorised to change it.
    pub fn known(&self, name: &str) -> Option<Arc<ControllerEntry>> {
        self.known.read().get(name).cloned()
    }

    pub fn timing(&self) -> Timing {
        self.timing
    }

    pub fn is_empty(&self) -> bool {
        self.known.read().is_empty()
    }

    /// The lock to hold while storing a registration, so that only one controller can be the first,
    /// and so become the default.
    pub async fn registration_turn(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.registering.lock().await
    }

    /// Makes a handle, and connects to nothing.
    pub async fn open(&self, registration: Registration) -> Result<Arc<ControllerEntry>, Failure> {
        let timing = self.timing;
        // Making a handle reads the system's root certificates from disk, which blocks.
        Ok(tokio::task::spawn_blocking(move || ControllerEntry::registered(registration, timing))
            .await?
            .into())
    }

    /// The cluster that this service bootstrapped a controller on, if it did.
    pub fn bootstrapped_on(&self, name: &str) -> Option<String> {
        Some(self.known.read().get(name)?.origin()?.request.cluster.clone())
    }

    /// Lists the controllers whose names come after `after`.
    pub fn list(&self, after: &str, limit: u32) -> Vec<proto::Controller> {
        let all = self.known.read();
        let default = self.default_among(&all);
        let listed = usable(&all).filter(|known| known.name.as_str() > after).take(limit as usize);
        listed.map(|known| known.view(default == Some(&known.name))).collect()
    }

    fn default_among<'a>(&'a self, all: &'a ByName) -> Option<&'a str> {
        let first = all
            .values()
            .find(|known| known.registration.as_ref().is_some_and(|record| record.is_default));
        let only = all.values().next().filter(|_| all.len() == 1);
        self.current.as_deref().or(first.or(only).map(|known| known.name.as_str()))
    }

    pub fn find(&self, name: &str, field: &'static str) -> Result<Arc<ControllerEntry>, Failure> {
        let all = self.known.read();
        let name = if name.is_empty() { self.default_among(&all).unwrap_or(name) } else { name };
        if !name.is_empty() {
            caller::authorise(Scope::Controller(name.to_owned()))
                .map_err(|failure| failure.in_field(field))?;
        }
        let names = || listing(usable(&all).map(|known| &known.name));
        let problem = match all.get(name) {
            Some(known) => return Ok(known.clone()),
            None if all.is_empty() => {
                "the server has no controller; register one, or start it with --juju-data or --sandbox"
                    .to_owned()
            }
            None if name.is_empty() => {
                format!("there is no default controller; name one of: {}", names())
            }
            None => format!("there is no controller {name:?} (there are: {})", names()),
        };
        Err(Reason::ControllerNotFound.because(problem).in_field(field))
    }

    pub fn names(&self) -> Vec<String> {
        usable(&self.known.read()).map(|known| known.name.clone()).collect()
    }

    pub fn set(&self, name: &str, known: Option<Arc<ControllerEntry>>) {
        match known {
            Some(known) => self.known.write().insert(name.to_owned(), known),
            None => self.known.write().remove(name),
        };
        self.publish_health();
    }
}

/// The controllers that the caller may use.
fn usable(all: &ByName) -> impl Iterator<Item = &Arc<ControllerEntry>> {
    all.values().filter(|known| caller::may_use(&Scope::Controller(known.name.clone())))
}

/// A bare name means the user's own model, or else the only one of that name that they can reach.
fn pick_model(
    controller: &Controller,
    models: &[ModelSummary],
    wanted: &ModelName,
) -> Result<ModelSummary, Failure> {
    let named: Vec<&ModelSummary> =
        models.iter().filter(|model| model.name == wanted.name).collect();
    let owner = wanted.owner.as_deref().unwrap_or(controller.user());
    if let Some(&owned) = named.iter().find(|model| model.owner() == owner) {
        return Ok(owned.clone());
    }
    match (&wanted.owner, named.as_slice()) {
        (None, [only]) => Ok((*only).clone()),
        (None, [_, ..]) => {
            let candidates = listing(named.iter().map(|model| model.full_name()));
            Err(Failure::invalid_field(
                "model",
                format!("{wanted} is ambiguous; write one of: {candidates}"),
            ))
        }
        _ => {
            let usable = models.iter().filter(|it| caller::may_use(&Scope::Model(it.name.clone())));
            let known = listing(usable.map(ModelSummary::full_name));
            let message =
                format!("controller {} has no model {wanted} (it has: {known})", controller.name());
            Err(Reason::ModelNotFound.because(message).in_field("model"))
        }
    }
}
