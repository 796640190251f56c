//! What a controller's errors mean to a caller.

use juju::Error;

use crate::failure::{Failure, Reason};

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match &error {
            Error::Faltered { .. } | Error::Downloading { .. } => {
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
