//! The `clusters` section.

use std::path::PathBuf;

use anyhow::bail;
use formats::names;
use formats::names::InvalidName;
use serde::Deserialize;

use super::{DeclaredClusters, Folder, Named, Section, by_name};
use crate::inventory::clusters::DeclaredSource;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a cluster: a map with `name`")]
pub struct Entry {
    name: String,
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
    service_account_dir: Option<PathBuf>,
}

impl Section for Vec<Entry> {
    type Checked = DeclaredClusters;

    fn check(self, folder: &Folder) -> anyhow::Result<DeclaredClusters> {
        by_name(self, folder)
    }
}

impl Named for Entry {
    type Checked = DeclaredSource;
    const CHECK_NAME: fn(&str) -> Result<(), InvalidName> = names::check_cluster;

    fn name(&self) -> &str {
        &self.name
    }

    fn check(self, folder: &Folder) -> anyhow::Result<DeclaredSource> {
        match (self.kubeconfig, self.context, self.service_account_dir) {
            // Refuse pasted content, since later errors would show it as the path.
            (Some(path), ..) if path.to_string_lossy().contains(['\n', '{']) => {
                bail!("`kubeconfig` must be a file's path, and not its content")
            }
            (Some(path), context, None) => {
                Ok(DeclaredSource::Kubeconfig { path: folder.path(path), context })
            }
            (None, None, Some(path)) => Ok(DeclaredSource::ServiceAccount(folder.path(path))),
            _ => bail!(
                "give either `kubeconfig`, with a `context` if need be, or `service_account_dir`, \
                 which in a pod is /var/run/secrets/kubernetes.io/serviceaccount"
            ),
        }
    }
}
