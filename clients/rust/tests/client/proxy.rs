//! Stands between a client and a server: to cut connections, end TLS, or offer a Unix socket.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;

const HEADERS_FRAME: u8 = 1;

#[derive(Default)]
pub struct Proxy {
    upstream: String,
    tls: Option<TlsAcceptor>,
    cut: Notify,
    lose_answer: AtomicBool,
    connections: AtomicUsize,
    sent: Mutex<Vec<u8>>,
}

impl Proxy {
    pub fn new(upstream: &str, tls: Option<TlsAcceptor>) -> Arc<Self> {
        Arc::new(Self { upstream: upstream.into(), tls, ..Self::default() })
    }

    pub async fn on_tcp(self: &Arc<Self>) -> String {
        let (proxy, listener) = (self.clone(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(proxy.clone().serve(stream));
            }
        });
        address
    }

    pub fn on_unix(self: &Arc<Self>, path: &Path) -> String {
        let (proxy, listener) = (self.clone(), UnixListener::bind(path).unwrap());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(proxy.clone().serve(stream));
            }
        });
        format!("unix:{}", path.display())
    }

    pub fn cut(&self) {
        self.cut.notify_waiters();
    }

    /// Cuts when the server next answers a call, before the client hears of it.
    pub fn lose_next_answer(&self) {
        self.lose_answer.store(true, SeqCst);
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }

    /// All that clients have sent.
    pub fn sent(&self) -> Vec<u8> {
        self.sent.lock().unwrap().clone()
    }

    async fn serve(self: Arc<Self>, client: impl AsyncRead + AsyncWrite + Unpin) {
        match &self.tls {
            None => self.relay(client).await,
            Some(tls) => {
                if let Ok(client) = tls.accept(client).await {
                    self.relay(client).await;
                }
            }
        }
    }

    async fn relay(&self, client: impl AsyncRead + AsyncWrite) {
        let cut = self.cut.notified();
        self.connections.fetch_add(1, SeqCst);
        let (from_client, to_client) = tokio::io::split(client);
        let (from_server, to_server) =
            TcpStream::connect(&self.upstream).await.unwrap().into_split();
        tokio::select! {
            biased;
            () = cut => {}
            _ = self.requests(from_client, to_server) => {}
            _ = self.answers(from_server, to_client) => {}
        }
    }

    async fn requests(
        &self,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) -> std::io::Result<()> {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = from.read(&mut buffer).await? {
            self.sent.lock().unwrap().extend_from_slice(&buffer[..length]);
            to.write_all(&buffer[..length]).await?;
        }
        Ok(())
    }

    /// Relays one HTTP/2 frame at a time.
    async fn answers(
        &self,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) -> std::io::Result<()> {
        loop {
            let mut frame = vec![0; 9];
            from.read_exact(&mut frame).await?;
            if frame[3] == HEADERS_FRAME && self.lose_answer.swap(false, SeqCst) {
                return Ok(());
            }
            frame.resize(9 + u32::from_be_bytes([0, frame[0], frame[1], frame[2]]) as usize, 0);
            from.read_exact(&mut frame[9..]).await?;
            to.write_all(&frame).await?;
            to.flush().await?;
        }
    }
}
