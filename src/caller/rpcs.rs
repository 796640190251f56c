//! The role that each RPC needs. One that is not here is refused to everybody.

use self::Effect::{Changes, Reads};
use super::Role::{self, Admin, Operator, Viewer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Reads,
    /// Each such call gets an audit line.
    Changes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// It needs no credentials.
    Open,
    Needs(Role, Effect),
}

/// The methods of `charmline.v1`, whose names are unique across its services.
#[rustfmt::skip]
const METHODS: &[(Role, Effect, &[&str])] = &[
    (Viewer, Reads, &[
        "ListActions", "GetApplicationLeader", "ListApplicationMetrics", "GetArtifact", "GetCloud",
        "ListClouds", "GetCluster", "ListClusters", "CheckCluster", "ListClusterServices",
        "GetInstanceStatus", "ListInstances", "ListRevisions", "ListInstanceServices",
        "GetController", "ListControllers", "CheckController", "ListMachines", "ListModels",
        "CheckModels", "GetModelStatus", "WatchModelStatus", "GetOperation", "ListOperations",
        "WatchOperation", "Check", "Wait", "WaitForCluster", "ListRelations", "ListOffers",
        "GetRepository", "ListRepositories", "ListSecrets", "GetTopology", "ListTopologies",
        "QueryTopology",
    ]),
    // A viewer cancels only its own waits.
    (Viewer, Changes, &[
        "CancelOperation",
    ]),
    // These show config values or what charms print, or use a repository's credentials.
    (Operator, Reads, &[
        "GetApplicationConfig", "GetModelConfig", "ListActionHistory", "StreamModelLog", "Inspect",
        "SyncRepositories", "ValidateTopology", "TranslateTopology",
    ]),
    (Operator, Changes, &[
        "Install", "Upgrade", "Rollback", "Adopt", "Uninstall", "UploadArtifact", "RunAction",
        "DeployApplication", "RefreshApplication", "SetApplicationConfig", "ScaleApplication",
        "AddUnits", "RemoveUnits", "ExposeApplication", "UnexposeApplication", "ResolveUnits",
        "DestroyApplication", "CreateModel", "SetModelConfig", "DestroyModel", "CreateMachine",
        "RemoveMachines", "AddRelation", "RemoveRelation", "CreateOffer", "RemoveOffer",
        "ConsumeOffer", "StopConsuming", "CreateSecret", "UpdateSecret", "GrantSecret",
        "RemoveSecret", "DeployTopology", "UpdateTopology", "UndeployTopology",
    ]),
    (Admin, Reads, &[
        "GetCredential",
    ]),
    (Admin, Changes, &[
        "RegisterController", "RemoveController", "BootstrapController", "DestroyController",
        "AddCluster", "RemoveCluster", "AddCloud", "RemoveCloud", "AddCredential",
        "RemoveCredential", "AddRepository", "RemoveRepository", "EnrolMachine",
    ]),
];

/// `path` is that of the HTTP request: `/PACKAGE.SERVICE/METHOD`.
pub fn rule_for(path: &str) -> Option<Rule> {
    let (service, method) = path.strip_prefix('/')?.split_once('/')?;
    match service.rsplit_once('.')?.0 {
        "charmline.v1" => find(method).map(|(role, effect)| Rule::Needs(role, effect)),
        "grpc.health.v1" => Some(Rule::Open),
        "grpc.reflection.v1" | "grpc.reflection.v1alpha" => Some(Rule::Needs(Viewer, Reads)),
        _ => None,
    }
}

/// An operation's kind is the name of the RPC that starts it.
pub(super) fn role_to_start(kind: &str) -> Option<Role> {
    find(kind).map(|(role, _)| role)
}

fn find(method: &str) -> Option<(Role, Effect)> {
    let row = METHODS.iter().find(|(.., methods)| methods.contains(&method));
    row.map(|&(role, effect, _)| (role, effect))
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
        served.sort();
        listed.sort_unstable();
        assert_eq!(served, listed);
        assert!(listed.is_sorted_by(|a, b| a < b), "two services have a method of one name");
    }

    #[test]
    fn what_is_not_listed_has_no_rule() {
        for path in ["/charmline.v1.ModelService/Next", "/other.Service/Install", "/Install", ""] {
            assert_eq!(rule_for(path), None, "{path}");
        }
    }
}
