//! What an API server's errors mean to a caller.

use http::StatusCode;
use kubernetes::Error;

use crate::failure::{Failure, Reason};

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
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
