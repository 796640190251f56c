//! A web server on loopback, with or without TLS, that remembers what it was asked.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use testing::certificates::{Pair, parameters};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

pub struct Web {
    /// With no slash at its end.
    pub origin: String,
    /// In PEM form. Empty without TLS.
    pub ca_certificate: String,
    state: Arc<Mutex<State>>,
    _listener: AbortOnDropHandle<()>,
}

#[derive(Clone)]
pub enum Page {
    File(Vec<u8>),
    Redirect(String),
    Status(u16),
    /// These bytes, and then an open connection on which nothing comes.
    Stalled(&'static str),
    /// These bytes, and then the end of the connection.
    Cut(&'static str),
    /// A body of no declared length, in pieces of this size for as long as it is read.
    Endless(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Visit {
    pub target: String,
    pub authorization: Option<String>,
}

#[derive(Default)]
struct State {
    pages: HashMap<String, Page>,
    required: Option<String>,
    visits: Vec<Visit>,
}

impl Web {
    pub async fn plain() -> Self {
        Self::start("http", String::new(), None).await
    }

    pub async fn secure() -> Self {
        let authority = Pair::self_signed(parameters("test CA"));
        Self::showing(&authority.issue(parameters("web")), &authority).await
    }

    pub async fn showing(own: &Pair, trusted: &Pair) -> Self {
        let identity = tls::Identity::from_pem(own.certificate.as_bytes(), own.key.as_bytes());
        let config = Arc::new(identity.unwrap().server(None).unwrap());
        Self::start("https", trusted.certificate.clone(), Some(config.into())).await
    }

    async fn start(scheme: &str, ca_certificate: String, tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("{scheme}://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::default());
        let shared = state.clone();
        let listen = async move {
            let mut connections = JoinSet::new();
            while let Ok((tcp, _)) = listener.accept().await {
                let (state, tls) = (shared.clone(), tls.clone());
                connections.spawn(async move {
                    match tls {
                        Some(tls) => answer(tls.accept(tcp).await?, &state).await,
                        None => answer(tcp, &state).await,
                    }
                });
            }
        };
        let _listener = AbortOnDropHandle::new(tokio::spawn(listen));
        Self { origin, ca_certificate, state, _listener }
    }

    pub fn url(&self, target: &str) -> String {
        format!("{}{target}", self.origin)
    }

    /// Gives the page's URL. Any other is 404.
    pub fn serve(&self, target: &str, page: Page) -> String {
        self.state.lock().pages.insert(target.to_owned(), page);
        self.url(target)
    }

    pub fn file(&self, target: &str, content: impl Into<Vec<u8>>) -> String {
        self.serve(target, Page::File(content.into()))
    }

    /// From now on, a request without this `Authorization` header gets 401.
    pub fn require(&self, authorization: &str) {
        self.state.lock().required = Some(authorization.to_owned());
    }

    /// The requests since this was last called.
    pub fn visits(&self) -> Vec<Visit> {
        std::mem::take(&mut self.state.lock().visits)
    }
}

async fn answer(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    state: &Mutex<State>,
) -> std::io::Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).await? > "\r\n".len() {}
    let target = head.split(' ').nth(1).unwrap_or_default().to_owned();
    let authorization = head.lines().find_map(|line| line.strip_prefix("authorization: "));
    let visit = Visit { target, authorization: authorization.map(str::to_owned) };
    let page = {
        let mut state = state.lock();
        state.visits.push(visit.clone());
        if state.required.is_some() && state.required != visit.authorization {
            Page::Status(401)
        } else {
            state.pages.get(&visit.target).cloned().unwrap_or(Page::Status(404))
        }
    };
    let whole = |status: u16, headers: &str, body: &[u8]| {
        let head =
            format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n", body.len());
        [head.as_bytes(), body].concat()
    };
    let response = match &page {
        Page::File(content) => whole(200, "", content),
        Page::Redirect(to) => whole(302, &format!("location: {to}\r\n"), b""),
        // As careless servers do, it quotes the request.
        Page::Status(status) => whole(*status, "", head.as_bytes()),
        Page::Stalled(text) | Page::Cut(text) => text.as_bytes().to_vec(),
        Page::Endless(_) => b"HTTP/1.1 200 OK\r\n\r\n".to_vec(),
    };
    stream.write_all(&response).await?;
    stream.flush().await?;
    match page {
        Page::Stalled(_) => std::future::pending().await,
        Page::Endless(size) => loop {
            stream.write_all(&vec![b'#'; size]).await?;
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        },
        _ => stream.shutdown().await,
    }
}
