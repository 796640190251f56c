//! `/livez`, `/readyz` and `/metrics`, in plain HTTP on a port of their own.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use http::header::{ALLOW, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use store::Store;
use telemetry::{METRICS_CONTENT_TYPE, metrics_page};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

const PING_LIMIT: Duration = Duration::from_secs(2);
const CONNECTION_LIMIT: Duration = Duration::from_secs(10);
const MAX_CONNECTIONS: usize = 64;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

type ControllerHealth = watch::Receiver<BTreeMap<String, Option<bool>>>;

/// The probe and metrics server, which runs until it is dropped.
pub struct Probes {
    pages: Arc<Pages>,
    _listener: Option<AbortOnDropHandle<()>>,
}

struct Pages {
    serving: AtomicBool,
    store: Store,
    controllers: ControllerHealth,
}

impl Probes {
    /// Listens if there is an address. `/readyz` fails until `report_serving(true)` is called.
    pub async fn start(
        address: Option<SocketAddr>,
        store: Store,
        controllers: ControllerHealth,
    ) -> anyhow::Result<Self> {
        let pages = Arc::new(Pages { serving: AtomicBool::new(false), store, controllers });
        let Some(address) = address else { return Ok(Self { pages, _listener: None }) };
        let listener = TcpListener::bind(address).await.with_context(|| {
            format!("cannot listen on {address}; choose another with --probe-listen")
        })?;
        tracing::info!("probes and metrics are at http://{}/", listener.local_addr()?);
        let accepting = tokio::spawn(pages.clone().accept(listener));
        Ok(Self { pages, _listener: Some(AbortOnDropHandle::new(accepting)) })
    }

    pub fn report_serving(&self, serving: bool) {
        self.pages.serving.store(serving, Ordering::Relaxed);
    }
}

impl Pages {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut open: VecDeque<AbortOnDropHandle<()>> = VecDeque::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, most likely.
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            open.retain(|connection| !connection.is_finished());
            // Close the oldest connection, so that idle ones cannot lock the kubelet out.
            if open.len() == MAX_CONNECTIONS {
                open.pop_front();
            }
            open.push_back(AbortOnDropHandle::new(tokio::spawn(self.clone().serve(stream))));
        }
    }

    async fn serve(self: Arc<Self>, stream: TcpStream) {
        let service = service_fn(|request: Request<Incoming>| {
            let (pages, (head, _)) = (self.clone(), request.into_parts());
            async move { Ok::<_, Infallible>(pages.answer(&head.method, head.uri.path()).await) }
        });
        let served =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        // A peer that is slow or speaks no HTTP is not worth a line in the log.
        timeout(CONNECTION_LIMIT, served).await.ok();
    }

    async fn answer(&self, method: &Method, path: &str) -> Response<String> {
        if !matches!(*method, Method::GET | Method::HEAD) {
            let mut refusal = text(StatusCode::METHOD_NOT_ALLOWED, "use GET");
            refusal.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return refusal;
        }
        match path {
            "/livez" => text(StatusCode::OK, "ok"),
            "/readyz" => self.readiness().await,
            "/metrics" => self.metrics(),
            _ => text(StatusCode::NOT_FOUND, "the pages are /livez, /readyz and /metrics"),
        }
    }

    /// The readiness probe. It ignores controllers, since another replica could not fix one either.
    async fn readiness(&self) -> Response<String> {
        if !self.serving.load(Ordering::Relaxed) {
            return text(StatusCode::SERVICE_UNAVAILABLE, "the server is starting or stopping");
        }
        match timeout(PING_LIMIT, self.store.ping()).await {
            Ok(Ok(())) => return text(StatusCode::OK, "ok"),
            Ok(Err(error)) => tracing::warn!(%error, "not ready: the store failed"),
            Err(_) => tracing::warn!("not ready: the store gave no answer in {PING_LIMIT:?}"),
        }
        text(StatusCode::SERVICE_UNAVAILABLE, "the store cannot be written")
    }

    fn metrics(&self) -> Response<String> {
        let controllers = self.controllers.borrow().clone();
        match metrics_page(&controllers) {
            Ok(page) => response(StatusCode::OK, METRICS_CONTENT_TYPE, page),
            Err(_) => text(StatusCode::INTERNAL_SERVER_ERROR, "the metrics cannot be encoded"),
        }
    }
}

fn text(status: StatusCode, line: &str) -> Response<String> {
    response(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

fn response(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_store_that_does_not_answer_fails_readiness_but_not_liveness() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("state"), Default::default()).await.unwrap();
        let controllers = watch::channel(BTreeMap::new()).1;
        let probes = Probes::start(None, store.clone(), controllers).await.unwrap();
        let status = async |path: &str| probes.pages.answer(&Method::GET, path).await.status();

        assert_eq!(status("/readyz").await, 503);
        probes.report_serving(true);
        assert_eq!(status("/readyz").await, 200);
        store.close().await;
        assert_eq!(status("/readyz").await, 503);
        assert_eq!(status("/livez").await, 200);
    }
}
