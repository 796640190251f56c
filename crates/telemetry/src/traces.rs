//! Sending spans to a collector, over OTLP gRPC.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter};
use tonic::transport::{ClientTlsConfig, Endpoint};
use url::Url;

const SERVICE: &str = "charmline";

/// The tracer, which is unset while tracing is off.
pub static TRACER: OnceLock<SdkTracer> = OnceLock::new();

pub struct Traces(SdkTracerProvider);

impl Traces {
    /// Turns tracing on. Spans wait in a bounded queue, and are dropped if the collector is away.
    pub fn start(endpoint: &str) -> anyhow::Result<Self> {
        // The error does not quote the endpoint, which may hold a password.
        let url = Url::parse(endpoint).ok().filter(is_plain_http).context(
            "--otlp-endpoint must be like http://HOST:4317 or https://HOST:4317; put any \
             credentials in OTEL_EXPORTER_OTLP_HEADERS",
        )?;
        let mut exporter =
            opentelemetry_otlp::SpanExporter::builder().with_tonic().with_endpoint(url.as_str());
        if url.scheme() == "https" {
            let trust = Arc::new(tls::Trust::of_system());
            let collector = Endpoint::from_shared(url.to_string())?
                .tls_config_with_verifier(ClientTlsConfig::new(), trust)?;
            exporter = exporter.with_channel(collector.connect_lazy());
        }
        let exporter = exporter.build().context("cannot set up the export of traces")?;

        let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| SERVICE.to_owned());
        let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
        let resource = Resource::builder().with_service_name(name).with_attribute(version);
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(Reporting { exporter, failing: AtomicBool::new(false) })
            .build();
        TRACER.get_or_init(|| provider.tracer(SERVICE));
        Ok(Self(provider))
    }

    /// Sends the spans that have ended, taking at most `limit`.
    pub async fn flush(self, limit: Duration) {
        let flushed = tokio::task::spawn_blocking(move || self.0.shutdown_with_timeout(limit));
        if !matches!(tokio::time::timeout(limit, flushed).await, Ok(Ok(Ok(())))) {
            tracing::warn!("the last spans did not reach the collector");
        }
    }
}

fn is_plain_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
        && url.username().is_empty()
        && url.password().is_none()
}

/// Logs the start of each outage, of which the SDK says nothing.
#[derive(Debug)]
struct Reporting {
    exporter: opentelemetry_otlp::SpanExporter,
    failing: AtomicBool,
}

impl SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let exported = self.exporter.export(batch).await;
        let was_failing = self.failing.swap(exported.is_err(), Ordering::Relaxed);
        if let (Err(error), false) = (&exported, was_failing) {
            tracing::warn!(%error, "dropping spans until the collector at --otlp-endpoint answers");
        }
        exported
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
