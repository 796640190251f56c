//! The controllers that the service knows, and finding models on them by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::failure::{Failure, Reason};
use crate::formats::listing;
use crate::formats::names::ModelName;
use crate::juju::client_store::ClientStore;
use crate::juju::{Controller, ModelSummary, Timing};

#[derive(Default)]
pub struct Controllers {
    default: Option<String>,
    /// One that cannot be used is kept with the cause, for whoever names it.
    known: BTreeMap<String, Result<Arc<Controller>, String>>,
}

impl Controllers {
    pub fn from_client_store(store: ClientStore, timing: Timing) -> Self {
        let mut known = BTreeMap::new();
        for (name, profile) in store.controllers {
            let controller = profile.and_then(|profile| Controller::new(profile, timing));
            if let Err(cause) = &controller {
                tracing::warn!("controller {name} cannot be used: {cause}");
            }
            known.insert(name, controller.map(Arc::new));
        }
        let only = known.keys().next().filter(|_| known.len() == 1).cloned();
        Self { default: store.current.or(only), known }
    }

    /// An empty name means the default controller.
    pub fn get(&self, name: &str) -> Result<Arc<Controller>, Failure> {
        let name = self.default.as_deref().filter(|_| name.is_empty()).unwrap_or(name);
        let problem = match self.known.get(name) {
            Some(Ok(controller)) => return Ok(controller.clone()),
            Some(Err(cause)) => {
                return Err(Reason::ControllerUnsupported
                    .because(format!("controller {name} cannot be used: {cause}")));
            }
            None if self.known.is_empty() => {
                "the server has no controller; start it with --juju-data or --sandbox".to_owned()
            }
            None if name.is_empty() => {
                format!(
                    "there is no default controller; name one of: {}",
                    listing(self.known.keys())
                )
            }
            None => format!(
                "there is no controller {name:?} (there are: {})",
                listing(self.known.keys())
            ),
        };
        Err(Reason::ControllerNotFound.because(problem).in_field("controller"))
    }
}

/// A bare name means the user's own model, or else the only one of that name that they can reach.
pub async fn find_model(
    controller: &Controller,
    wanted: &ModelName,
) -> Result<ModelSummary, Failure> {
    let models = controller.models().await?;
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
