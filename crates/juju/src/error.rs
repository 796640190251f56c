//! Why a call to a controller gave no result.

use super::Refusal;
use super::connection::MAX_REPLY_BYTES;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Nothing was sent, so any call is safe to retry.
    #[error("cannot reach the controller: {0}")]
    Unreachable(String),
    /// The controller may have acted. Look at the model before repeating a change.
    #[error("{method} got no answer: {cause}")]
    NoAnswer { method: &'static str, cause: String },
    /// The controller may have acted, and a retry would get the same answer.
    #[error("the answer to {method} cannot be understood: {cause}")]
    Malformed { method: &'static str, cause: String },
    /// The controller may have acted, and a retry would get the same answer.
    #[error("the answer to {method} is larger than the limit of {} MiB", MAX_REPLY_BYTES >> 20)]
    TooLarge { method: &'static str },
    #[error("the controller refused {method}: {refusal}")]
    Refused { method: &'static str, refusal: Refusal },
    /// The controller had an internal fault, which may be transient. It may have acted.
    #[error("the controller could not carry out {method}: {refusal}")]
    TransientFault { method: &'static str, refusal: Refusal },
    /// The controller has not downloaded the charm, so it knows neither the charm's actions nor its
    /// later revisions.
    #[error("the controller has yet to download the charm of {application}")]
    Downloading { application: String },
    #[error("the controller refused the login of {user}: {cause}")]
    Login { user: String, cause: String },
    #[error("Juju {server_version} has no {feature}")]
    Unsupported { feature: &'static str, server_version: String },
    /// The request does not fit the charm's metadata. The message quotes no value.
    #[error("{0}")]
    Misfit(String),
    #[error("the model does not exist")]
    ModelGone,
    /// The controller that the model redirects to refused the login.
    #[error("the model has moved to the controller at {endpoints}, and {cause}")]
    MovedOutOfReach { endpoints: String, cause: Box<Error> },
    /// A redirect and its details. The client follows it automatically during a login.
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
    /// Whether a retry of the same call may succeed without anyone's intervention.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable(_)
            | Self::NoAnswer { .. }
            | Self::TransientFault { .. }
            | Self::Downloading { .. } => true,
            Self::Refused { refusal, .. } => refusal.is_transient(),
            _ => false,
        }
    }

    /// A label for metrics and traces, which must not quote the controller.
    pub(super) fn word(&self) -> &'static str {
        match self {
            Self::Unreachable(_) => "unreachable",
            Self::NoAnswer { .. } => "no_answer",
            Self::Malformed { .. } | Self::TooLarge { .. } => "malformed",
            Self::Moved(_) => "moved",
            _ => "refused",
        }
    }

    /// Whether the call may have taken effect despite the error.
    pub fn may_have_acted(&self) -> bool {
        matches!(
            self,
            Self::NoAnswer { .. }
                | Self::Malformed { .. }
                | Self::TooLarge { .. }
                | Self::TransientFault { .. }
        )
    }

    /// Whether the controller refused the call in a way that `kind` recognises.
    pub fn is(&self, kind: impl FnOnce(&Refusal) -> bool) -> bool {
        matches!(self, Self::Refused { refusal, .. } if kind(refusal))
    }

    /// The controller's own words, which may quote values that were sent.
    pub fn message_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Refused { refusal, .. } | Self::TransientFault { refusal, .. } => {
                Some(&mut refusal.message)
            }
            _ => None,
        }
    }
}
