//! The three things that are counted, timed and traced: RPCs, operations and calls to Juju.

use jiff::Timestamp;
use opentelemetry::KeyValue;
use opentelemetry::trace::{SpanBuilder, SpanKind};
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::Instant;
use tonic::Code;

use super::metrics::METRICS;
use super::span::{self, Covered, Span};

/// An RPC in progress. It is recorded when it is dropped, as cancelled unless it was ended.
pub struct Rpc {
    method: &'static str,
    code: Code,
    began: Instant,
    span: Span,
    _stream: Option<Counted>,
}

impl Rpc {
    pub fn begin(method: &'static str, streams: bool, traceparent: Option<&str>) -> Self {
        let span = Span::continuing(traceparent, || {
            SpanBuilder::from_name(method).with_kind(SpanKind::Server).with_attributes([
                KeyValue::new("rpc.system.name", "grpc"),
                KeyValue::new("rpc.method", method),
            ])
        });
        let open = || METRICS.open_streams.get_or_create_owned(&[("method", method.to_owned())]);
        let _stream = streams.then(|| Counted::in_gauge(open()));
        Self { method, code: Code::Cancelled, began: Instant::now(), span, _stream }
    }

    /// Puts what `handler` does in this RPC's trace.
    pub fn cover<F: Future>(&self, handler: F) -> Covered<F> {
        self.span.cover(handler)
    }

    pub fn end(mut self, code: Code) {
        self.code = code;
    }
}

impl Drop for Rpc {
    fn drop(&mut self) {
        let (code, is_servers_fault) = classify(self.code);
        let method = ("method", self.method.to_owned());
        METRICS.rpcs.get_or_create(&[method.clone(), ("code", code.to_owned())]).inc();
        METRICS.rpc_seconds.get_or_create(&[method]).observe(self.began.elapsed().as_secs_f64());
        self.span.conclude("rpc.response.status_code", code, is_servers_fault);
    }
}

/// A code's name, and whether OpenTelemetry counts it as an error of the server's.
fn classify(code: Code) -> (&'static str, bool) {
    match code {
        Code::Ok => ("OK", false),
        Code::Cancelled => ("CANCELLED", false),
        Code::Unknown => ("UNKNOWN", true),
        Code::InvalidArgument => ("INVALID_ARGUMENT", false),
        Code::DeadlineExceeded => ("DEADLINE_EXCEEDED", true),
        Code::NotFound => ("NOT_FOUND", false),
        Code::AlreadyExists => ("ALREADY_EXISTS", false),
        Code::PermissionDenied => ("PERMISSION_DENIED", false),
        Code::ResourceExhausted => ("RESOURCE_EXHAUSTED", false),
        Code::FailedPrecondition => ("FAILED_PRECONDITION", false),
        Code::Aborted => ("ABORTED", false),
        Code::OutOfRange => ("OUT_OF_RANGE", false),
        Code::Unimplemented => ("UNIMPLEMENTED", true),
        Code::Internal => ("INTERNAL", true),
        Code::Unavailable => ("UNAVAILABLE", true),
        Code::DataLoss => ("DATA_LOSS", true),
        Code::Unauthenticated => ("UNAUTHENTICATED", false),
    }
}

/// Keeps a task that is about to be spawned in the trace of whoever spawns it.
pub fn in_current_trace<F: Future>(task: F) -> Covered<F> {
    span::within(span::current(), task)
}

#[derive(Clone, Copy)]
pub struct OperationKind {
    pub name: &'static str,
    pub is_dry_run: bool,
}

impl OperationKind {
    fn labels(self) -> Vec<(&'static str, String)> {
        let mut labels = vec![("kind", self.name.to_owned())];
        labels.extend(self.is_dry_run.then(|| ("dry_run", true.to_string())));
        labels
    }
}

/// Wraps the task that runs an operation. Its span is a child of the one that is current now.
pub fn operation<F: Future>(
    kind: OperationKind,
    id: &str,
    task: F,
) -> impl Future<Output = F::Output> + use<F> {
    let span = Span::child_or_root(|| {
        SpanBuilder::from_name(format!("operation {}", kind.name)).with_attributes([
            KeyValue::new("charmline.operation.kind", kind.name),
            KeyValue::new("charmline.operation.id", id.to_owned()),
        ])
    });
    let running = METRICS.operations_running.get_or_create_owned(&kind.labels());
    let (running, task) = (Counted::in_gauge(running), Box::pin(span.cover(task)));
    async move {
        let _until_it_ends = (span, running);
        task.await
    }
}

/// To be called from within [`operation`], once the outcome is stored.
pub fn operation_ended(
    kind: OperationKind,
    created_at: Timestamp,
    state: &str,
    reason: Option<&str>,
) {
    let mut labels = kind.labels();
    let seconds = Timestamp::now().duration_since(created_at).as_secs_f64().max(0.);
    METRICS.operation_seconds.get_or_create(&labels).observe(seconds);
    labels.push(("state", state.to_owned()));
    METRICS.operations_ended.get_or_create(&labels).inc();
    if let Some(context) = span::current() {
        span::conclude(&context, "charmline.operation.state", state, false);
        if let Some(reason) = reason {
            span::conclude(&context, "error.type", reason, true);
        }
    }
}

/// Begins a call to a controller. It is traced only as part of an RPC or an operation.
pub fn juju_call(facade: &'static str, method: &'static str) -> JujuCall {
    let method = format!("{facade}.{method}");
    let span = Span::child(|| {
        SpanBuilder::from_name(format!("juju {method}"))
            .with_kind(SpanKind::Client)
            .with_attributes([
                KeyValue::new("rpc.system.name", "juju"),
                KeyValue::new("rpc.method", method.clone()),
            ])
    });
    JujuCall { method, outcome: "abandoned", failed: false, began: Instant::now(), span }
}

/// A call in progress. It is recorded when it is dropped, as abandoned unless it was ended.
pub struct JujuCall {
    method: String,
    outcome: &'static str,
    failed: bool,
    began: Instant,
    span: Span,
}

impl JujuCall {
    pub fn end(mut self, failure: Option<&'static str>) {
        (self.outcome, self.failed) = (failure.unwrap_or("ok"), failure.is_some());
    }
}

impl Drop for JujuCall {
    fn drop(&mut self) {
        let (method, seconds) =
            (("method", self.method.clone()), self.began.elapsed().as_secs_f64());
        let labels = [method.clone(), ("outcome", self.outcome.to_owned())];
        METRICS.controller_calls.get_or_create(&labels).inc();
        METRICS.controller_call_seconds.get_or_create(&[method]).observe(seconds);
        self.span.conclude("charmline.call.outcome", self.outcome, self.failed);
    }
}

/// Adds one to a gauge for as long as it lives.
struct Counted(Gauge);

impl Counted {
    fn in_gauge(gauge: Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
