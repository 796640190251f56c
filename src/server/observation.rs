//! The layer that counts, times and traces every RPC, up to the status that ends its stream.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderMap, Request, Response};
use http_body::{Frame, SizeHint};
use prost::Message;
use prost_types::FileDescriptorSet;
use telemetry::Rpc;
use tonic::body::Body;
use tonic::{Code, Status};
use tower::{Layer, Service};

use crate::proto;

/// The metric label for every unknown path, so that callers cannot create new labels.
const UNKNOWN_METHOD: &str = "unknown";

/// Each method, as `package.Service/Method`, and whether it streams.
static METHODS: LazyLock<HashMap<String, bool>> = LazyLock::new(|| {
    let sets = [
        proto::DESCRIPTORS,
        tonic_health::pb::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET,
    ];
    let mut methods = HashMap::new();
    for file in sets.into_iter().flat_map(FileDescriptorSet::decode).flat_map(|set| set.file) {
        for service in &file.service {
            methods.extend(service.method.iter().map(|method| {
                let name = format!("{}.{}/{}", file.package(), service.name(), method.name());
                (name, method.client_streaming() || method.server_streaming())
            }));
        }
    }
    methods
});

/// Add this layer before any layer that refuses calls, so that it sees the refusals.
#[derive(Clone, Copy)]
pub struct Observe;

impl<S> Layer<S> for Observe {
    type Service = Observed<S>;

    fn layer(&self, service: S) -> Observed<S> {
        Observed(service)
    }
}

#[derive(Clone)]
pub struct Observed<S>(S);

impl<S, B> Service<Request<B>> for Observed<S>
where
    S: Service<Request<B>, Response = Response<Body>, Future: Send + 'static>,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let known = METHODS.get_key_value(request.uri().path().trim_start_matches('/'));
        let (method, streams) =
            known.map_or((UNKNOWN_METHOD, false), |(name, &streams)| (name.as_str(), streams));
        let traceparent =
            request.headers().get("traceparent").and_then(|header| header.to_str().ok());
        let rpc = Rpc::begin(method, streams, traceparent);
        let handled = rpc.cover(self.0.call(request));
        Box::pin(async move {
            let response = handled.await;
            // A refusal has its status in the headers, and no body.
            match response
                .as_ref()
                .map_or(Some(Code::Unknown), |response| code_in(response.headers()))
            {
                Some(code) => {
                    rpc.end(code);
                    response
                }
                None => Ok(response?.map(|body| Body::new(Replies { body, rpc: Some(rpc) }))),
            }
        })
    }
}

struct Replies {
    body: Body,
    rpc: Option<Rpc>,
}

impl http_body::Body for Replies {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        let code = match &frame {
            Some(Ok(frame)) => frame.trailers_ref().and_then(code_in),
            Some(Err(status)) => Some(status.code()),
            None => Some(Code::Unknown),
        };
        if let Some(code) = code
            && let Some(rpc) = self.rpc.take()
        {
            rpc.end(code);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

fn code_in(headers: &HeaderMap) -> Option<Code> {
    headers.get("grpc-status").map(|code| Code::from_bytes(code.as_bytes()))
}
