//! What each URL leads to.

use std::convert::Infallible;
use std::sync::Arc;

use http::header::{CONNECTION, CONTENT_TYPE, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, UPGRADE};
use http::request::Parts;
use http::{HeaderValue, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use super::upload::{self, Form};
use super::{request, resource_upload};
use crate::Series;
use crate::controller::Controller;

pub type Response = http::Response<String>;

/// A connection on its way to becoming a websocket.
pub struct Upgrade {
    pub connection: OnUpgrade,
    pub service: Service,
}

pub enum Service {
    Api { model_uuid: Option<String> },
    Log { model_uuid: String, head: Box<Parts> },
}

/// Answers HTTP requests until the connection closes or is upgraded.
pub async fn serve(
    controller: &Arc<Controller>,
    stream: TlsStream<TcpStream>,
) -> hyper::Result<Option<Upgrade>> {
    let upgrade = Mutex::new(None);
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(route(controller, request, &upgrade).await)
    });
    http1::Builder::new().serve_connection(TokioIo::new(stream), service).with_upgrades().await?;
    Ok(upgrade.into_inner())
}

async fn route(
    controller: &Controller,
    request: Request<Incoming>,
    upgrade: &Mutex<Option<Upgrade>>,
) -> Response {
    let path = request.uri().path().to_owned();
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    match (request.method().as_str(), segments.as_slice()) {
        ("GET", ["health"]) => respond(StatusCode::OK, "running\n"),
        ("GET", ["api"]) => {
            accept_websocket(request, upgrade, |_| Service::Api { model_uuid: None })
        }
        ("GET", ["model", uuid, "api"]) => accept_websocket(request, upgrade, |_| Service::Api {
            model_uuid: Some(uuid.to_string()),
        }),
        ("GET", ["model", uuid, "log"]) => accept_websocket(request, upgrade, |head| {
            Service::Log { model_uuid: uuid.to_string(), head: head.into() }
        }),
        ("POST", ["model", uuid, "charms"]) if controller.series < Series::V4_0 => {
            upload::charm(controller, uuid, Form::Post, request).await
        }
        ("PUT", [model, "charms", object])
            if let Some(uuid) = model.strip_prefix("model-")
                && controller.series > Series::V2_9
                && !*controller.faults.hides_charm_put.lock() =>
        {
            upload::charm(controller, uuid, Form::Put { object }, request).await
        }
        ("PUT", ["model", uuid, "applications", application, "resources", name]) => {
            resource_upload::resource(controller, uuid, (application, name), request).await
        }
        _ => {
            request::discard(request.into_body()).await;
            respond(StatusCode::NOT_FOUND, "404 page not found\n")
        }
    }
}

fn accept_websocket(
    mut request: Request<Incoming>,
    upgrade: &Mutex<Option<Upgrade>>,
    service: impl FnOnce(Parts) -> Service,
) -> Response {
    let key = request.headers().get(SEC_WEBSOCKET_KEY);
    let Some(Ok(accept)) = key.map(|key| derive_accept_key(key.as_bytes()).try_into()) else {
        return respond(StatusCode::BAD_REQUEST, "Bad Request\n");
    };
    let connection = hyper::upgrade::on(&mut request);
    *upgrade.lock() = Some(Upgrade { connection, service: service(request.into_parts().0) });

    let mut response = respond(StatusCode::SWITCHING_PROTOCOLS, "");
    response.headers_mut().extend([
        (CONNECTION, HeaderValue::from_static("Upgrade")),
        (UPGRADE, HeaderValue::from_static("websocket")),
        (SEC_WEBSOCKET_ACCEPT, accept),
    ]);
    response
}

pub fn respond_json(status: StatusCode, body: serde_json::Value) -> Response {
    let mut response = respond(status, body.to_string());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn respond(status: StatusCode, body: impl Into<String>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response
}
