//! The one error type.

use std::collections::BTreeMap;
use std::{fmt, iter};

use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::proto::{Diagnosis, OperationError, outcome};

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal, a failed operation, a lost server or bad input. `?` makes one of a stub's [`Status`].
#[derive(Clone)]
pub struct Error(Box<Facts>);

#[derive(Clone, Debug)]
struct Facts {
    code: Code,
    reason: Option<String>,
    message: String,
    metadata: BTreeMap<String, String>,
    field: Option<String>,
    operation_id: Option<String>,
    result: Option<outcome::Result>,
    diagnosis: Option<Diagnosis>,
}

impl Error {
    /// The gRPC code.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// A stable word to branch on, such as `ACTION_FAILED`. Only the server's errors have one.
    pub fn reason(&self) -> Option<&str> {
        self.0.reason.as_deref()
    }

    /// The cause and the remedy, for people to read.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Facts for programs, such as `task_ids`.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.0.metadata
    }

    /// The request's field that is at fault.
    pub fn field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }

    /// The operation that failed or was lost. A refusal has none.
    pub fn operation_id(&self) -> Option<&str> {
        self.0.operation_id.as_deref()
    }

    /// What the operation gave although it failed, such as a failed action's tasks.
    pub fn result(&self) -> Option<&outcome::Result> {
        self.0.result.as_ref()
    }

    /// The evidence, if a wait for readiness failed or timed out.
    pub fn diagnosis(&self) -> Option<&Diagnosis> {
        self.0.diagnosis.as_ref()
    }

    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self(Box::new(Facts {
            code,
            reason: None,
            message: message.into(),
            metadata: BTreeMap::new(),
            field: None,
            operation_id: None,
            result: None,
            diagnosis: None,
        }))
    }

    pub(crate) fn too_old(field: &str) -> Self {
        let message = format!(
            "the server is too old to know {field}, and would ignore it; upgrade it, or leave that out"
        );
        let mut error = Self::new(Code::FailedPrecondition, message);
        error.0.reason = Some("SERVER_TOO_OLD".to_owned());
        error
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, message)
    }

    pub(crate) fn from_outcome(failure: OperationError, result: Option<outcome::Result>) -> Self {
        let mut error = Self::new(failure.code.into(), failure.message);
        error.0.reason = Some(failure.reason);
        error.0.metadata = failure.metadata;
        error.0.result = result;
        error.0.diagnosis = failure.diagnosis;
        error
    }

    /// An empty id is that of an operation that has not started.
    pub(crate) fn in_operation(mut self, id: &str) -> Self {
        if !id.is_empty() {
            self.0.operation_id = Some(id.to_owned());
        }
        self
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let message = match std::error::Error::source(&status) {
            Some(cause) => with_causes(cause),
            None => status.message().to_owned(),
        };
        let mut error = Self::new(status.code(), message);
        if let Some(info) = status.get_details_error_info() {
            error.0.reason = Some(info.reason);
            error.0.metadata = info.metadata.into_iter().collect();
            error.0.operation_id = error.0.metadata.get("operation_id").cloned();
        }
        let faults = status.get_details_bad_request().map(|faults| faults.field_violations);
        error.0.field = faults.into_iter().flatten().next().map(|fault| fault.field);
        error
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.message())?;
        if let Some(reason) = self.reason() {
            write!(formatter, " [{reason}]")?;
        }
        if let Some(id) = self.operation_id() {
            write!(formatter, " (operation {id})")?;
        }
        Ok(())
    }
}

/// Leaves out the partial result, since an action's output may be secret.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Error")
            .field("code", &self.code())
            .field("reason", &self.reason())
            .field("message", &self.message())
            .field("metadata", self.metadata())
            .field("field", &self.field())
            .field("operation_id", &self.operation_id())
            .finish_non_exhaustive()
    }
}

impl std::error::Error for Error {}

/// tonic's own message is only "transport error".
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut causes: Vec<_> =
        iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}
