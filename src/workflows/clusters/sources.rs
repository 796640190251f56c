//! Where a cluster's credentials come from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Reason};
use crate::kubernetes::{self, Cluster, Credentials, Error, local};
use crate::proto::{self, ClusterState};

/// The name of the operator's own cluster.
pub const DEFAULT: &str = "default";

/// The files that the operator lets the service read.
pub struct ClusterFiles {
    /// The default cluster.
    pub kubeconfig: Option<PathBuf>,
    pub service_account_dir: Option<PathBuf>,
    pub microk8s_config: Option<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Given(Box<Credentials>),
    InCluster,
    #[serde(rename = "microk8s")]
    MicroK8s,
}

pub struct DefaultCluster {
    pub handle: Arc<Cluster>,
    endpoint: String,
}

impl ClusterFiles {
    pub(super) async fn default_cluster(&self) -> Result<Option<DefaultCluster>, Failure> {
        let Some(path) = self.kubeconfig.clone() else { return Ok(None) };
        let flag = format!("--kubeconfig {}", path.display());
        match kubernetes::off_thread(move || local::operators_cluster(&path)).await {
            Ok((cluster, endpoint)) => {
                Ok(Some(DefaultCluster { handle: cluster.into(), endpoint }))
            }
            Err(error) => Err(Reason::ClusterRefused.because(format!("{flag}: {error}"))),
        }
    }

    /// Files are read each time, so that renewed ones count, and so does a flag that was dropped.
    pub(super) async fn credentials(&self, source: &Source) -> Result<Credentials, Failure> {
        match source {
            Source::Given(credentials) => Ok((**credentials).clone()),
            Source::InCluster => {
                read("--service-account-dir", &self.service_account_dir, local::service_account)
                    .await
            }
            Source::MicroK8s => {
                let current_context = |path: &Path| local::kubeconfig(path, None)?.try_into();
                read("--microk8s-config", &self.microk8s_config, current_context).await
            }
        }
    }
}

impl DefaultCluster {
    pub fn view(&self) -> proto::Cluster {
        proto::Cluster {
            name: DEFAULT.to_owned(),
            endpoint: self.endpoint.clone(),
            state: ClusterState::Added.into(),
            ..Default::default()
        }
    }
}

async fn read(
    flag: &str,
    path: &Option<PathBuf>,
    load: fn(&Path) -> Result<Credentials, String>,
) -> Result<Credentials, Failure> {
    let path = path.clone().ok_or_else(|| {
        Reason::SourceDisabled
            .because(format!("that cluster's credentials need a server started with {flag}"))
    })?;
    let credentials = kubernetes::off_thread(move || load(&path).map_err(Error::Unusable)).await;
    credentials.map_err(|error| {
        Reason::ClusterLoginFailed.because(format!("the server's {flag} cannot be used: {error}"))
    })
}
