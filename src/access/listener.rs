//! Listens on any number of addresses, and gives their connections as one stream.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

use anyhow::Context;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::certificate;
use super::connection::{Connection, Peer};
use super::socket::Socket;
use super::tls::Tls;

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// A handshake beyond this limit aborts the oldest, so that silent peers can neither exhaust file
/// descriptors nor keep other peers waiting.
const MAX_HANDSHAKES: usize = 512;
/// Without this pause, `accept` would spin while the process is out of file descriptors.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

pub struct Listeners {
    /// The bound addresses in the order given, with port 0 replaced by the actual port.
    pub addresses: Vec<Address>,
    streams: Vec<BoxStream<'static, Connection>>,
}

impl Listeners {
    pub(super) async fn bind(wanted: &[Address], tls: Option<Tls>) -> anyhow::Result<Self> {
        let tls = tls.map(Tls::follow);
        let mut all = Self { addresses: Vec::new(), streams: Vec::new() };
        for address in wanted {
            let problem = || format!("cannot listen on {address}; choose another with --listen");
            let (bound, stream) = bind(address, tls.clone()).await.with_context(problem)?;
            all.addresses.push(bound);
            all.streams.push(stream);
        }
        Ok(all)
    }

    /// Dropping the stream closes the listeners.
    pub fn incoming(self) -> impl Stream<Item = Result<Connection, Infallible>> {
        stream::select_all(self.streams).map(Ok)
    }
}

async fn bind(
    address: &Address,
    tls: Option<watch::Receiver<TlsAcceptor>>,
) -> io::Result<(Address, BoxStream<'static, Connection>)> {
    match address {
        Address::Unix(path) => {
            let connections = stream::unfold(Socket::bind(path).await?, |socket| async {
                let (stream, _) = accept(|| socket.listener.accept()).await;
                Some((Connection::new(stream, Peer { address: None, identities: None }), socket))
            });
            Ok((address.clone(), connections.boxed()))
        }
        Address::Tcp(address) => {
            let listener = TcpListener::bind(address).await?;
            let bound = Address::Tcp(listener.local_addr()?);
            let port = Port { listener, tls, handshakes: JoinSet::new(), by_age: VecDeque::new() };
            let connections =
                stream::unfold(port, |mut port| async { Some((port.next().await, port)) });
            Ok((bound, connections.boxed()))
        }
    }
}

struct Port {
    listener: TcpListener,
    tls: Option<watch::Receiver<TlsAcceptor>>,
    handshakes: JoinSet<Option<Connection>>,
    by_age: VecDeque<AbortHandle>,
}

impl Port {
    async fn next(&mut self) -> Connection {
        loop {
            let (stream, from) = tokio::select! {
                accepted = accept(|| self.listener.accept()) => accepted,
                Some(ended) = self.handshakes.join_next() => match ended {
                    Ok(Some(connection)) => return connection,
                    _ => continue,
                },
            };
            stream.set_nodelay(true).ok();
            let Some(acceptor) = self.tls.as_ref().map(|latest| latest.borrow().clone()) else {
                return Connection::new(stream, Peer { address: Some(from), identities: None });
            };
            self.by_age.retain(|handshake| !handshake.is_finished());
            self.by_age.push_back(self.handshakes.spawn(handshake(acceptor, stream, from)));
            if self.by_age.len() > MAX_HANDSHAKES
                && let Some(oldest) = self.by_age.pop_front()
            {
                oldest.abort();
            }
        }
    }
}

async fn handshake(tls: TlsAcceptor, stream: TcpStream, from: SocketAddr) -> Option<Connection> {
    match timeout(HANDSHAKE_LIMIT, tls.accept(stream))
        .await
        .unwrap_or_else(|elapsed| Err(elapsed.into()))
    {
        Ok(stream) => {
            let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
            let identities = leaf.map(|leaf| certificate::identities(leaf).into());
            Some(Connection::new(stream, Peer { address: Some(from), identities }))
        }
        // A load balancer's probe connects and hangs up.
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => None,
        Err(error) => {
            tracing::info!(peer = %from, %error, "a TLS handshake failed");
            None
        }
    }
}

async fn accept<T, F: Future<Output = io::Result<T>>>(attempt: impl Fn() -> F) -> T {
    loop {
        match attempt().await {
            Ok(accepted) => return accepted,
            Err(error) => tracing::warn!(%error, "cannot accept a connection"),
        }
        sleep(PAUSE_AFTER_ERROR).await;
    }
}

impl Address {
    pub(super) fn is_public(&self) -> bool {
        matches!(self, Self::Tcp(address) if !address.ip().to_canonical().is_loopback())
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_prefix("unix://").or(text.strip_prefix("unix:")) {
            Some(path) if !path.is_empty() => Ok(Self::Unix(path.into())),
            _ => text.parse().map(Self::Tcp).map_err(|_| "write IP:PORT or unix:PATH"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}
