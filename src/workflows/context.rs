//! All that workflows work with. There is one for the whole server.

use std::sync::Arc;

use juju::Model;
use store::Store;
use tools::helm::Helm;
use tools::juju_cli::JujuCli;

use super::units::Shells;
use crate::charts::Charts;
use crate::deployment::{NewMachines, Suppliers};
use crate::inventory::artifacts::Artifacts;
use crate::inventory::clusters::Clusters;
use crate::inventory::controllers::Controllers;
use crate::inventory::instances::Instances;
use crate::inventory::repositories::Repositories;
use crate::readiness::Readiness;
use crate::topologies::{Topologies, Translator};

pub struct Context {
    pub store: Store,
    pub controllers: Arc<Controllers>,
    pub clusters: Arc<Clusters>,
    pub instances: Instances,
    pub repositories: Repositories,
    pub artifacts: Artifacts,
    pub readiness: Readiness,
    pub topologies: Topologies,
    pub(super) juju_cli: JujuCli,
    helm: Helm,
    pub(super) new_machines: NewMachines,
    pub(super) shells: Shells,
}

/// How workflows reach past the APIs of Juju and Kubernetes.
pub struct Programs {
    pub juju_cli: JujuCli,
    pub helm: Helm,
    pub ssh_port: u16,
}

impl Context {
    pub fn new(
        store: Store,
        artifacts: Artifacts,
        controllers: Controllers,
        clusters: Clusters,
        repositories: Repositories,
        translator: Translator,
        programs: Programs,
    ) -> Self {
        let (controllers, clusters) = (Arc::new(controllers), Arc::new(clusters));
        Self {
            instances: Instances::new(store.clone(), controllers.clone()),
            readiness: Readiness { controllers: controllers.clone(), clusters: clusters.clone() },
            topologies: Topologies::new(
                store.clone(),
                artifacts.clone(),
                clusters.clone(),
                translator,
            ),
            new_machines: NewMachines::default(),
            shells: Shells::new(store.clone(), programs.ssh_port),
            store,
            artifacts,
            controllers,
            clusters,
            repositories,
            juju_cli: programs.juju_cli,
            helm: programs.helm,
        }
    }

    pub fn charts(&self) -> Charts<'_> {
        let Self { helm, instances, clusters, artifacts, repositories, .. } = self;
        Charts { helm, instances, clusters, artifacts, repositories }
    }

    pub(super) fn suppliers<'a>(&'a self, charmhub: Option<&'a Model>) -> Suppliers<'a> {
        Suppliers { artifacts: &self.artifacts, repositories: &self.repositories, charmhub }
    }
}
