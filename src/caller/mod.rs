//! Who is calling, and what they may do.
//!
//! A role decides which RPCs a caller may use. Limits decide on what: the code that turns a name
//! into a controller or a cluster reports it with [`touch`], which refuses one outside the limits.

mod rpcs;
mod visit;

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::rpcs::{Effect, Rule, rule_for};
pub use self::visit::{Visit, current, may_touch, note_target, scope, touch};
use crate::failure::{Failure, Reason};

/// Each role may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Viewer,
    Operator,
    Admin,
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    /// Without a list, all of them.
    pub controllers: Option<BTreeSet<String>>,
    pub clusters: Option<BTreeSet<String>>,
}

/// Something that a request works on. An operation is stored with these as JSON: its scope.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Touch {
    Controller(String),
    Cluster(String),
    /// A change to a controller's registration, which bears on every cluster that it has.
    WholeController(String),
    /// A change to a cluster's registration.
    WholeCluster(String),
    /// A change to what all callers share, or a use of the server's own credentials.
    Server,
}

/// Whether an operation of this scope works on the controller.
pub fn has_controller(scope: &str, controller: &str) -> bool {
    let scope: Vec<Touch> = serde_json::from_str(scope).unwrap_or_default();
    scope.iter().any(|touch| {
        matches!(touch, Touch::Controller(name) | Touch::WholeController(name) if name == controller)
    })
}

impl Caller {
    pub fn unlimited(name: impl Into<String>) -> Self {
        Self { name: name.into(), role: Role::Admin, controllers: None, clusters: None }
    }

    /// Everybody, on a server that has no authentication.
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

    /// Whether this caller could have started an operation of this kind and scope.
    pub fn may_see(&self, kind: &str, scope: &str) -> bool {
        // What cannot be read is kept for those who may see everything.
        let role = rpcs::role_to_start(kind).unwrap_or(Role::Admin);
        let scope: Vec<Touch> = serde_json::from_str(scope).unwrap_or_else(|_| vec![Touch::Server]);
        self.role >= role && scope.iter().all(|touch| self.may_touch(touch))
    }

    fn may_touch(&self, touch: &Touch) -> bool {
        let Self { controllers, clusters, .. } = self;
        let allows = |list: &Option<BTreeSet<String>>, name: &str| {
            list.as_ref().is_none_or(|list| list.contains(name))
        };
        match touch {
            Touch::Controller(name) => allows(controllers, name),
            Touch::Cluster(name) => allows(clusters, name),
            Touch::WholeController(name) => allows(controllers, name) && clusters.is_none(),
            Touch::WholeCluster(name) if clusters.is_some() => allows(clusters, name),
            Touch::WholeCluster(_) | Touch::Server => controllers.is_none() && clusters.is_none(),
        }
    }

    fn refusal(&self, touch: &Touch) -> Failure {
        let (deed, remedy) = match touch {
            Touch::Controller(name) => {
                (format!("use controller {name:?}"), "name one of the caller's `controllers`")
            }
            Touch::Cluster(name) => {
                (format!("use cluster {name:?}"), "name one of the caller's `clusters`")
            }
            Touch::WholeController(name) => (
                format!("change controller {name:?}"),
                "that needs it among the caller's `controllers`, and no limit on clusters",
            ),
            Touch::WholeCluster(name) => (
                format!("change cluster {name:?}"),
                "that needs it among the caller's `clusters`, or no limits",
            ),
            Touch::Server => (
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
            [Touch::WholeController("a".into()), Touch::WholeCluster("x".into()), Touch::Server];
        for (caller, allowed) in [
            (admin(None, None), [true, true, true]),
            (admin(Some("a"), None), [true, false, false]),
            (admin(None, Some("x")), [false, true, false]),
            (admin(Some("a"), Some("x")), [false, true, false]),
            (admin(Some("b"), Some("y")), [false, false, false]),
        ] {
            assert_eq!(changes.each_ref().map(|it| caller.may_touch(it)), allowed, "{caller:?}");
        }
    }

    #[test]
    fn an_operation_that_cannot_be_judged_is_for_unlimited_admins() {
        let operator = Caller { role: Role::Operator, ..Caller::local() };
        assert!(operator.may_see("Install", "[]") && !operator.may_see("FromTheFuture", "[]"));
        assert!(Caller::local().may_see("FromTheFuture", ""));
        assert!(!admin(Some("a"), None).may_see("Install", ""));
    }
}
