//! Why a call to an API server gave no result.

use http::StatusCode;
use kube::client::AuthError;

/// The reason that `kube` gives to an error page, whose text it then takes for the message.
const NOT_A_STATUS: &str = "Failed to parse error data";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("the API server answered {status}: {message}")]
    Refused { status: StatusCode, message: String },
    /// The credentials, or the server's answers, cannot be used.
    #[error("{0}")]
    Unusable(String),
}

impl Error {
    /// Whether a retry of the same call may succeed without anyone's intervention.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable(_) => true,
            Self::Refused { status, .. } => {
                status.is_server_error()
                    || matches!(*status, StatusCode::TOO_MANY_REQUESTS | StatusCode::GONE)
            }
            Self::Unusable(_) => false,
        }
    }

    pub fn is(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Refused { status, .. } if *status == wanted)
    }
}

impl From<kube::core::Status> for Error {
    fn from(refusal: kube::core::Status) -> Self {
        let status =
            StatusCode::from_u16(refusal.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        // A proxy may answer with a whole page, and quote the request's credentials in it.
        let message = match refusal.reason.as_str() {
            NOT_A_STATUS => "a plain page, which may be a proxy's",
            _ => refusal.message.trim(),
        };
        Self::Refused { status, message: message.chars().take(500).collect() }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(refusal) => (*refusal).into(),
            // The error from `kube` would quote the plugin's output, which may hold a token.
            kube::Error::Auth(AuthError::AuthExecRun { .. } | AuthError::AuthExecParse(_)) => {
                Self::Unusable(
                    "the `exec` command gave no credential; run it to see why".to_owned(),
                )
            }
            kube::Error::Service(cause) if cause.is::<AuthError>() => match cause.downcast() {
                Ok(cause) => kube::Error::Auth(*cause).into(),
                Err(cause) => Self::Unreachable(cause.to_string()),
            },
            kube::Error::HyperError(_) | kube::Error::Service(_) | kube::Error::ReadEvents(_) => {
                let causes =
                    std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
                        error.source()
                    });
                Self::Unreachable(causes.last().unwrap_or(&error).to_string())
            }
            kube::Error::SerdeError(_) => Self::Unusable(
                "the server's answer is not that of a Kubernetes API server".to_owned(),
            ),
            other => Self::Unusable(other.to_string()),
        }
    }
}
