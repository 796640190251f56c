//! Opens the connection, and adds the token and a deadline to each call.

use std::time::Duration;

use tokio::time::timeout;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status};

use crate::error::{Error, Result, with_causes};
use crate::services::answers_with_a_stream;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const KEEPALIVE: Duration = Duration::from_secs(30);
const UNARY_TIMEOUT: Duration = Duration::from_secs(2 * 60);
/// The longest wait for a call's answer to begin, which must allow for an upload.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// What a client's stubs call through.
pub type Transport = InterceptedService<Channel, Interceptor>;

/// Adds the token to each call, and a deadline to a unary call that has none.
#[derive(Clone, Debug)]
pub struct Interceptor {
    authorization: Option<AsciiMetadataValue>,
}

impl tonic::service::Interceptor for Interceptor {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(authorization) = &self.authorization {
            request.metadata_mut().insert("authorization", authorization.clone());
        }
        let is_stream = request.extensions().get().is_some_and(answers_with_a_stream);
        if !is_stream && !request.metadata().contains_key("grpc-timeout") {
            request.set_timeout(UNARY_TIMEOUT);
        }
        Ok(request)
    }
}

pub async fn open(
    address: &str,
    token: Option<&str>,
    tls: Option<ClientTlsConfig>,
) -> Result<Transport> {
    let authorization = token.map(bearer).transpose()?;
    let connected = match address.strip_prefix("unix:") {
        Some(path) => {
            timeout(CONNECT_TIMEOUT, connect_unix(endpoint("localhost:0", tls)?, path)).await
        }
        None => timeout(CONNECT_TIMEOUT, endpoint(address, tls)?.connect()).await,
    };
    let cause = match connected {
        Ok(Ok(channel)) => return Ok(Transport::new(channel, Interceptor { authorization })),
        Ok(Err(cause)) => with_causes(&cause),
        Err(_) => format!("no answer in {CONNECT_TIMEOUT:?}"),
    };
    let message = format!(
        "cannot connect to {address} ({cause}); check that charmline is serving there, and the \
         TLS settings"
    );
    Err(Error::new(Code::Unavailable, message))
}

fn bearer(token: &str) -> Result<AsciiMetadataValue> {
    let mut value = AsciiMetadataValue::try_from(format!("Bearer {token}")).map_err(|_| {
        Error::invalid("the token has a control character; look for a line ending after it")
    })?;
    value.set_sensitive(true);
    Ok(value)
}

fn endpoint(address: &str, tls: Option<ClientTlsConfig>) -> Result<Endpoint> {
    let scheme = if tls.is_some() { "https" } else { "http" };
    let endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))
        .ok()
        .filter(|endpoint| endpoint.uri().port().is_some() && !address.contains('/'))
        .ok_or_else(|| {
            Error::invalid(format!("{address:?} is not an address; write HOST:PORT or unix:PATH"))
        })?
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(ANSWER_TIMEOUT)
        .http2_keep_alive_interval(KEEPALIVE);
    let Some(tls) = tls else { return Ok(endpoint) };
    endpoint.tls_config(tls).map_err(|cause| {
        let cause = with_causes(&cause);
        Error::invalid(format!("cannot set up TLS ({cause}); certificates and keys must be PEM"))
    })
}

/// tonic's own `unix:` endpoints cannot use TLS.
#[cfg(unix)]
async fn connect_unix(endpoint: Endpoint, path: &str) -> Result<Channel, tonic::transport::Error> {
    use futures_util::TryFutureExt;
    use hyper_util::rt::TokioIo;
    use tokio::net::UnixStream;

    let path = path.to_owned();
    let connector =
        tower::service_fn(move |_| UnixStream::connect(path.clone()).map_ok(TokioIo::new));
    endpoint.connect_with_connector(connector).await
}

#[cfg(not(unix))]
async fn connect_unix(_: Endpoint, path: &str) -> Result<Channel, tonic::transport::Error> {
    Endpoint::from_shared(format!("unix:{path}"))?.connect().await
}
