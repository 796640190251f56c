//! Clusters, in words.

use formats::listing;

use crate::cli::output::{facts, table, time};
use crate::proto::{CheckClusterResponse, Cluster, Distribution, ListClustersResponse, Word};

pub fn list(all: &ListClustersResponse) -> String {
    let rows = all.clusters.iter().map(|cluster| {
        let cloud = cluster.cloud.clone().unwrap_or_default();
        let Cluster { name, endpoint, .. } = cluster.clone();
        [name, cluster.state().word(), endpoint, cloud.controller, cloud.storage_class]
    });
    table(["NAME", "STATE", "ENDPOINT", "CONTROLLER", "STORAGE CLASS"], rows)
}

pub fn cluster(cluster: &Cluster) -> String {
    let cloud = cluster.cloud.clone().unwrap_or_default();
    facts([
        ("name", cluster.name.clone()),
        ("state", cluster.state().word()),
        ("endpoint", cluster.endpoint.clone()),
        ("controller", cloud.controller),
        ("credential", cloud.credential),
        ("service account", cloud.service_account),
        ("storage class", cloud.storage_class),
        ("created", time(cluster.create_time)),
    ])
}

pub fn check(check: &CheckClusterResponse, controller_uuid: &str) -> String {
    let Cluster { name, endpoint, .. } = check.cluster.clone().unwrap_or_default();
    let distribution = Some(check.distribution())
        .filter(|distribution| *distribution != Distribution::Unspecified);
    let classes = check.storage_classes.iter().map(|class| {
        let default = if class.is_default { ", default" } else { "" };
        format!("{} ({}{default})", class.name, class.provisioner)
    });
    let controller = match &check.controller {
        Some(found) => {
            let pods = found.pods.iter().map(|pod| {
                let ready = if pod.ready { "ready" } else { "not ready" };
                format!("{} ({}, {ready})", pod.name, pod.phase)
            });
            format!("in namespace {}, with pods: {}", found.namespace, listing(pods))
        }
        None if controller_uuid.is_empty() => String::new(),
        None => format!("{controller_uuid} was not found"),
    };
    let found = [
        ("name", name),
        ("endpoint", endpoint),
        ("version", check.version.clone()),
        ("user", check.user.clone()),
        ("distribution", distribution.map(Word::word).unwrap_or_default()),
        ("storage classes", listing(classes)),
        ("Juju would use", check.preferred_storage_class.clone()),
        ("Juju controller", controller),
    ];
    facts(found.into_iter().chain(check.forbidden.iter().map(|why| ("not checked", why.clone()))))
}
