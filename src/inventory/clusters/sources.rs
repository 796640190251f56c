//! Where a cluster's credentials come from.

use std::path::{Path, PathBuf};

use kubernetes::{Credentials, Error, local};
use serde::{Deserialize, Serialize};

use super::declared::{Declared, DeclaredSource};
use crate::failure::{Failure, Reason};

/// The name of the operator's cluster that an empty name means.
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

impl ClusterFiles {
    pub(super) async fn default_cluster(&self) -> Result<Option<Declared>, Failure> {
        let Some(path) = self.kubeconfig.clone() else { return Ok(None) };
        let flag = format!("--kubeconfig {}", path.display());
        let open = async {
            let source = DeclaredSource::Kubeconfig { path, context: None };
            let cluster = Declared::read(DEFAULT.to_owned(), source).await?;
            cluster.handle().await.map(|_| cluster)
        };
        match open.await {
            Ok(cluster) => Ok(Some(cluster)),
            Err(error) => Err(Reason::ClusterRefused.because(format!("{flag}: {error}"))),
        }
    }

    /// Reads the files on every call, so that renewed credentials and dropped flags take effect.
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

async fn read(
    flag: &str,
    path: &Option<PathBuf>,
    load: fn(&Path) -> Result<Credentials, String>,
) -> Result<Credentials, Failure> {
    let path = path.clone().ok_or_else(|| {
        Reason::LocalClusterDisabled
            .because(format!("that cluster's credentials need a server started with {flag}"))
    })?;
    let credentials = kubernetes::off_thread(move || load(&path).map_err(Error::Unusable)).await;
    credentials.map_err(|error| {
        Reason::ClusterLoginFailed.because(format!("the server's {flag} cannot be used: {error}"))
    })
}
