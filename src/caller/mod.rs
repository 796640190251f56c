//! Who is calling, and what they may do.
//!
//! A role decides which RPCs a caller may use. Limits decide on what: the code that turns a name
//! into a controller, a model or the like passes it to [`authorise`], which refuses one outside the limits.

mod context;
mod patterns;

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::context::{
    CallContext, as_server, authorise, current, may_use, note_dry_run, note_operation, note_target,
    scopes,
};
pub use self::patterns::Patterns;
use crate::failure::{Failure, Reason};

/// Each role may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Viewer,
    Operator,
    Admin,
}

/// What an RPC asks of its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Permission {
    pub role: Role,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Reads,
    /// A read that gives out a secret or a file, and so gets an audit line.
    Discloses,
    /// Each such call gets an audit line.
    Changes,
    /// A change that frees something, so that a server at its limit still admits a few.
    Removes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    /// The controllers that the caller may use. `None` allows all of them.
    pub controllers: Option<BTreeSet<String>>,
    pub clusters: Option<BTreeSet<String>>,
    pub models: Option<Patterns>,
    pub namespaces: Option<Patterns>,
}

/// Something that a request works on. An operation is stored with these as JSON.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Controller(String),
    Cluster(String),
    /// A change to a controller's registration, which bears on every cluster that it has.
    WholeController(String),
    /// A change to a cluster's registration.
    WholeCluster(String),
    /// A change to what all callers share, or a use of the server's own credentials.
    Server,
    /// A model's name, without its owner.
    Model(String),
    /// A model whose offer is consumed.
    Offering(String),
    Instance(String),
    Namespace(String),
    /// What is in no namespace, or may be in any.
    AnyNamespace,
    Topology(String),
    /// The name of a chart's instance.
    Chart(String),
}

impl Scope {
    /// Reads stored scopes. If it cannot, only a caller with no limits may see their operation.
    pub fn parse_all(scopes: &str) -> Vec<Self> {
        serde_json::from_str(scopes).unwrap_or_else(|_| vec![Self::Server])
    }

    pub fn controller(&self) -> Option<&str> {
        match self {
            Self::Controller(name) | Self::WholeController(name) => Some(name),
            _ => None,
        }
    }

    pub fn instance(&self) -> Option<&str> {
        if let Self::Instance(name) | Self::Chart(name) = self { Some(name) } else { None }
    }

    pub fn model(&self) -> Option<&str> {
        if let Self::Model(name) = self { Some(name) } else { None }
    }

    fn is_a_tenants(&self) -> bool {
        matches!(
            self,
            Self::Model(_)
                | Self::Instance(_)
                | Self::Namespace(_)
                | Self::Topology(_)
                | Self::Chart(_)
        )
    }
}

/// Whether an operation with these stored scopes works on the controller.
pub fn has_controller(scopes: &str, controller: &str) -> bool {
    Scope::parse_all(scopes).iter().any(|scope| scope.controller() == Some(controller))
}

