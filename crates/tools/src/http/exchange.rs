//! One request, on a connection of its own.

use std::error::Error;
use std::io;
use std::io::Write;
use std::iter::successors;
use std::time::Duration;

use bytes::Bytes;
use formats::blob::{Blob, Spool};
use formats::location::Location;
use http::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, HOST, USER_AGENT};
use http::{Method, Request, Response, Uri, request};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;

use super::{Fault, Origin, proxy};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PRODUCT: &str = concat!("charmline/", env!("CARGO_PKG_VERSION"));

type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

/// A response whose body is yet to be read. Dropping it closes the connection.
pub struct Reply {
    pub response: Response<Incoming>,
    silence: Duration,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

/// `site` must contain `url`.
pub async fn get(site: &Origin, url: &Location, silence: Duration) -> Result<Reply, Fault> {
    let mut head = head(Method::GET, url);
    if site.is_registry {
        // A registry gives a manifest only to a request that names its type.
        head = head.header(ACCEPT, "application/vnd.oci.image.manifest.v1+json, */*");
    }
    if let Some(credentials) = &site.credentials {
        head = head.header(AUTHORIZATION, credentials.header().map_err(unusable)?);
    }
    let stream = timeout(CONNECT_TIMEOUT, connect(site, url))
        .await
        .map_err(|_| Fault::Unreachable(format!("no connection in {CONNECT_TIMEOUT:?}")))??;
    send(stream, head, Bytes::new(), silence).await
}

pub fn head(method: Method, url: &Location) -> request::Builder {
    Request::builder()
        .method(method)
        .uri(url.target())
        .header(HOST, url.authority())
        .header(USER_AGENT, PRODUCT)
        // Digests are of the file itself, so the body must not be compressed.
        .header(ACCEPT_ENCODING, "identity")
}

pub async fn send(
    stream: Stream,
    head: request::Builder,
    body: Bytes,
    silence: Duration,
) -> Result<Reply, Fault> {
    let request = head.body(Full::new(body)).map_err(unusable)?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(stream).await.map_err(broken)?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let response = timeout(silence, sender.send_request(request)).await;
    let response = response.map_err(|_| Fault::Silent(silence))?.map_err(broken)?;
    Ok(Reply { response, silence, _connection })
}

impl Reply {
    /// Reads a body that is small enough to hold in memory.
    pub async fn body(mut self, max_bytes: u64) -> Result<Bytes, Fault> {
        let mut content = Vec::new();
        while let Some(part) = self.next_part(content.len() as u64, max_bytes).await? {
            content.extend_from_slice(&part);
        }
        Ok(content.into())
    }

    pub async fn blob(mut self, max_bytes: u64) -> Result<Blob, Fault> {
        let (mut spool, mut size) = (Spool::default(), 0);
        while let Some(part) = self.next_part(size, max_bytes).await? {
            size += part.len() as u64;
            let written = spawn_blocking(move || spool.write_all(&part).map(|()| spool)).await;
            spool = written.map_err(unusable)?.map_err(Fault::Unkept)?;
        }
        spawn_blocking(|| spool.finish()).await.map_err(unusable)?.map_err(Fault::Unkept)
    }

    async fn next_part(&mut self, read: u64, max_bytes: u64) -> Result<Option<Bytes>, Fault> {
        let (body, silence) = (self.response.body_mut(), self.silence);
        // The hint is what remains of a declared length, so such a body is refused unread.
        if body.size_hint().lower().saturating_add(read) > max_bytes {
            return Err(Fault::TooLarge(max_bytes));
        }
        let frame = timeout(silence, body.frame()).await.map_err(|_| Fault::Silent(silence))?;
        Ok(frame.transpose().map_err(broken)?.map(|frame| frame.into_data().unwrap_or_default()))
    }
}

pub async fn connect(site: &Origin, url: &Location) -> Result<Stream, Fault> {
    let scheme = if url.is_secure() { "https" } else { "http" };
    let destination: Uri = format!("{scheme}://{}", url.authority()).parse().map_err(unusable)?;
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    if !url.is_secure() {
        let stream = direct.oneshot(destination).await;
        return stream.map(MaybeHttpsStream::Http).map_err(|error| unconnected(&error, ""));
    }
    let tls = site.tls().await.map_err(unusable)?;
    let Some(proxy) = proxy::for_destination(&destination)? else {
        let stream = HttpsConnector::from((direct, tls)).oneshot(destination).await;
        return stream.map_err(|error| unconnected(&*error, ""));
    };
    let mut tunnel = Tunnel::new(proxy.uri().clone(), direct);
    if let Some(login) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    let address = proxy.uri().authority().map_or("", |authority| authority.as_str());
    let stream = HttpsConnector::from((tunnel, tls)).oneshot(destination).await;
    stream.map_err(|error| unconnected(&*error, &format!("through the proxy at {address}: ")))
}

/// Classifies a connection error. `route` is the prefix of the message if the host is unreachable.
fn unconnected(error: &(dyn Error + 'static), route: &str) -> Fault {
    // `io::Error::source` skips the error that it wraps.
    let causes = successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => error.source(),
    });
    let root = causes.last().unwrap_or(error);
    match root.downcast_ref() {
        Some(rustls::Error::InvalidCertificate(why)) => Fault::Untrusted(why.to_string()),
        Some(other) => Fault::Unusable(format!("TLS failed: {other}")),
        None => Fault::Unreachable(format!("{route}{root}")),
    }
}

fn broken(error: hyper::Error) -> Fault {
    let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
    if error.is_parse() { Fault::Unusable(cause) } else { Fault::Unreachable(cause) }
}

fn unusable(cause: impl ToString) -> Fault {
    Fault::Unusable(cause.to_string())
}
