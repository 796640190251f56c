//! What the service does, a folder for each domain.

pub mod actions;
pub mod applications;
pub mod artifacts;
pub mod clouds;
pub mod clusters;
mod confirmation;
pub mod controllers;
pub mod deployment;
pub mod instances;
mod juju_errors;
mod kubernetes_errors;
pub mod machines;
pub mod models;
mod persistence;
pub mod readiness;
mod redaction;
pub mod relations;
pub mod repositories;
mod resolving;
pub mod secrets;
pub mod topologies;
pub mod views;

use std::sync::Arc;

use store::Store;

use self::actions::{Actions, RunAction};
use self::applications::Applications;
use self::artifacts::Artifacts;
use self::clouds::CloudWorkflows;
use self::clusters::{AddCluster, Clusters, RemoveCluster};
use self::controllers::{ControllerWorkflows, Controllers};
use self::instances::{Adopt, Install, Instances, Rollback, Uninstall, Upgrade};
use self::machines::Machines;
use self::models::Models;
use self::readiness::{Readiness, Wait, WaitForCluster};
use self::relations::Relations;
use self::repositories::{Repositories, RepositoryWorkflows};
use self::secrets::UserSecrets;
use self::topologies::{TopologyWorkflows, Translator};
use crate::operations::{AnyWorkflow, Engine};

pub struct Workflows {
    pub applications: Applications,
    pub artifacts: Artifacts,
    pub controllers: ControllerWorkflows,
    pub clouds: CloudWorkflows,
    pub clusters: Arc<Clusters>,
    pub add_cluster: Arc<AddCluster>,
    pub remove_cluster: Arc<RemoveCluster>,
    pub instances: Instances,
    pub models: Models,
    pub machines: Machines,
    pub install: Arc<Install>,
    pub upgrade: Arc<Upgrade>,
    pub rollback: Arc<Rollback>,
    pub adopt: Arc<Adopt>,
    pub uninstall: Arc<Uninstall>,
    pub run_action: Arc<RunAction>,
    pub actions: Actions,
    pub relations: Relations,
    pub repositories: RepositoryWorkflows,
    pub secrets: UserSecrets,
    pub topologies: TopologyWorkflows,
    pub readiness: Readiness,
    pub wait: Arc<Wait>,
    pub wait_for_cluster: Arc<WaitForCluster>,
}

impl Workflows {
    pub fn new(
        store: Store,
        engine: Arc<Engine>,
        controllers: Controllers,
        clusters: Clusters,
        repositories: Repositories,
        translator: Translator,
    ) -> Self {
        let clusters = Arc::new(clusters);
        let controllers = Arc::new(controllers);
        let topologies = TopologyWorkflows::new(store.clone(), clusters.clone(), translator);
        let artifacts = Artifacts::new(store.clone());
        let instances = Instances {
            store,
            controllers: controllers.clone(),
            artifacts: artifacts.clone(),
            repositories: repositories.clone(),
        };
        let uninstall = Arc::new(Uninstall { instances: instances.clone() });
        let readiness = Readiness { controllers: controllers.clone(), clusters: clusters.clone() };
        let controller_workflows = ControllerWorkflows::new(
            controllers.clone(),
            instances.clone(),
            clusters.clone(),
            engine.clone(),
        );
        let destroy_controller = controller_workflows.destroy.clone();
        Self {
            controllers: controller_workflows,
            clouds: CloudWorkflows::new(controllers.clone(), clusters.clone()),
            machines: Machines::new(&controllers),
            models: Models::new(&controllers, &clusters, &instances),
            applications: Applications::new(
                controllers.clone(),
                artifacts.clone(),
                repositories.clone(),
            ),
            wait: Arc::new(Wait(readiness.clone())),
            wait_for_cluster: Arc::new(WaitForCluster(Wait(readiness.clone()))),
            readiness,
            topologies,
            add_cluster: Arc::new(AddCluster {
                clusters: clusters.clone(),
                controllers: controllers.clone(),
            }),
            remove_cluster: Arc::new(RemoveCluster {
                clusters: clusters.clone(),
                controllers: controllers.clone(),
                uninstall: uninstall.clone(),
                destroy_controller,
                engine,
            }),
            install: Arc::new(Install { instances: instances.clone(), clusters: clusters.clone() }),
            upgrade: Arc::new(Upgrade(instances.clone())),
            rollback: Arc::new(Rollback(instances.clone())),
            adopt: Arc::new(Adopt(instances.clone())),
            uninstall,
            actions: Actions(controllers.clone()),
            relations: Relations::new(&controllers),
            repositories: RepositoryWorkflows::new(repositories),
            secrets: UserSecrets::new(&controllers),
            run_action: Arc::new(RunAction { controllers }),
            artifacts,
            clusters,
            instances,
        }
    }

    /// Every workflow that runs as an operation, for the engine to resume after a restart.
    pub fn resumable(&self) -> Vec<Arc<dyn AnyWorkflow>> {
        let mut all: Vec<Arc<dyn AnyWorkflow>> = vec![
            self.add_cluster.clone(),
            self.remove_cluster.clone(),
            self.install.clone(),
            self.upgrade.clone(),
            self.rollback.clone(),
            self.adopt.clone(),
            self.uninstall.clone(),
            self.run_action.clone(),
            self.wait.clone(),
            self.wait_for_cluster.clone(),
        ];
        all.extend(self.controllers.resumable());
        all.extend(self.clouds.resumable());
        all.extend(self.models.resumable());
        all.extend(self.applications.resumable());
        all.extend(self.relations.resumable());
        all.extend(self.repositories.resumable());
        all.extend(self.secrets.resumable());
        all.extend(self.machines.resumable());
        all.extend(self.topologies.resumable());
        all
    }
}
