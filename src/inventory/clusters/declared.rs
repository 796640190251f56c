//! The operator's own clusters, which are held in memory and host no Juju model.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use kubernetes::local::OperatorsCluster;
use kubernetes::{Cluster, Error};
use tokio::sync::OnceCell;

use super::Clusters;
use crate::failure::{Failure, Reason};
use crate::proto;
use crate::proto::ClusterState;

pub enum DeclaredSource {
    /// Without a `context`, the kubeconfig's current context is used.
    Kubeconfig {
        path: PathBuf,
        context: Option<String>,
    },
    ServiceAccount(PathBuf),
}

pub struct Declared {
    name: String,
    access: OperatorsCluster,
    /// Opened at first use, since a credential plugin may fail while its provider is unreachable.
    handle: OnceCell<Arc<Cluster>>,
}

impl Declared {
    pub async fn read(name: String, source: DeclaredSource) -> Result<Self, Error> {
        let access = kubernetes::off_thread(move || match source {
            DeclaredSource::Kubeconfig { path, context } => {
                OperatorsCluster::from_kubeconfig(&path, context)
            }
            DeclaredSource::ServiceAccount(folder) => OperatorsCluster::of_this_pod(&folder),
        });
        Ok(Self { name, access: access.await?, handle: OnceCell::new() })
    }

    pub async fn handle(&self) -> Result<Arc<Cluster>, Error> {
        let open = async || self.access.open().await.map(Arc::new);
        self.handle.get_or_try_init(open).await.cloned()
    }

    pub fn view(&self) -> proto::Cluster {
        proto::Cluster {
            name: self.name.clone(),
            endpoint: self.access.endpoint.clone(),
            state: ClusterState::Added.into(),
            ..Default::default()
        }
    }
}

impl Clusters {
    /// Adds the configuration file's clusters. This reads their files, and connects to nothing.
    pub async fn declaring(
        mut self,
        sources: BTreeMap<String, DeclaredSource>,
    ) -> Result<Self, Failure> {
        for (name, source) in sources {
            let refuse = |problem: &dyn std::fmt::Display| {
                Reason::ClusterRefused
                    .because(format!("cluster {name} of the configuration file: {problem}"))
            };
            if self.declared.contains_key(&name) {
                return Err(refuse(&"--kubeconfig takes that name; keep one"));
            }
            if self.find(&name).await?.is_some() {
                // Stored instances and operations refer to the added cluster, so it wins.
                tracing::warn!("the added cluster {name} hides the configuration file's");
            }
            let declared =
                Declared::read(name.clone(), source).await.map_err(|error| refuse(&error))?;
            self.declared.insert(name, declared);
        }
        Ok(self)
    }

    /// Refuses to change a declared cluster. Call this only for a name that no added cluster has.
    pub fn refuse_declared(&self, name: &str) -> Result<(), Failure> {
        if !self.declared.contains_key(name) {
            return Ok(());
        }
        let message = format!(
            "cluster {name} is from the server's configuration file; change it there, and restart \
             the server"
        );
        Err(Reason::ClusterReadOnly.because(message).in_field("name"))
    }
}
