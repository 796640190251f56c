//! The commands that are one RPC each. Their flags and help come from the proto.

pub struct Call {
    /// The words after `charmline`.
    pub command: &'static str,
    pub rpc: &'static str,
    /// The request's fields that are given by position. `?` marks one that may be left out.
    pub positional: &'static str,
    /// The fields to show of each item of a list. With none, the whole reply is shown.
    pub columns: &'static str,
}

/// The commands that only hold others, with their other spellings.
pub const GROUPS: &[(&str, &str, &str)] = &[
    ("actions", "action", "List an application's actions, and those that have run"),
    ("applications", "application", "Read and change more of an application"),
    ("clouds", "cloud", "Add, list and remove a controller's clouds"),
    ("credentials", "credential", "Add, show and remove credentials for clouds"),
    ("offers", "offer", "Offer applications to other models, and consume their offers"),
    ("pools", "pool", "List, create and remove storage pools"),
    ("spaces", "space", "List and change network spaces"),
    ("ssh-keys", "ssh-key", "List, add and remove the keys that may log in to a model's machines"),
    ("storage", "storages", "List, add, attach, detach and remove storage"),
    ("units", "unit", "Show, add and remove units"),
];

const fn call(command: &'static str, rpc: &'static str, positional: &'static str) -> Call {
    list(command, rpc, positional, "")
}

const fn list(
    command: &'static str,
    rpc: &'static str,
    positional: &'static str,
    columns: &'static str,
) -> Call {
    Call { command, rpc, positional, columns }
}

#[rustfmt::skip]
pub const CALLS: &[Call] = &[
    call("resolve", "ResolveUnits", "model units"),
    call("expose", "ExposeApplication", "model application"),
    call("unexpose", "UnexposeApplication", "model application"),
    call("remove-application", "DestroyApplication", "model application"),
    call("label", "SetInstanceLabels", "name labels?"),
    call("server-info", "GetServerInfo", ""),
    list("releases", "ListReleases", "cluster?", "namespace name revision status instance"),
    list("relations", "ListRelations", "model application?", "id endpoints interface raw_state"),

    list("actions list", "ListActions", "model application", "name description"),
    list("actions history", "ListActionHistory", "model application?", "id unit action raw_state end_time"),

    call("applications leader", "GetApplicationLeader", "model application"),
    list("applications metrics", "ListApplicationMetrics", "model application", "unit key value time"),
    list("applications resources", "ListResources", "model application", "name kind revision size"),
    call("applications bind", "BindEndpoints", "model application bindings"),
    call("applications constraints", "GetApplicationConstraints", "model application"),
    call("applications set-constraints", "SetApplicationConstraints", "model application constraints"),

    call("units show", "GetUnit", "model unit"),
    list("units history", "ListStatusHistory", "model unit", "time raw_state message"),
    call("units add", "AddUnits", "model application"),
    call("units remove", "RemoveUnits", "model units"),

    list("secrets list", "ListSecrets", "model", "uri name owner revision applications"),
    call("secrets create", "CreateSecret", "model name content.text?"),
    call("secrets update", "UpdateSecret", "model secret content.text?"),
    call("secrets grant", "GrantSecret", "model secret applications"),
    call("secrets revoke", "RevokeSecret", "model secret applications"),
    call("secrets remove", "RemoveSecret", "model secret"),
    call("secrets remove-revision", "RemoveSecretRevision", "model secret revision"),

    list("storage list", "ListStorage", "model", "id unit kind pool size_mib raw_state location"),
    call("storage add", "AddStorage", "model unit store"),
    call("storage attach", "AttachStorage", "model unit storage"),
    call("storage detach", "DetachStorage", "model storage"),
    call("storage remove", "RemoveStorage", "model storage"),
    list("pools list", "ListStoragePools", "model", "name provider attributes"),
    call("pools create", "CreateStoragePool", "model name provider attributes?"),
    call("pools remove", "RemoveStoragePool", "model name"),

    list("spaces list", "ListSpaces", "model", "name subnets"),
    list("spaces subnets", "ListSubnets", "model", "cidr space zones"),
    call("spaces create", "CreateSpace", "model name subnets?"),
    call("spaces move", "MoveSubnets", "model space subnets"),
    call("spaces remove", "RemoveSpace", "model name"),

    list("ssh-keys list", "ListSshKeys", "model", "fingerprint comment"),
    call("ssh-keys add", "AddSshKeys", "model keys"),
    call("ssh-keys remove", "RemoveSshKeys", "model keys"),

    list("offers list", "ListOffers", "model", "name application url"),
    call("offers create", "CreateOffer", "model application endpoints"),
    call("offers remove", "RemoveOffer", "model name"),
    call("offers consume", "ConsumeOffer", "model url application?"),
    call("offers stop-consuming", "StopConsuming", "model application"),

    list("clouds list", "ListClouds", "", "name definition.type definition.endpoint"),
    call("clouds show", "GetCloud", "name"),
    call("clouds add", "AddCloud", "name definition.type"),
    call("clouds remove", "RemoveCloud", "name"),
    call("credentials show", "GetCredential", "cloud name"),
    call("credentials add", "AddCredential", "cloud name auth_type attributes?"),
    call("credentials remove", "RemoveCredential", "cloud name"),

    call("models check", "CheckModels", "models"),
    call("models constraints", "GetModelConstraints", "model"),
    call("models set-constraints", "SetModelConstraints", "model constraints"),
    call("cluster services", "ListClusterServices", "namespace"),
    call("cluster wait", "WaitForCluster", "name cloud"),
    call("repository get", "GetRepository", "name"),
];
