//! Why a call to a controller gave no result.

use serde::Deserialize;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Nothing was sent, so any call may be tried again.
    #[error("cannot reach the controller: {0}")]
    Unreachable(String),
    /// The controller may have acted. Look at the model before repeating a change.
    #[error("{method} got no answer: {cause}")]
    NoAnswer { method: &'static str, cause: String },
    /// The controller may have acted, and trying again would give the same answer.
    #[error("the answer to {method} cannot be understood: {cause}")]
    Malformed { method: &'static str, cause: String },
    #[error("the controller refused {method}: {refusal}")]
    Refused { method: &'static str, refusal: Refusal },
    #[error("the controller refused the login of {user}: {cause}")]
    Login { user: String, cause: String },
    #[error("Juju {server_version} has no {feature}")]
    Unsupported { feature: &'static str, server_version: String },
    /// The request does not fit what the controller says of the charm. Names no value.
    #[error("{0}")]
    Misfit(String),
    #[error("the model does not exist")]
    ModelGone,
    /// A login follows this by itself, with these details.
    #[error("the model has moved to another controller")]
    Moved(Box<serde_json::Value>),
    #[error(
        "Juju {server_version} offers the {facade} facade in versions {theirs:?}, \
         and this service needs one of {ours:?}"
    )]
    NoCommonVersion {
        facade: &'static str,
        server_version: String,
        ours: &'static [u32],
        theirs: Vec<u32>,
    },
}

impl Error {
    /// Whether the same call may succeed later, with nobody's help.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable(_) | Self::NoAnswer { .. } => true,
            Self::Refused { refusal, .. } => refusal.is_transient(),
            _ => false,
        }
    }

    /// The sort of failure, for metrics and traces, which may not quote the controller.
    pub(super) fn word(&self) -> &'static str {
        match self {
            Self::Unreachable(_) => "unreachable",
            Self::NoAnswer { .. } => "no_answer",
            Self::Malformed { .. } => "malformed",
            Self::Moved(_) => "moved",
            _ => "refused",
        }
    }

    /// Whether the call may have had its effect all the same.
    pub fn may_have_acted(&self) -> bool {
        matches!(self, Self::NoAnswer { .. } | Self::Malformed { .. })
    }

    /// Whether the controller refused the call in a way that `kind` recognises.
    pub fn is(&self, kind: fn(&Refusal) -> bool) -> bool {
        matches!(self, Self::Refused { refusal, .. } if kind(refusal))
    }
}

/// An error from the controller. Its message may quote values that were sent.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, thiserror::Error)]
#[error("{message}")]
#[serde(default)]
pub struct Refusal {
    pub message: String,
    /// Often empty.
    pub code: String,
}

impl Refusal {
    /// The set of such codes grows: `not found`, `model not found`, `user not found`.
    pub fn is_not_found(&self) -> bool {
        self.code.ends_with("not found")
    }

    pub fn is_already_exists(&self) -> bool {
        self.code == "already exists"
    }

    pub fn is_unauthorized(&self) -> bool {
        self.code == "unauthorized access"
    }

    pub fn is_about_storage(&self) -> bool {
        self.code.ends_with("has persistent storage")
    }

    /// Juju gives no code when an action's parameters fail its schema, so the message must tell.
    pub fn is_invalid_input(&self) -> bool {
        matches!(&*self.code, "not valid" | "bad request" | "incompatible base")
            || self.code.is_empty() && self.message.contains("validation failed")
    }

    pub(super) fn is_model_gone(&self) -> bool {
        self.code == "model not found"
    }

    pub(super) fn is_transient(&self) -> bool {
        matches!(
            &*self.code,
            "try again"
                | "excessive contention"
                | "upgrade in progress"
                | "model migration in progress"
                | "not yet available; try again later"
        ) || self.message.contains("maintenance in progress")
    }

    pub(super) fn of(self, method: &'static str) -> Error {
        Error::Refused { method, refusal: self }
    }
}
