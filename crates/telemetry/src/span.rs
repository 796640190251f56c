//! A span that is nothing but a `None` while tracing is off.

use std::collections::HashMap;

use futures::future::Either;
use opentelemetry::context::{FutureExt, WithContext};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanBuilder, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use super::traces::TRACER;

/// The span ends when it is dropped.
pub struct Span(Option<Context>);

impl Span {
    /// Continues the caller's trace, or begins one if `traceparent` is absent or malformed.
    pub fn continuing(traceparent: Option<&str>, describe: impl FnOnce() -> SpanBuilder) -> Self {
        let parent = || {
            let header = traceparent.map(|value| ("traceparent".to_owned(), value.to_owned()));
            let headers: HashMap<_, _> = header.into_iter().collect();
            Some(TraceContextPropagator::new().extract_with_context(&Context::new(), &headers))
        };
        Self::start(parent, describe)
    }

    /// A child of the current span, or else the beginning of a trace.
    pub fn child_or_root(describe: impl FnOnce() -> SpanBuilder) -> Self {
        Self::start(current, describe)
    }

    /// A child of the current span, or else nothing.
    pub fn child(describe: impl FnOnce() -> SpanBuilder) -> Self {
        Self::start(|| current().filter(Context::has_active_span), describe)
    }

    fn start(
        parent: impl FnOnce() -> Option<Context>,
        describe: impl FnOnce() -> SpanBuilder,
    ) -> Self {
        Self(TRACER.get().and_then(|tracer| {
            let parent = parent()?;
            Some(parent.with_span(tracer.build_with_context(describe(), &parent)))
        }))
    }

    /// Makes this the current span while `work` runs.
    pub fn cover<F: Future>(&self, work: F) -> Covered<F> {
        within(self.0.clone(), work)
    }

    pub fn conclude(&self, key: &'static str, word: &'static str, failed: bool) {
        if let Some(context) = &self.0 {
            conclude(context, key, word, failed);
        }
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        if let Some(context) = &self.0 {
            context.span().end();
        }
    }
}

pub type Covered<F> = Either<WithContext<F>, F>;

pub fn current() -> Option<Context> {
    TRACER.get().map(|_| Context::current())
}

pub fn within<F: Future>(context: Option<Context>, work: F) -> Covered<F> {
    match context {
        Some(context) => Either::Left(work.with_context(context)),
        None => Either::Right(work),
    }
}

/// Records in one word how the context's span ended.
pub fn conclude(context: &Context, key: &'static str, word: &str, failed: bool) {
    context.span().set_attribute(KeyValue::new(key, word.to_owned()));
    if failed {
        context.span().set_status(Status::error(word.to_owned()));
    }
}
