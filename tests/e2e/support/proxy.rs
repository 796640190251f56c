//! A TCP proxy on loopback that a test can cut, point elsewhere, or have fail at one request.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

pub struct Proxy {
    pub address: String,
    state: Arc<Mutex<State>>,
    _listener: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    upstream: String,
    connections: JoinSet<()>,
    trap: Option<Trap>,
    is_down: bool,
    bytes_sent: usize,
}

/// Takes the proxy down when the answer to one request comes.
#[derive(Clone, Copy)]
pub struct Trap {
    /// Is given all that a connection has sent since the trap was set.
    pub is_the_request: fn(&[u8]) -> bool,
    pub delivers_answer: bool,
}

impl Proxy {
    pub async fn to(upstream: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let state = Arc::new(Mutex::new(State { upstream: upstream.into(), ..State::default() }));
        let shared = state.clone();
        let accept = async move {
            while let Ok((client, _)) = listener.accept().await {
                let mut state = shared.lock();
                if !state.is_down {
                    let relay = relay(client, state.upstream.clone(), shared.clone());
                    state.connections.spawn(async { drop(relay.await) });
                }
            }
        };
        Self { address, state, _listener: AbortOnDropHandle::new(tokio::spawn(accept)) }
    }

    pub fn cut(&self) {
        self.state.lock().connections.abort_all();
    }

    pub fn redirect(&self, upstream: &str) {
        upstream.clone_into(&mut self.state.lock().upstream);
    }

    pub fn set(&self, trap: Trap) {
        self.state.lock().trap = Some(trap);
    }

    pub fn is_down(&self) -> bool {
        self.state.lock().is_down
    }

    pub fn restore(&self) {
        self.state.lock().is_down = false;
    }

    /// How much the clients have sent.
    pub fn bytes_sent(&self) -> usize {
        self.state.lock().bytes_sent
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
    }
}

async fn relay(
    mut client: TcpStream,
    upstream: String,
    state: Arc<Mutex<State>>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(upstream).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let sprung = &Mutex::new(None);
    let requests = async {
        let (mut part, mut sent) = (Vec::with_capacity(64 << 10), Vec::new());
        while from_client.read_buf(&mut part).await? > 0 {
            {
                let mut state = state.lock();
                state.bytes_sent += part.len();
                sent.extend(part.iter().filter(|_| state.trap.is_some()));
                if let Some(trap) = state.trap.take_if(|trap| (trap.is_the_request)(&sent)) {
                    *sprung.lock() = Some(trap);
                    sent.clear();
                }
            }
            to_server.write_all(&part).await?;
            part.clear();
        }
        to_server.shutdown().await
    };
    let answers = async {
        let mut part = Vec::with_capacity(64 << 10);
        while from_server.read_buf(&mut part).await? > 0 {
            let trap: Option<Trap> = *sprung.lock();
            if trap.is_none_or(|trap| trap.delivers_answer) {
                to_client.write_all(&part).await?;
            }
            if trap.is_some() {
                let mut state = state.lock();
                state.is_down = true;
                state.connections.abort_all();
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            part.clear();
        }
        to_client.shutdown().await
    };
    tokio::try_join!(requests, answers).map(drop)
}
