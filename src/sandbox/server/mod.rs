//! The controller's port: TLS, then HTTP, then for most connections a websocket.

mod certificates;
mod recorder;
mod request;
mod resource_upload;
mod routes;
mod rpc;
mod upload;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

pub use self::certificates::Certificates;
pub use self::recorder::Recorder;
use super::controller::Controller;

/// How long to wait after `accept` fails, which it keeps doing while descriptors are short.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
const BACKLOG: u32 = 1024;

pub struct Server {
    pub controller: Arc<Controller>,
    pub stats: Mutex<Stats>,
    tls: TlsAcceptor,
    recorder: Option<Recorder>,
    port: tokio::sync::Mutex<Port>,
    /// Closes every connection accepted so far.
    hang_up: Mutex<CancellationToken>,
}

#[derive(Default, Serialize)]
pub struct Stats {
    connections_opened: u64,
    connections_open: u64,
}

enum Port {
    Listening(JoinHandle<Option<()>>),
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
        let port = Port::Closed(Some(port)).into();
        let (stats, hang_up) = Default::default();
        Arc::new(Self { controller, stats, tls, recorder, port, hang_up })
    }

    pub async fn start(self: &Arc<Self>) -> io::Result<()> {
        let mut port = self.port.lock().await;
        if let Port::Closed(reserved) = &mut *port {
            let number = self.controller.address.port();
            let listener = reserved.take().map_or_else(|| reserve(number), Ok)?.listen(BACKLOG)?;
            let host = &self.controller.host;
            let accepting = self.clone().accept(listener);
            let accepting = host.stopping.clone().run_until_cancelled_owned(accepting);
            *port = Port::Listening(host.tasks.spawn(accepting));
        }
        Ok(())
    }

    pub async fn stop(&self) {
        let mut port = self.port.lock().await;
        if let Port::Listening(accepting) = &mut *port {
            accepting.abort();
            let _ = accepting.await;
            *port = Port::Closed(reserve(self.controller.address.port()).ok());
        }
        self.drop_sockets();
    }

    pub fn drop_sockets(&self) {
        mem::take(&mut *self.hang_up.lock()).cancel();
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let hang_up = self.hang_up.lock().clone();
            let server = self.clone();
            self.controller.host.spawn(async move {
                server.stats.lock().count_opened();
                tokio::select! {
                    biased;
                    () = hang_up.cancelled() => {}
                    _ = server.converse(stream) => {}
                }
                server.stats.lock().connections_open -= 1;
            });
        }
    }

    async fn converse(self: &Arc<Self>, stream: TcpStream) -> anyhow::Result<()> {
        stream.set_nodelay(true)?;
        let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, self.tls.accept(stream)).await??;
        if let Some(upgrade) = routes::serve(&self.controller, stream).await? {
            rpc::serve(self, upgrade.connection.await?, upgrade.model_uuid).await;
        }
        Ok(())
    }
}

impl Stats {
    fn count_opened(&mut self) {
        self.connections_opened += 1;
        self.connections_open += 1;
    }
}
