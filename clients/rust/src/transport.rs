//! Opens the connection, and adds the token and a deadline to each call.

use std::io;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};

use crate::error::{Error, Result, with_causes};
use crate::services::answers_with_a_stream;
use crate::token::Token;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const KEEPALIVE: Duration = Duration::from_secs(30);
const UNARY_TIMEOUT: Duration = Duration::from_secs(2 * 60);
/// The longest wait for a call's answer to begin, which must allow for an upload.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// What a client's stubs call through.
pub type Transport = InterceptedService<Channel, Interceptor>;

pub struct Tls {
    pub connector: TlsConnector,
    /// The name that the certificate must have, if that is not the address's host.
    pub server_name: Option<String>,
}

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// Adds the token to each call, and a deadline to a unary call that has none.
#[derive(Clone, Debug)]
pub struct Interceptor {
    token: Option<Token>,
}

impl tonic::service::Interceptor for Interceptor {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(token) = &self.token {
            request.metadata_mut().insert("authorization", token.header());
        }
        let is_stream = request.extensions().get().is_some_and(answers_with_a_stream);
        if !is_stream && !request.metadata().contains_key("grpc-timeout") {
            request.set_timeout(UNARY_TIMEOUT);
        }
        Ok(request)
    }
}

pub async fn open(address: &str, token: Option<Token>, tls: Option<Tls>) -> Result<Transport> {
    let endpoint = endpoint(
        if address.starts_with("unix:") { "localhost:0" } else { address },
        tls.is_some(),
    )?;
    let host = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']);
    let tls = tls.map(|Tls { connector, server_name }| {
        let name = ServerName::try_from(server_name.unwrap_or_else(|| host.to_owned()));
        name.map(|name| (connector, name))
            .map_err(|_| Error::invalid("the server's name is no DNS name or IP address"))
    });
    let route = (address.to_owned(), tls.transpose()?);
    let connector = tower::service_fn(move |_| dial(route.0.clone(), route.1.clone()));
    let cause = match timeout(CONNECT_TIMEOUT, endpoint.connect_with_connector(connector)).await {
        Ok(Ok(channel)) => return Ok(Transport::new(channel, Interceptor { token })),
        Ok(Err(cause)) => with_causes(&cause),
        Err(_) => format!("no answer in {CONNECT_TIMEOUT:?}"),
    };
    let message = format!(
        "cannot connect to {address} ({cause}); check that charmline is serving there, and the \
         TLS settings"
    );
    Err(Error::new(Code::Unavailable, message))
}

/// The scheme is `https` only in requests, or tonic would add a TLS layer of its own.
fn endpoint(address: &str, has_tls: bool) -> Result<Endpoint> {
    let scheme = if has_tls { "https" } else { "http" };
    let (endpoint, origin) = Endpoint::from_shared(format!("http://{address}"))
        .ok()
        .filter(|endpoint| endpoint.uri().port().is_some() && !address.contains('/'))
        .zip(format!("{scheme}://{address}").parse().ok())
        .ok_or_else(|| {
            Error::invalid(format!("{address:?} is not an address; write HOST:PORT or unix:PATH"))
        })?;
    Ok(endpoint
        .origin(origin)
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(ANSWER_TIMEOUT)
        .http2_keep_alive_interval(KEEPALIVE))
}

async fn dial(
    address: String,
    tls: Option<(TlsConnector, ServerName<'static>)>,
) -> io::Result<TokioIo<Box<dyn Socket>>> {
    let socket: Box<dyn Socket> = match address.strip_prefix("unix:") {
        #[cfg(unix)]
        Some(path) => Box::new(tokio::net::UnixStream::connect(path).await?),
        #[cfg(not(unix))]
        Some(_) => return Err(io::ErrorKind::Unsupported.into()),
        None => {
            let tcp = TcpStream::connect(address).await?;
            tcp.set_nodelay(true)?;
            Box::new(tcp)
        }
    };
    Ok(TokioIo::new(match tls {
        Some((connector, name)) => Box::new(connector.connect(name, socket).await?),
        None => socket,
    }))
}
