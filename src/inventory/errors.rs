//! What the errors of controllers and API servers mean to a caller, and to a retry.

use http::StatusCode;
use juju::{Error, Refusal};

use crate::engine::CallError;
use crate::failure::{Failure, Reason};

/// The subject of the progress that reports a controller's outage.
pub const CONTROLLER: &str = "controller";

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match &error {
            Error::TransientFault { .. } | Error::Downloading { .. } => {
                Reason::ControllerUnreachable.because(error).noting("Try again")
            }
            _ if error.is_transient() => Reason::ControllerUnreachable
                .because(error)
                .noting("Check that it is running and reachable from the server, then try again"),
            Error::Login { .. } | Error::MovedOutOfReach { .. } => Reason::ControllerLoginFailed
                .because(error)
                .noting("Check the user, the password and the user's access to the model"),
            Error::Misfit(_) => Reason::InvalidField.because(error),
            Error::ModelGone => Reason::ModelNotFound.because(error),
            Error::Refused { refusal, .. } => {
                Reason::ControllerRefused.because(&error).with("juju_code", &refusal.code)
            }
            _ => Reason::ControllerUnsupported.because(error),
        }
    }
}

impl From<kubernetes::Error> for Failure {
    fn from(error: kubernetes::Error) -> Self {
        if error.is_transient() {
            Reason::ClusterUnreachable
                .because(error)
                .noting("Check that it is running and reachable from the server, then try again")
        } else if error.is(StatusCode::UNAUTHORIZED) {
            Reason::ClusterLoginFailed.because(error).noting("Check the cluster's credentials")
        } else if error.is(StatusCode::FORBIDDEN) {
            Reason::ClusterForbidden
                .because(error)
                .noting("Give the cluster's account that permission")
        } else {
            Reason::ClusterRefused.because(error)
        }
    }
}

impl CallError for Error {
    const SUBJECT: &'static str = CONTROLLER;

    fn is_transient(&self) -> bool {
        self.is_transient()
    }

    fn may_have_acted(&self) -> bool {
        self.may_have_acted()
    }

    fn is_already_exists(&self) -> bool {
        self.is(Refusal::is_already_exists)
    }
}

impl CallError for kubernetes::Error {
    const SUBJECT: &'static str = "cluster";

    fn is_transient(&self) -> bool {
        self.is_transient()
    }

    fn may_have_acted(&self) -> bool {
        self.is_transient()
    }

    fn is_already_exists(&self) -> bool {
        self.is(StatusCode::CONFLICT)
    }
}
