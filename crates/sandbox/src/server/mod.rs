//! The controller's ports: TLS, then HTTP, then for most connections a websocket.

mod certificates;
mod log_stream;
mod recorder;
mod request;
mod resource_upload;
mod routes;
mod rpc;
mod upload;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::sync::CancellationToken;

pub use self::certificates::Certificates;
pub use self::recorder::Recorder;
use self::routes::{Service, Upgrade};
use super::controller::Controller;
use super::error::{Error, Result};

/// How long to wait after `accept` fails, which it keeps doing while descriptors are short.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
const BACKLOG: u32 = 1024;

type WebSocket = WebSocketStream<TokioIo<Upgraded>>;

pub struct Server {
    pub controller: Arc<Controller>,
    pub stats: Mutex<Stats>,
    tls: TlsAcceptor,
    recorder: Option<Recorder>,
    ports: tokio::sync::Mutex<BTreeMap<SocketAddr, Port>>,
    /// Closes every connection accepted so far.
    hang_up: Mutex<CancellationToken>,
}

#[derive(Default, Serialize)]
pub struct Stats {
    connections_opened: u64,
    connections_open: u64,
}

enum Port {
    /// `closing` ends the connections that came in here.
    Listening { accepting: JoinHandle<Option<()>>, closing: CancellationToken },
    /// A socket that is bound and does not listen refuses connections, and keeps the number ours.
    Closed(Option<TcpSocket>),
}

pub fn reserve(port: u16) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    Ok(socket)
}

impl Server {
    pub fn new(
        controller: Arc<Controller>,
        tls: TlsAcceptor,
        recorder: Option<Recorder>,
        port: TcpSocket,
    ) -> Arc<Self> {
        let ports = BTreeMap::from([(controller.address, Port::Closed(Some(port)))]).into();
        let (stats, hang_up) = Default::default();
        Arc::new(Self { controller, stats, tls, recorder, ports, hang_up })
    }

    pub async fn start(self: &Arc<Self>) -> io::Result<()> {
        self.ports.lock().await.iter_mut().try_for_each(|(address, port)| self.open(*address, port))
    }

    pub async fn stop(&self) {
        for (address, port) in &mut *self.ports.lock().await {
            port.close(*address).await;
        }
    }

    /// Listens on one more port, as another node of the controller would.
    pub async fn add_endpoint(self: &Arc<Self>) -> io::Result<SocketAddr> {
        let reserved = reserve(0)?;
        let address = reserved.local_addr()?;
        let mut ports = self.ports.lock().await;
        self.open(address, ports.entry(address).or_insert(Port::Closed(Some(reserved))))?;
        self.controller.addresses.lock().push(address);
        Ok(address)
    }

    pub async fn close_endpoint(&self, address: SocketAddr) -> Result<()> {
        let mut ports = self.ports.lock().await;
        let port = ports.get_mut(&address);
        port.ok_or_else(|| Error::not_found(format!("endpoint {address}")))?.close(address).await;
        Ok(())
    }

    pub fn drop_sockets(&self) {
        mem::take(&mut *self.hang_up.lock()).cancel();
    }

    fn open(self: &Arc<Self>, address: SocketAddr, port: &mut Port) -> io::Result<()> {
        let Port::Closed(reserved) = port else { return Ok(()) };
        let listener =
            reserved.take().map_or_else(|| reserve(address.port()), Ok)?.listen(BACKLOG)?;
        let (host, closing) = (&self.controller.host, CancellationToken::new());
        let accepting = self.clone().accept(listener, closing.clone());
        let accepting =
            host.tasks.spawn(host.stopping.clone().run_until_cancelled_owned(accepting));
        *port = Port::Listening { accepting, closing };
        Ok(())
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, closing: CancellationToken) {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let hang_up = self.hang_up.lock().clone();
            let (server, closing) = (self.clone(), closing.clone());
            self.controller.host.spawn(async move {
                server.stats.lock().count_opened();
                tokio::select! {
                    biased;
                    () = hang_up.cancelled() => {}
                    () = closing.cancelled() => {}
                    _ = server.converse(stream) => {}
                }
                server.stats.lock().connections_open -= 1;
            });
        }
    }

    async fn converse(self: &Arc<Self>, stream: TcpStream) -> anyhow::Result<()> {
        stream.set_nodelay(true)?;
        let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, self.tls.accept(stream)).await??;
        let Some(Upgrade { connection, service }) = routes::serve(&self.controller, stream).await?
        else {
            return Ok(());
        };
        let socket =
            WebSocket::from_raw_socket(TokioIo::new(connection.await?), Role::Server, None).await;
        match service {
            Service::Api { model_uuid } => rpc::serve(self, socket, model_uuid).await,
            Service::Log { model_uuid, head } => {
                log_stream::serve(&self.controller, socket, &model_uuid, &head).await?;
            }
        }
        Ok(())
    }
}

impl Port {
    async fn close(&mut self, address: SocketAddr) {
        if let Self::Listening { accepting, closing } = self {
            accepting.abort();
            let _ = accepting.await;
            closing.cancel();
            *self = Self::Closed(reserve(address.port()).ok());
        }
    }
}

impl Stats {
    fn count_opened(&mut self) {
        self.connections_opened += 1;
        self.connections_open += 1;
    }
}
