//! A TCP proxy on loopback that a test can cut, or point elsewhere.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

pub struct Proxy {
    pub address: String,
    state: Arc<Mutex<(String, JoinSet<()>)>>,
    _listener: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn to(upstream: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let state = Arc::new(Mutex::new((upstream.to_owned(), JoinSet::new())));
        let shared = state.clone();
        let accept = async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let (upstream, connections) = &mut *shared.lock();
                let upstream = upstream.clone();
                connections.spawn(async move {
                    if let Ok(mut server) = TcpStream::connect(upstream).await {
                        tokio::io::copy_bidirectional(&mut client, &mut server).await.ok();
                    }
                });
            }
        };
        Self { address, state, _listener: AbortOnDropHandle::new(tokio::spawn(accept)) }
    }

    pub fn cut(&self) {
        self.state.lock().1.abort_all();
    }

    pub fn redirect(&self, upstream: &str) {
        upstream.clone_into(&mut self.state.lock().0);
    }
}
