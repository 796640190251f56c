//! What the service says about itself: logs, metrics and traces.
//!
//! Metrics and traces are made here alone, and only from names, ids and codes. No request's value
//! and no error's message is passed in, so no secret can reach them.

mod activities;
mod log_queue;
mod logs;
mod metrics;
mod span;
mod traces;

pub use self::activities::{
    OperationKind, Rpc, in_current_trace, juju_call, operation, operation_ended,
};
pub use self::logs::{LogFormat, Logs};
pub use self::metrics::{METRICS_CONTENT_TYPE, metrics_page};
pub use self::traces::Traces;
