//! One request, on a connection of its own.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use formats::location::Location;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, HOST, USER_AGENT};
use http::{Method, Request, Response, request};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::either::Either;
use tokio_util::task::AbortOnDropHandle;

use super::proxy::Proxy;
use super::{Fault, Origin};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PRODUCT: &str = concat!("charmline/", env!("CARGO_PKG_VERSION"));

/// A response whose body is yet to be read. Dropping it closes the connection.
pub struct Reply {
    pub response: Response<Incoming>,
    silence: Duration,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

/// `site` must contain `url`.
pub async fn get(site: &Origin, url: &Location, silence: Duration) -> Result<Reply, Fault> {
    let mut head = head(Method::GET, url);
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
        // A digest is of the file, and not of some encoding of it.
        .header(ACCEPT_ENCODING, "identity")
}

pub async fn send(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    head: request::Builder,
    body: Bytes,
    silence: Duration,
) -> Result<Reply, Fault> {
    let request = head.body(Full::new(body)).map_err(unusable)?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(broken)?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let response = timeout(silence, sender.send_request(request)).await;
    let response = response.map_err(|_| Fault::Silent(silence))?.map_err(broken)?;
    Ok(Reply { response, silence, _connection })
}

impl Reply {
    pub async fn body(mut self, max_bytes: u64) -> Result<Bytes, Fault> {
        let (body, silence) = (self.response.body_mut(), self.silence);
        let mut content = Vec::new();
        // The hint is what remains of a declared length, so such a body is refused unread.
        while body.size_hint().lower().saturating_add(content.len() as u64) <= max_bytes {
            match timeout(silence, body.frame()).await.map_err(|_| Fault::Silent(silence))? {
                Some(frame) => content
                    .extend_from_slice(&frame.map_err(broken)?.into_data().unwrap_or_default()),
                None => return Ok(content.into()),
            }
        }
        Err(Fault::TooLarge(max_bytes))
    }
}

pub async fn connect(
    site: &Origin,
    url: &Location,
) -> Result<impl AsyncRead + AsyncWrite + Unpin + Send + use<>, Fault> {
    let (host, port) = url.address();
    let direct = async || TcpStream::connect((host, port)).await.map_err(unconnected);
    if !url.is_secure() {
        return Ok(Either::Left(direct().await?));
    }
    let stream = match Proxy::for_host(host)? {
        Some(proxy) => Either::Left(proxy.tunnel(host, port).await?),
        None => Either::Right(direct().await?),
    };
    let name = ServerName::try_from(host.to_owned()).map_err(unusable)?;
    let tls = site.tls().await.map_err(unusable)?;
    Ok(Either::Right(tls.connect(name, stream).await.map_err(unconnected)?))
}

fn unconnected(error: io::Error) -> Fault {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(why)) => Fault::Untrusted(why.to_string()),
        Some(other) => Fault::Unusable(format!("TLS failed: {other}")),
        None => Fault::Unreachable(error.to_string()),
    }
}

fn broken(error: hyper::Error) -> Fault {
    let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
    if error.is_parse() { Fault::Unusable(cause) } else { Fault::Unreachable(cause) }
}

fn unusable(cause: impl ToString) -> Fault {
    Fault::Unusable(cause.to_string())
}
