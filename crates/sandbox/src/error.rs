//! Errors as Juju puts them on the wire.

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Like Juju's own, a message may quote a config value or a parameter, so none is ever logged.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    #[serde(default)]
    pub code: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub info: Option<Box<Value>>,
}

impl Error {
    /// An error with no code, as most of Juju's are.
    pub fn new(message: impl Into<String>) -> Self {
        Self::coded("", message)
    }

    pub fn coded(code: &str, message: impl Into<String>) -> Self {
        Self { message: message.into(), code: code.to_owned(), info: None }
    }

    pub fn not_found(what: impl AsRef<str>) -> Self {
        Self::ending_in_code(what.as_ref(), "not found")
    }

    pub fn not_valid(what: impl AsRef<str>) -> Self {
        Self::ending_in_code(what.as_ref(), "not valid")
    }

    pub fn already_exists(what: impl AsRef<str>) -> Self {
        Self::ending_in_code(what.as_ref(), "already exists")
    }

    pub fn not_supported(what: impl AsRef<str>) -> Self {
        Self::ending_in_code(what.as_ref(), "not supported")
    }

    pub fn not_implemented(what: impl AsRef<str>) -> Self {
        Self::ending_in_code(what.as_ref(), "not implemented")
    }

    pub fn permission_denied() -> Self {
        Self::coded("unauthorized access", "permission denied")
    }

    /// A bound of the sandbox's own, which Juju does not have.
    pub fn over_limit(limit: usize, what: &str) -> Self {
        Self::coded("quota limit exceeded", format!("the sandbox allows at most {limit} {what}"))
    }

    /// Says what was being done, and keeps the code.
    pub fn context(self, context: impl AsRef<str>) -> Self {
        Self { message: format!("{}: {}", context.as_ref(), self.message), ..self }
    }

    fn ending_in_code(what: &str, code: &str) -> Self {
        Self::coded(code, format!("{what} {code}"))
    }
}
