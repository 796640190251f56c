//! An OTLP collector on loopback, which keeps all that it is sent.

use std::sync::Arc;

use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::trace::v1::Span;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

/// A server sends spans in batches, so stop it with SIGTERM before reading them.
pub struct Collector {
    /// For `--otlp-endpoint`.
    pub endpoint: String,
    received: Arc<Received>,
    _server: AbortOnDropHandle<Result<(), tonic::transport::Error>>,
}

#[derive(Default)]
struct Received(Mutex<Vec<ExportTraceServiceRequest>>);

impl Collector {
    pub fn start() -> Self {
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let endpoint = format!("http://{}", incoming.local_addr().unwrap());
        let received = Arc::new(Received::default());
        let service = TraceServiceServer::from_arc(received.clone());
        let server = tonic::transport::Server::builder().serve_with_incoming(service, incoming);
        Self { endpoint, received, _server: AbortOnDropHandle::new(tokio::spawn(server)) }
    }

    pub fn spans(&self) -> Vec<Span> {
        let requests = self.received.0.lock().clone().into_iter();
        let scopes = requests.flat_map(|it| it.resource_spans).flat_map(|it| it.scope_spans);
        scopes.flat_map(|scope| scope.spans).collect()
    }

    /// Every field of all that was received.
    pub fn text(&self) -> String {
        format!("{:?}", self.received.0.lock())
    }
}

#[tonic::async_trait]
impl TraceService for Received {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.0.lock().push(request.into_inner());
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}
