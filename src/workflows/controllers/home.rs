//! A cluster as the place where a bootstrapped controller runs.

use std::net::IpAddr;

use http::Uri;
use kubernetes::JujuAccount;
use serde::{Deserialize, Serialize};
use store::Record;
use tools::juju_cli::Cloud;

use crate::engine::Operation;
use crate::failure::{Failure, Reason};
use crate::inventory::clusters::record::{Hosting, Registration, State};
use crate::inventory::clusters::{Clusters, Source, choose_storage, log_in};
use crate::workflows::juju_account::AccountSteps;

#[derive(Serialize, Deserialize)]
pub struct HostCluster {
    cluster: Registration,
    hosting: Hosting,
}

impl HostCluster {
    /// Refuses a cluster that cannot take a new controller.
    pub async fn plan(
        clusters: &Clusters,
        name: &str,
        controller: &str,
        storage_class: Option<String>,
    ) -> Result<HostCluster, Failure> {
        let unsuitable = |problem: &str| {
            Reason::CloudUnsuitable.because(format!("cluster {name} {problem}")).in_field("cluster")
        };
        if clusters.is_declared(name).await? {
            return Err(unsuitable(
                "is the server's own; add it under another name, for readiness only",
            ));
        }
        let cluster = Self::registered(clusters, name).await?;
        if let Some(other) = cluster.controller() {
            return Err(unsuitable(&format!(
                "is a cloud of controller {other}; remove it, and add it for readiness only"
            )));
        }
        if clusters.credentials(&cluster.source).await?.server.tls_name.is_some() {
            return Err(unsuitable("needs `tls-server-name`, for which Juju has no setting"));
        }
        let handle = clusters.get(name).await?;
        log_in(&handle).await?;
        let class = choose_storage(&handle, storage_class, None).await?.ok_or_else(|| {
            unsuitable(
                "has no storage class that Juju would choose; add one, or set `storage_class`",
            )
        })?;
        let hosting = Hosting {
            controller: controller.to_owned(),
            account_id: Hosting::new_account_id(),
            storage_class: Some(class),
        };
        Ok(HostCluster { cluster, hosting })
    }

    /// The home of a controller that was bootstrapped on this cluster.
    pub async fn of(clusters: &Clusters, name: &str) -> Result<HostCluster, Failure> {
        let cluster = Self::registered(clusters, name).await?;
        let lost = || Reason::Internal.because(format!("cluster {name} has lost its controller"));
        Ok(HostCluster { hosting: cluster.hosting.clone().ok_or_else(lost)?, cluster })
    }

    async fn registered(clusters: &Clusters, name: &str) -> Result<Registration, Failure> {
        match clusters.find(name).await? {
            Some(cluster) => Ok(cluster),
            None => Err(clusters.not_found(name).await?.in_field("cluster")),
        }
    }

    pub fn name(&self) -> &str {
        &self.cluster.name
    }

    pub fn account_name(&self) -> String {
        JujuAccount::name_for(&self.hosting.account_id)
    }

    /// Whether the cluster is the server's own or on its host, where load balancers are rare.
    pub fn is_local(&self) -> bool {
        !matches!(self.cluster.source, Source::Given(_)) || is_loopback(&self.cluster.endpoint)
    }

    /// The cluster's record, once it is the controller's cloud.
    pub fn record(&self, operation: &Operation) -> Result<Record, Failure> {
        Registration { hosting: Some(self.hosting.clone()), ..self.cluster.clone() }
            .record_as(State::Added, operation.id())
    }

    pub async fn require_unchanged(&self, clusters: &Clusters) -> Result<(), Failure> {
        clusters.require_unchanged(self.name(), Some(&self.cluster)).await
    }

    /// Makes or mends Juju's account, and describes the cluster as that account sees it.
    pub async fn cloud(
        &self,
        clusters: &Clusters,
        operation: &Operation,
    ) -> Result<Cloud, Failure> {
        let Self { cluster, hosting } = self;
        let credentials = clusters.credentials(&cluster.source).await?;
        let handle = credentials.open().await?;
        let account =
            JujuAccount { cluster: &handle, id: &hosting.account_id, cloud: &cluster.name };
        Ok(Cloud {
            token: AccountSteps { operation, account }.ensure(&credentials).await?,
            name: cluster.name.clone(),
            endpoint: cluster.endpoint.clone(),
            ca_certificates: credentials.server.ca_certificates,
            skip_tls_verify: credentials.server.skip_tls_verify,
            storage_class: hosting.storage_class.clone(),
            credential: cluster.credential_name(),
            account_id: hosting.account_id.clone(),
        })
    }

    pub async fn remove_account(
        &self,
        clusters: &Clusters,
        operation: &Operation,
    ) -> Result<(), Failure> {
        let handle = clusters.get(self.name()).await?;
        let account =
            JujuAccount { cluster: &handle, id: &self.hosting.account_id, cloud: self.name() };
        AccountSteps { operation, account }.remove().await
    }
}

fn is_loopback(endpoint: &str) -> bool {
    let url = endpoint.parse::<Uri>().unwrap_or_default();
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_endpoint_on_this_host_is_local() {
        for local in ["https://127.0.0.1:16443", "https://[::1]:6443", "https://localhost"] {
            assert!(is_loopback(local), "{local}");
        }
        for remote in ["https://10.0.0.1:6443", "https://localhost.example", "https://k8s.example"]
        {
            assert!(!is_loopback(remote), "{remote}");
        }
    }
}