impl Caller {
    pub fn unlimited(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            role: Role::Admin,
            controllers: None,
            clusters: None,
            models: None,
            namespaces: None,
        }
    }

    /// The caller of every request on a server that has no authentication.
    pub fn local() -> Self {
        Self::unlimited("local")
    }

    pub fn require(&self, role: Role, doing: &str) -> Result<(), Failure> {
        if self.role >= role {
            return Ok(());
        }
        let Self { name, role: held, .. } = self;
        let message = format!("{doing} needs the role {role}, and caller {name} has {held}");
        Err(Reason::RoleTooLow.because(message).with("role", role))
    }

    /// Whether it is limited to some models or namespaces.
    pub fn is_tenant(&self) -> bool {
        self.models.is_some() || self.namespaces.is_some()
    }

    /// Whether what `owner` did within these scopes is within this caller's limits. Work that
    /// names nothing of a tenant's, as an earlier release stored it, may have been anybody's.
    pub fn may_see(&self, owner: &str, scopes: &[Scope]) -> bool {
        let is_placed = || owner == self.name || scopes.iter().any(Scope::is_a_tenants);
        scopes.iter().all(|scope| self.may_use(scope)) && (!self.is_tenant() || is_placed())
    }

    fn may_use(&self, scope: &Scope) -> bool {
        let Self { controllers, clusters, models, namespaces, .. } = self;
        let fits = |patterns: &Option<Patterns>, name: &str| {
            patterns.as_ref().is_none_or(|patterns| patterns.matches(name))
        };
        let allows = |list: &Option<BTreeSet<String>>, name: &str| {
            list.as_ref().is_none_or(|list| list.contains(name))
        };
        match scope {
            Scope::Controller(name) => allows(controllers, name),
            Scope::Cluster(name) => allows(clusters, name),
            Scope::Model(name) | Scope::Offering(name) | Scope::Instance(name) => {
                fits(models, name)
            }
            Scope::Namespace(name) => fits(namespaces, name),
            Scope::AnyNamespace => namespaces.is_none(),
            Scope::Topology(name) | Scope::Chart(name) => {
                fits(namespaces, name) || models.is_some() && fits(models, name)
            }
            _ if self.is_tenant() => false,
            Scope::WholeController(name) => allows(controllers, name) && clusters.is_none(),
            Scope::WholeCluster(name) if clusters.is_some() => allows(clusters, name),
            Scope::WholeCluster(_) | Scope::Server => controllers.is_none() && clusters.is_none(),
        }
    }

    fn refusal(&self, scope: &Scope) -> Failure {
        let (deed, remedy) = match scope {
            Scope::Controller(name) => {
                (format!("use controller {name:?}"), "name one of the caller's `controllers`")
            }
            Scope::Cluster(name) => {
                (format!("use cluster {name:?}"), "name one of the caller's `clusters`")
            }
            Scope::Model(name) | Scope::Offering(name) => {
                (format!("use model {name:?}"), "its name must match the caller's `models`")
            }
            Scope::Instance(name) => {
                (format!("use instance {name:?}"), "its name must match the caller's `models`")
            }
            Scope::Namespace(name) => (
                format!("use namespace {name:?}"),
                "name one that matches the caller's `namespaces`",
            ),
            Scope::AnyNamespace => {
                ("use what is in no namespace".to_owned(), "that needs no limit on `namespaces`")
            }
            Scope::Chart(name) => (
                format!("use instance {name:?}"),
                "its name must match the caller's `namespaces` or `models`",
            ),
            Scope::Topology(name) => (
                format!("use topology {name:?}"),
                "its name must match the caller's `namespaces` or `models`",
            ),
            Scope::WholeController(name) => (
                format!("change controller {name:?}"),
                "that needs it among the caller's `controllers`, and no limit on clusters",
            ),
            Scope::WholeCluster(name) => (
                format!("change cluster {name:?}"),
                "that needs it among the caller's `clusters`, or no limits",
            ),
            Scope::Server => (
                "change what all callers share, or use the server's own credentials".to_owned(),
                "that needs an admin with no limits",
            ),
        };
        Reason::OutsideLimits.because(format!("caller {} may not {deed}; {remedy}", self.name))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Viewer => "viewer",
            Self::Operator => "operator",
            Self::Admin => "admin",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admin(controller: Option<&str>, cluster: Option<&str>) -> Caller {
        let list = |name: &str| BTreeSet::from([name.to_owned()]);
        let (controllers, clusters) = (controller.map(list), cluster.map(list));
        Caller { controllers, clusters, ..Caller::local() }
    }

    #[test]
    fn a_limited_admin_changes_only_what_is_named() {
        let changes =
            [Scope::WholeController("a".into()), Scope::WholeCluster("x".into()), Scope::Server];
        for (caller, allowed) in [
            (admin(None, None), [true, true, true]),
            (admin(Some("a"), None), [true, false, false]),
            (admin(None, Some("x")), [false, true, false]),
            (admin(Some("a"), Some("x")), [false, true, false]),
            (admin(Some("b"), Some("y")), [false, false, false]),
        ] {
            assert_eq!(
                changes.each_ref().map(|scope| caller.may_use(scope)),
                allowed,
                "{caller:?}"
            );
        }
    }

    #[test]
    fn scopes_that_cannot_be_read_are_for_unlimited_callers() {
        let sees = |caller: &Caller, scopes| caller.may_see("other", &Scope::parse_all(scopes));
        assert!(sees(&Caller::local(), ""));
        assert!(sees(&admin(Some("a"), None), "[]") && !sees(&admin(Some("a"), None), ""));
    }

    #[test]
    fn a_tenant_sees_work_that_names_no_model_only_if_it_is_its_own() {
        let tenant = Caller { models: Some(Patterns::default()), ..Caller::unlimited("a") };
        let released = [Scope::Controller("lab".into())];
        assert!(tenant.may_see("a", &released) && !tenant.may_see("b", &released));
    }
}
