//! Failures as gRPC statuses, with `ErrorInfo` and, for a field, `BadRequest`.

use std::collections::HashMap;

use formats::shorten;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::failure::{Failure, Reason};
use crate::proto::{ERROR_DOMAIN, OperationError};

/// A status is sent in trailers, twice and encoded, and many clients limit trailers to 8 KiB.
const MAX_MESSAGE_BYTES: usize = 1200;
const MAX_DETAIL_BYTES: usize = 200;

impl From<Failure> for Status {
    fn from(failure: Failure) -> Self {
        let field = failure.field;
        status(failure.into(), field)
    }
}

/// The status with which a failed operation's stream ends.
pub fn of_operation(id: &str, mut error: OperationError) -> Status {
    error.metadata.insert("operation_id".to_owned(), id.to_owned());
    status(error, None)
}

/// Refuses a field whose path is known only at run time.
pub fn of_field(path: &str, problem: &str) -> Status {
    let message = if path.is_empty() { problem.to_owned() } else { format!("{path}: {problem}") };
    status(Reason::InvalidField.because(message).into(), Some(path))
}

fn status(error: OperationError, field: Option<&str>) -> Status {
    let metadata =
        error.metadata.into_iter().map(|(key, value)| (key, shorten(&value, MAX_DETAIL_BYTES)));
    let mut details = ErrorDetails::with_error_info(
        error.reason,
        ERROR_DOMAIN,
        metadata.collect::<HashMap<_, _>>(),
    );
    if let Some(field) = field {
        details.add_bad_request_violation(field, shorten(&error.message, MAX_DETAIL_BYTES));
    }
    Status::with_error_details(
        Code::from_i32(error.code),
        shorten(&error.message, MAX_MESSAGE_BYTES),
        details,
    )
}
