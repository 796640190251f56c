//! The only way by which another program reaches a cluster.
//!
//! The program gets a secret URL on loopback, and no credential. The gate passes on the reads that
//! are within its limits, and hands each write to its owner to decide. Once the gate is dropped, or
//! this process has died, the program can do nothing more.

mod address;

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

pub use self::address::Address;
use self::address::Route;
use super::{Cluster, Error, with_timeout};

/// The API server's own limit.
const MAX_BODY_BYTES: usize = 3 << 20;
const MAX_CONNECTIONS: usize = 256;
const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub struct Gate {
    /// Whoever has this can use the gate.
    pub url: String,
    writes: mpsc::Receiver<Write>,
    shared: Arc<Shared>,
    _listener: AbortOnDropHandle<()>,
}

/// Why a request did not reach the API server, or found it down.
pub enum Mishap {
    OutsideLimits(Address),
    Outage(Error),
}

/// A write that waits for a decision. Dropping it refuses it.
pub struct Write {
    pub address: Address,
    request: Request<Bytes>,
    shared: Arc<Shared>,
    /// `None` passes the write on.
    decision: oneshot::Sender<Option<Answer>>,
}

pub struct Answer(Response<Body>);

type Allows = dyn Fn(Option<&str>) -> bool + Send + Sync;

struct Shared {
    cluster: Arc<Cluster>,
    prefix: String,
    allows: Box<Allows>,
    writes: mpsc::Sender<Write>,
    mishap: Mutex<Option<Mishap>>,
}

impl Gate {
    /// `allows` is asked of each request's namespace, and of `None` where it has none.
    pub async fn open(
        cluster: Arc<Cluster>,
        allows: impl Fn(Option<&str>) -> bool + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let prefix = format!("/{}", uuid::Uuid::new_v4().simple());
        let url = format!("http://{}{prefix}", listener.local_addr()?);
        let ((sender, writes), allows) = (mpsc::channel(1), Box::new(allows));
        let shared =
            Arc::new(Shared { cluster, prefix, allows, writes: sender, mishap: Mutex::default() });
        let _listener = AbortOnDropHandle::new(tokio::spawn(shared.clone().listen(listener)));
        Ok(Self { url, writes, shared, _listener })
    }

    pub async fn next_write(&mut self) -> Option<Write> {
        self.writes.recv().await
    }

    /// The last one, which may explain why the program failed.
    pub fn take_mishap(&self) -> Option<Mishap> {
        self.shared.mishap.lock().take()
    }
}

impl Write {
    pub fn method(&self) -> &Method {
        self.request.method()
    }

    pub fn body(&self) -> &Bytes {
        self.request.body()
    }

    pub fn pass(self) {
        self.decision.send(None).ok();
    }

    /// Makes the write, and keeps the program waiting until it is given an answer.
    pub async fn make(&self) -> Answer {
        self.shared.forward(self.request.clone()).await
    }

    pub fn answer(self, answer: Answer) {
        self.decision.send(Some(answer)).ok();
    }

    /// Tells the program that the write was made, and makes none.
    pub fn feign(self) {
        let (head, body) = self.request.into_parts();
        let mut response = Response::new(body.into());
        // The body of an apply is JSON, under the name of a patch.
        let own = head.headers.get(CONTENT_TYPE).filter(|_| head.method != Method::PATCH);
        response.headers_mut().insert(CONTENT_TYPE, own.cloned().unwrap_or(JSON));
        self.decision.send(Some(Answer(response))).ok();
    }
}

impl Answer {
    pub fn status(&self) -> StatusCode {
        self.0.status()
    }

    pub fn not_found() -> Self {
        Self::refusal(StatusCode::NOT_FOUND, "not found")
    }

    fn refusal(code: StatusCode, message: &str) -> Self {
        let status: Value = json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure",
            "code": code.as_u16(), "message": message,
        });
        let mut response = Response::new(status.to_string().into_bytes().into());
        *response.status_mut() = code;
        response.headers_mut().insert(CONTENT_TYPE, JSON);
        Self(response)
    }
}

impl Shared {
    async fn listen(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            connections.spawn(self.clone().serve(stream));
            if connections.len() >= MAX_CONNECTIONS {
                connections.join_next().await;
            }
        }
    }

    async fn serve(self: Arc<Self>, stream: TcpStream) {
        stream.set_nodelay(true).ok();
        let refused = || Answer::refusal(StatusCode::FORBIDDEN, "charmline does not allow this");
        let shared = &self;
        let service = service_fn(|request| async move {
            Ok::<_, Infallible>(shared.decide(request).await.unwrap_or_else(refused).0)
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        // A broken connection is for the program to report.
        http.timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service).await.ok();
    }

    async fn decide(self: &Arc<Self>, incoming: Request<Incoming>) -> Option<Answer> {
        let (head, body) = incoming.into_parts();
        let target = head.uri.path_and_query()?.as_str().strip_prefix(&self.prefix)?;
        let mut request = Request::builder().method(&head.method).uri(target);
        for name in [ACCEPT, CONTENT_TYPE, USER_AGENT] {
            request.headers_mut()?.extend(head.headers.get(&name).map(|it| (name, it.clone())));
        }
        let route = Route::of(request.uri_ref()?.path())?;
        let body = Limited::new(body, MAX_BODY_BYTES).collect().await.ok()?.to_bytes();
        let request = request.body(body).ok()?;
        match route {
            Route::Objects(address) if !(self.allows)(address.namespace.as_deref()) => {
                *self.mishap.lock() = Some(Mishap::OutsideLimits(address));
                None
            }
            _ if head.method == Method::GET => Some(self.forward(request).await),
            Route::Discovery => None,
            Route::Objects(address) => {
                let ((decision, decided), shared) = (oneshot::channel(), self.clone());
                let write = Write { address, request: request.clone(), shared, decision };
                self.writes.send(write).await.ok()?;
                match decided.await.ok()? {
                    None => Some(self.forward(request).await),
                    answer => answer,
                }
            }
        }
    }

    async fn forward(&self, request: Request<Bytes>) -> Answer {
        match with_timeout(self.cluster.client.send(request.map(Body::from))).await {
            Ok(response) => Answer(response),
            Err(error) => {
                let answer = Answer::refusal(StatusCode::BAD_GATEWAY, &error.to_string());
                *self.mishap.lock() = Some(Mishap::Outage(error));
                answer
            }
        }
    }
}
