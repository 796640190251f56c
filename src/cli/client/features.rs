//! Refuses a request with a field that the server is too old to know, and would ignore.

use std::collections::{BTreeSet, HashMap};
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use prost_reflect::{DynamicMessage, MessageDescriptor, ReflectMessage, Value};
use tonic::body::Body;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};
use tower::{BoxError, Service, ServiceExt};

use super::connection::Authorised;
use crate::proto::server_service_client::ServerServiceClient;
use crate::proto::{self, GetServerInfoRequest};

/// The flag and the length that come before each message.
const PREFIX_BYTES: usize = 5;

#[derive(Clone)]
pub struct Checked(pub Authorised);

impl Service<Request<Body>> for Checked {
    type Response = Response<Body>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response<Body>, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let channel = self.0.clone();
        Box::pin(async move {
            let (head, mut body) = request.into_parts();
            if let Some(input) = lone_input(head.uri.path()) {
                let bytes = body.collect().await?.to_bytes();
                let message =
                    DynamicMessage::decode(input, bytes.get(PREFIX_BYTES..).unwrap_or_default())?;
                if let Err(refusal) = check(channel.clone(), &message).await {
                    return Ok(refusal.into_http());
                }
                body = Body::new(Full::new(bytes));
            }
            Ok(channel.oneshot(Request::from_parts(head, body)).await?.map(Body::new))
        })
    }
}

/// The request's type, unless it is a stream of them.
fn lone_input(path: &str) -> Option<MessageDescriptor> {
    let (service, method) = path.strip_prefix('/')?.split_once('/')?;
    let pool = proto::descriptor("charmline.v1.Outcome")?.parent_pool().clone();
    let rpc = pool.get_service_by_name(service)?.methods().find(|rpc| rpc.name() == method)?;
    (!rpc.is_client_streaming()).then(|| rpc.input())
}

async fn check(channel: Authorised, request: &DynamicMessage) -> Result<(), Status> {
    let mut needed = BTreeSet::new();
    gather(request, &mut needed);
    if needed.is_empty() {
        return Ok(());
    }
    let known =
        match ServerServiceClient::new(channel).get_server_info(GetServerInfoRequest {}).await {
            Err(status) if status.code() == Code::Unimplemented => Vec::new(),
            info => info?.into_inner().features,
        };
    let Some(lacking) = needed.iter().find(|feature| !known.contains(feature)) else {
        return Ok(());
    };
    let message = format!(
        "the server is too old to know {lacking}, and would ignore it; upgrade it, or leave that out"
    );
    let details = ErrorDetails::with_error_info("SERVER_TOO_OLD", "charmline", HashMap::new());
    Err(Status::with_error_details(Code::FailedPrecondition, message, details))
}

fn gather(message: &DynamicMessage, needed: &mut BTreeSet<String>) {
    for (field, value) in message.fields() {
        let name = format!("{}.{}", message.descriptor().name(), field.name());
        needed.extend(proto::features().any(|feature| feature == name).then_some(name));
        let values = match value {
            Value::List(items) => items.iter().collect(),
            Value::Map(entries) => entries.values().collect(),
            one => vec![one],
        };
        values.into_iter().filter_map(Value::as_message).for_each(|inner| gather(inner, needed));
    }
}
