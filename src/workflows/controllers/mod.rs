//! The controllers that the service knows, and finding models on them by name.

mod bootstrap;
mod command;
mod destroy;
mod health;
mod hosted;
mod known;
mod record;
mod register;
mod reload;
mod remains;
mod remove;

use std::collections::BTreeMap;
use std::sync::Arc;

use formats::listing;
use formats::names::ModelName;
use juju::client_store::ClientStore;
use juju::{Controller, ModelSummary, Timing};
use parking_lot::RwLock;
use store::Store;
use tokio::sync::watch;
use tools::juju_cli::JujuCli;
pub use tools::juju_cli::{Config, Destruction};

use self::bootstrap::BootstrapController;
pub use self::destroy::{DestroyController, DestroyRequest, Plan as DestroyPlan};
use self::known::Known;
pub use self::record::{Bootstrap, Details, Login, ServiceType};
use self::record::{REGISTRATIONS, Registration};
use self::register::RegisterController;
use self::remove::RemoveController;
pub use self::remove::RemoveRequest;
use super::clusters::Clusters;
use super::instances::Instances;
use crate::caller::{self, Touch};
use crate::failure::{Failure, Reason};
use crate::operations::{AnyWorkflow, Engine};
use crate::proto;

type ByName = BTreeMap<String, Arc<Known>>;

pub struct Controllers {
    store: Store,
    timing: Timing,
    cli: JujuCli,
    /// The client store's current controller, or its only one.
    current: Option<String>,
    known: RwLock<ByName>,
    health: watch::Sender<BTreeMap<String, Option<bool>>>,
    /// Held while a registration is stored, so that only one can be the first.
    registering: tokio::sync::Mutex<()>,
}

pub struct ControllerWorkflows {
    pub known: Arc<Controllers>,
    pub register: Arc<RegisterController>,
    pub remove: Arc<RemoveController>,
    pub bootstrap: Arc<BootstrapController>,
    pub destroy: Arc<DestroyController>,
}

impl ControllerWorkflows {
    pub(super) fn new(
        controllers: Arc<Controllers>,
        instances: Instances,
        clusters: Arc<Clusters>,
        engine: Arc<Engine>,
    ) -> Self {
        let known = controllers.clone();
        let bootstrap =
            BootstrapController { controllers: known.clone(), clusters: clusters.clone() };
        let remove = Arc::new(RemoveController { controllers, instances, clusters, engine });
        Self {
            register: Arc::new(RegisterController(known.clone())),
            bootstrap: Arc::new(bootstrap),
            destroy: Arc::new(DestroyController(remove.clone())),
            remove,
            known,
        }
    }

    pub(super) fn resumable(&self) -> Vec<Arc<dyn AnyWorkflow>> {
        vec![
            self.register.clone(),
            self.remove.clone(),
            self.bootstrap.clone(),
            self.destroy.clone(),
        ]
    }
}

impl Controllers {
    /// Adds the registered controllers to those of a client store, and connects to nothing.
    pub async fn load(
        store: Store,
        given: ClientStore,
        timing: Timing,
        cli: JujuCli,
    ) -> Result<Self, Failure> {
        let payloads = store.records(REGISTRATIONS, "", u32::MAX).await?;
        let registrations = payloads.iter().map(|payload| record::decode(payload));
        let registrations: Vec<Registration> = registrations.collect::<Result<_, _>>()?;
        let only = given.controllers.keys().next().filter(|_| given.controllers.len() == 1);
        let current = given.current.or(only.cloned());
        // The system's roots are read from disk.
        let open = move || {
            let given =
                given.controllers.into_iter().map(|(name, it)| Known::new(name, it, timing));
            let registered = registrations.into_iter().map(|it| Known::registered(it, timing));
            given.chain(registered).collect::<Vec<_>>()
        };
        let controllers = Self {
            store,
            timing,
            cli,
            current,
            known: RwLock::default(),
            health: watch::Sender::default(),
            registering: tokio::sync::Mutex::default(),
        };
        for known in tokio::task::spawn_blocking(open).await? {
            let name = known.name.clone();
            if controllers.known.read().contains_key(&name) {
                // Stored instances and operations mean the registered one.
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

    pub fn describe(&self, name: &str) -> Result<proto::Controller, Failure> {
        let known = self.find(name, "name")?;
        Ok(known.view(self.default_among(&self.known.read()) == Some(&known.name)))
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
        let first =
            all.values().find(|it| it.registration.as_ref().is_some_and(|it| it.is_default));
        let only = all.values().next().filter(|_| all.len() == 1);
        self.current.as_deref().or(first.or(only).map(|known| known.name.as_str()))
    }

    fn find(&self, name: &str, field: &'static str) -> Result<Arc<Known>, Failure> {
        let all = self.known.read();
        let name = if name.is_empty() { self.default_among(&all).unwrap_or(name) } else { name };
        if !name.is_empty() {
            caller::touch(Touch::Controller(name.to_owned())).map_err(|it| it.in_field(field))?;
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

    fn set(&self, name: &str, known: Option<Arc<Known>>) {
        match known {
            Some(known) => self.known.write().insert(name.to_owned(), known),
            None => self.known.write().remove(name),
        };
        self.publish_health();
    }
}

/// Those that the caller may use.
fn usable(all: &ByName) -> impl Iterator<Item = &Arc<Known>> {
    all.values().filter(|known| caller::may_touch(&Touch::Controller(known.name.clone())))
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
            let known = listing(models.iter().map(ModelSummary::full_name));
            let message =
                format!("controller {} has no model {wanted} (it has: {known})", controller.name());
            Err(Reason::ModelNotFound.because(message).in_field("model"))
        }
    }
}

/// The lock on a model, written `owner/name`, and so on all that is in it.
pub fn model_lock(controller: &str, model: &str) -> String {
    format!("model {model} on controller {controller}")
}
