//! A gRPC channel over our own TLS settings, which tonic cannot be given.

use std::io;
use std::sync::Arc;

use anyhow::Context;
use http::Uri;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint};

/// The endpoint's scheme must be `http`, or tonic would add a TLS layer of its own.
pub async fn connect(endpoint: Endpoint, config: ClientConfig) -> anyhow::Result<Channel> {
    let authority = endpoint.uri().authority().context("the address has no host")?.clone();
    let host = authority.host().trim_matches(['[', ']']).to_owned();
    let name = ServerName::try_from(host.clone())?;
    let (address, tls) =
        ((host, authority.port_u16().unwrap_or(443)), TlsConnector::from(Arc::new(config)));
    let connector = tower::service_fn(move |_: Uri| {
        let (address, name, tls) = (address.clone(), name.clone(), tls.clone());
        async move {
            let tcp = TcpStream::connect(address).await?;
            tcp.set_nodelay(true)?;
            io::Result::Ok(TokioIo::new(tls.connect(name, tcp).await?))
        }
    });
    let endpoint = endpoint.origin(format!("https://{authority}").parse()?);
    Ok(endpoint.connect_with_connector(connector).await?)
}
