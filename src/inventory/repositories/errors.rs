//! What the HTTP client's faults mean to a caller.

use formats::location::Location;
use http::StatusCode;
use tools::http::{Error, Fault};

use crate::failure::{Failure, Reason};

pub fn of_download(asked: &Location, Error { at, fault }: Error) -> Failure {
    let detour = if *at == *asked { String::new() } else { format!(", which redirects to {at}") };
    explain(&at, fault).within(&format!("cannot download {asked}{detour}: "))
}

pub fn explain(at: &Location, fault: Fault) -> Failure {
    let (reason, remedy) = match &fault {
        Fault::NotAllowed => return repository_required(at),
        Fault::Untrusted(_) => {
            (Reason::RepositoryLoginFailed, "add the repository with the CA that signed it")
        }
        Fault::Status(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            (Reason::RepositoryLoginFailed, "add the repository with credentials that it accepts")
        }
        Fault::Status(StatusCode::NOT_FOUND | StatusCode::GONE) => {
            (Reason::FileNotFound, "check the path")
        }
        Fault::Status(status) if is_passing(*status) => {
            (Reason::RepositoryUnreachable, "try again later")
        }
        Fault::Unreachable(_) | Fault::Silent(_) | Fault::TooSlow(_) => {
            (Reason::RepositoryUnreachable, "check that the server can reach it, and try again")
        }
        Fault::TooLarge(_) | Fault::Unkept(_) => return Reason::LimitExceeded.because(fault),
        Fault::Status(_) | Fault::BadRedirect(_) | Fault::TooManyRedirects | Fault::Unusable(_) => {
            (Reason::RepositoryRefused, "check the URL, and how it is served")
        }
    };
    reason.because(format!("{fault}; {remedy}"))
}

fn repository_required(at: &Location) -> Failure {
    let origin = at.origin();
    let message = format!(
        "it lies under no repository; if you trust it, add one at {origin} or at a folder there \
         (charmline repository add NAME {origin})"
    );
    Reason::RepositoryRequired.because(message).with("url", origin)
}

fn is_passing(status: StatusCode) -> bool {
    status.is_server_error()
        || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
}
