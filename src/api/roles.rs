//! The role that each RPC needs. An RPC that is neither here nor in the list of operations is
//! refused to everybody.

use crate::caller::Effect::{Changes, Discloses, Reads};
use crate::caller::Role::{Admin, Operator, Viewer};
use crate::caller::{Effect, Permission, Role};
use crate::workflows::OPERATIONS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// The RPC needs no credentials.
    Open,
    Needs(Permission),
}

/// The methods of `charmline.v1` that start no operation. Names are unique across its services.
#[rustfmt::skip]
const METHODS: &[(Role, Effect, &[&str])] = &[
    (Viewer, Reads, &[
        "ListActions", "GetApplicationLeader", "ListApplicationMetrics", "GetArtifact",
        "GetCloud", "ListClouds", "GetCluster", "ListClusters", "CheckCluster",
        "ListClusterServices", "GetInstanceStatus", "ListInstances", "ListRevisions",
        "ListInstanceServices", "GetController", "ListControllers", "CheckController",
        "ListMachines", "ListModels", "CheckModels", "GetModelStatus", "WatchModelStatus",
        "GetOperation", "ListOperations", "WatchOperation", "Check", "ListRelations", "ListOffers",
        "GetRepository", "ListRepositories", "ListSecrets", "GetTopology", "ListTopologies",
        "QueryTopology", "ListStatusHistory", "ListResources", "GetApplicationConstraints",
        "GetModelConstraints", "ListSshKeys", "ListStorage", "ListSpaces", "ListSubnets",
        "GetServerInfo", "WatchFeed", "ListReleases",
    ]),
    // A viewer cancels only its own waits.
    (Viewer, Changes, &["CancelOperation"]),
    // These show config values or what charms print, or use a repository's credentials.
    (Operator, Reads, &[
        "GetApplicationConfig", "GetModelConfig", "ListActionHistory", "StreamModelLog", "Inspect",
        "ValidateTopology", "TranslateTopology", "GetUnit", "ListStoragePools", "GetRevision",
    ]),
    (Operator, Discloses, &["RevealSecret", "DownloadFile"]),
    (Operator, Changes, &["UploadArtifact", "UploadFile"]),
    (Admin, Reads, &["GetCredential"]),
];

/// `path` is that of the HTTP request: `/PACKAGE.SERVICE/METHOD`.
pub fn rule_for(path: &str) -> Option<Rule> {
    let (service, method) = path.strip_prefix('/')?.split_once('/')?;
    match service.rsplit_once('.')?.0 {
        "charmline.v1" => find(method).map(Rule::Needs),
        "grpc.health.v1" => Some(Rule::Open),
        "grpc.reflection.v1" | "grpc.reflection.v1alpha" => {
            Some(Rule::Needs(Permission { role: Viewer, effect: Reads }))
        }
        _ => None,
    }
}

/// An operation's kind is the name of the RPC that starts it.
fn find(method: &str) -> Option<Permission> {
    let row = METHODS.iter().find(|(.., methods)| methods.contains(&method));
    row.map(|&(role, effect, _)| Permission { role, effect })
        .or_else(|| Some(OPERATIONS.iter().find(|kind| kind.name == method)?.permission))
}

#[cfg(test)]
mod tests {
    use prost_reflect::DescriptorPool;

    use super::*;

    #[test]
    fn each_rpc_has_one_role_and_a_name_of_its_own() {
        let mut served = Vec::new();
        for service in DescriptorPool::decode(crate::proto::DESCRIPTORS).unwrap().services() {
            served.extend(service.methods().map(|method| method.name().to_owned()));
        }
        let mut listed: Vec<&str> = METHODS.iter().flat_map(|row| row.2).copied().collect();
        listed.extend(OPERATIONS.iter().map(|kind| kind.name));
        served.sort();
        listed.sort_unstable();
        assert_eq!(served, listed);
        assert!(listed.is_sorted_by(|a, b| a < b), "two services have a method of one name");
    }

    #[test]
    fn the_manual_has_the_roles() {
        let mut table = "| Service | Viewer | Operator | Admin |\n|---|---|---|---|\n".to_owned();
        for service in DescriptorPool::decode(crate::proto::DESCRIPTORS).unwrap().services() {
            let cells = [Viewer, Operator, Admin].map(|role| {
                let own = service.methods().filter(|it| find(it.name()).unwrap().role == role);
                Vec::from_iter(own.map(|method| format!("`{}`", method.name()))).join(", ")
            });
            table += &format!("| {} | {} |\n", service.name(), cells.join(" | "));
        }
        testing::manual::assert_generated("docs/running/access.md", "roles", &table);
    }

    #[test]
    fn what_is_not_listed_has_no_rule() {
        for path in ["/charmline.v1.ModelService/Next", "/other.Service/Install", "/Install", ""] {
            assert_eq!(rule_for(path), None, "{path}");
        }
    }
}
