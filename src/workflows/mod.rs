//! What the service does, a folder for each domain.

pub mod actions;
pub mod artifacts;
pub mod clusters;
pub mod controllers;
pub mod instances;
mod juju_errors;
mod kubernetes_errors;
mod persistence;
pub mod readiness;
mod redaction;
pub mod views;

use std::sync::Arc;

use self::actions::RunAction;
use self::artifacts::Artifacts;
use self::clusters::Clusters;
use self::controllers::Controllers;
use self::instances::{Install, Instances, Uninstall};
use crate::operations::AnyWorkflow;
use crate::store::Store;

pub struct Workflows {
    pub artifacts: Artifacts,
    pub clusters: Arc<Clusters>,
    pub instances: Instances,
    pub install: Arc<Install>,
    pub uninstall: Arc<Uninstall>,
    pub run_action: Arc<RunAction>,
}

impl Workflows {
    pub fn new(store: Store, controllers: Controllers, clusters: Clusters) -> Self {
        let clusters = Arc::new(clusters);
        let controllers = Arc::new(controllers);
        let artifacts = Artifacts::new(store.clone());
        let instances = Instances::new(store, controllers.clone());
        Self {
            install: Arc::new(Install {
                instances: instances.clone(),
                artifacts: artifacts.clone(),
            }),
            uninstall: Arc::new(Uninstall { instances: instances.clone() }),
            run_action: Arc::new(RunAction { controllers }),
            artifacts,
            clusters,
            instances,
        }
    }

    /// Every workflow that runs as an operation, for the engine to resume after a restart.
    pub fn resumable(&self) -> Vec<Arc<dyn AnyWorkflow>> {
        vec![self.install.clone(), self.uninstall.clone(), self.run_action.clone()]
    }
}
