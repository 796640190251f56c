//! Who is calling, and what they may do.
//!
//! A role decides which RPCs a caller may use. Limits decide on what: the code that turns a name
//! into a controller or a cluster passes it to [`authorise`], which refuses one outside the limits.

mod context;

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::context::{
    CallContext, as_server, authorise, current, may_use, note_dry_run, note_operation, note_target,
    scopes,
};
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

#[derive(Clone, Debug)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    /// The controllers that the caller may use. `None` allows all of them.
    pub controllers: Option<BTreeSet<String>>,
    pub clusters: Option<BTreeSet<String>>,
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
}

/// Whether an operation with these stored scopes works on the controller.
pub fn has_controller(scopes: &str, controller: &str) -> bool {
    let scopes: Vec<Scope> = serde_json::from_str(scopes).unwrap_or_default();
    scopes.iter().any(|scope| {
        matches!(scope, Scope::Controller(name) | Scope::WholeController(name) if name == controller)
    })
}

impl Caller {
    pub fn unlimited(name: impl Into<String>) -> Self {
        Self { name: name.into(), role: Role::Admin, controllers: None, clusters: None }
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

    /// Whether all of an operation's stored scopes are within this caller's limits.
    pub fn may_use_all(&self, scopes: &str) -> bool {
        // If the scopes cannot be read, only a caller with no limits may see the operation.
        let scopes: Vec<Scope> =
            serde_json::from_str(scopes).unwrap_or_else(|_| vec![Scope::Server]);
        scopes.iter().all(|scope| self.may_use(scope))
    }

    fn may_use(&self, scope: &Scope) -> bool {
        let Self { controllers, clusters, .. } = self;
        let allows = |list: &Option<BTreeSet<String>>, name: &str| {
            list.as_ref().is_none_or(|list| list.contains(name))
        };
        match scope {
            Scope::Controller(name) => allows(controllers, name),
            Scope::Cluster(name) => allows(clusters, name),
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
        assert!(Caller::local().may_use_all(""));
        assert!(
            admin(Some("a"), None).may_use_all("[]") && !admin(Some("a"), None).may_use_all("")
        );
    }
}
