//! One websocket, carrying many calls at once.
//!
//! A task owns the socket. It ends when the socket fails, a ping goes unanswered, nothing has
//! used it for a while, or the [`Connection`] is dropped.
//!
//! Every call has a timeout, and the calls in flight fail at once when the socket closes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use formats::complaints::without_values;
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message, Utf8Bytes};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::dial::{Dialer, TlsStream};
use super::wire::{Empty, Envelope, Facade, Method};
use super::{Error, Timing};

const PING: Method = Facade { name: "Pinger", versions: &[1] }.method("Ping");
pub(super) const MAX_REPLY_BYTES: usize = 64 << 20;
/// Larger replies are decoded off the async threads.
const SMALL_REPLY_BYTES: usize = 256 << 10;
const QUEUED_REQUESTS: usize = 64;

type Socket = WebSocketStream<TlsStream>;

pub struct Request<'a> {
    pub method: Method,
    pub version: u32,
    /// A watcher's id, which goes in the envelope.
    pub watcher: Option<&'a str>,
    pub params: &'a Value,
    pub limit: Duration,
}

pub struct Connection {
    calls: Arc<Calls>,
    _task: AbortOnDropHandle<()>,
}

struct Calls {
    outbox: mpsc::Sender<Message>,
    state: Mutex<State>,
}

struct State {
    last_id: u64,
    waiting: HashMap<u64, oneshot::Sender<Utf8Bytes>>,
    last_used: Instant,
    /// Why the socket closed.
    closed: Option<String>,
    /// The call whose reply was too large, if only one was waiting.
    overrun_by: Option<u64>,
}

impl Connection {
    pub async fn open(dialer: &Dialer, path: &str, timing: Timing) -> Result<Self, Error> {
        let config = WebSocketConfig::default()
            .read_buffer_size(16 << 10)
            .max_frame_size(Some(MAX_REPLY_BYTES))
            .max_message_size(Some(MAX_REPLY_BYTES));
        let handshake = |endpoint, stream| async move {
            let url = format!("wss://{endpoint}{path}");
            let upgraded =
                tokio_tungstenite::client_async_with_config(url, stream, Some(config)).await;
            upgraded.map(|(socket, _)| socket).map_err(|error| error.to_string())
        };
        let (sink, stream) = dialer.connect(handshake).await?.split();

        let (outbox, mut queued) = mpsc::channel(QUEUED_REQUESTS);
        let state = State {
            last_id: 0,
            waiting: HashMap::new(),
            last_used: Instant::now(),
            closed: None,
            overrun_by: None,
        };
        let calls = Arc::new(Calls { outbox, state: Mutex::new(state) });
        let served = calls.clone();
        let task = async move {
            let cause = tokio::select! {
                cause = served.read(stream) => cause,
                // The queue outlives the writer, so no call fails while the
                // connection still looks open.
                cause = write(sink, &mut queued) => cause,
                cause = served.ping(timing) => cause,
                cause = served.close_when_idle(timing.idle_timeout) => cause,
            };
            tracing::debug!(cause, "closed");
            served.state.lock().close(&cause);
        };
        let span = tracing::debug_span!(parent: None, "juju_connection", path);
        Ok(Self { calls, _task: AbortOnDropHandle::new(tokio::spawn(task.instrument(span))) })
    }

    pub fn is_open(&self) -> bool {
        self.calls.state.lock().closed.is_none()
    }

    pub async fn call<T>(&self, request: Request<'_>) -> Result<T, Error>
    where
        T: DeserializeOwned + Default + Send + 'static,
    {
        self.calls.state.lock().last_used = Instant::now();
        let call = telemetry::juju_call(request.method.facade.name, request.method.name);
        let reply = self.calls.call(request).await;
        call.end(reply.as_ref().err().map(Error::word));
        self.calls.state.lock().last_used = Instant::now();
        reply
    }
}

impl Calls {
    async fn call<T>(&self, request: Request<'_>) -> Result<T, Error>
    where
        T: DeserializeOwned + Default + Send + 'static,
    {
        let Request { method, version, watcher, params, limit } = request;
        let (id, reply) = self.state.lock().register()?;
        // Juju cannot cancel a call, so a reply that comes after the caller has left is dropped.
        let _registration = Registration { calls: self, id };

        let mut envelope = json!({
            "request-id": id, "type": method.facade.name, "version": version,
            "request": method.name, "params": params,
        });
        if let Some(watcher) = watcher {
            envelope["id"] = watcher.into();
        }
        tracing::trace!(id, facade = method.facade.name, method = method.name, "calling");
        let exchange = async {
            self.outbox.send(Message::text(envelope.to_string())).await.ok()?;
            reply.await.ok()
        };
        let cause = match timeout(limit, exchange).await {
            Ok(Some(text)) => return decode(method, text).await,
            Ok(None) if self.state.lock().overrun_by == Some(id) => {
                return Err(Error::TooLarge { method: method.name });
            }
            Ok(None) => self
                .state
                .lock()
                .closed
                .clone()
                .unwrap_or_else(|| "the connection closed".to_owned()),
            Err(_) => format!("none came in {limit:?}"),
        };
        Err(Error::NoAnswer { method: method.name, cause })
    }

    async fn read(&self, mut stream: SplitStream<Socket>) -> String {
        #[derive(Deserialize)]
        struct Addressed {
            #[serde(rename = "request-id")]
            id: u64,
        }
        loop {
            let text = match stream.next().await {
                Some(Ok(Message::Text(text))) => text,
                Some(Ok(Message::Close(_))) | None => {
                    return "the controller closed the connection".to_owned();
                }
                Some(Ok(_)) => continue,
                Some(Err(tungstenite::Error::Capacity(error))) => {
                    let mut state = self.state.lock();
                    state.overrun_by =
                        state.waiting.keys().copied().find(|_| state.waiting.len() == 1);
                    return format!("a reply was too large: {error}");
                }
                Some(Err(error)) => return format!("the connection broke: {error}"),
            };
            let Ok(Addressed { id }) = serde_json::from_str(&text) else {
                return "the controller sent something other than a reply".to_owned();
            };
            if let Some(caller) = self.state.lock().waiting.remove(&id) {
                caller.send(text).ok();
            }
        }
    }

    /// Detects a socket that died silently. Any reply, even a refusal, shows that it is alive.
    async fn ping(&self, timing: Timing) -> String {
        loop {
            tokio::time::sleep(timing.ping_interval).await;
            let limit = timing.ping_interval;
            let ping =
                Request { method: PING, version: 1, watcher: None, params: &json!({}), limit };
            if let Err(Error::NoAnswer { .. }) = self.call::<Empty>(ping).await {
                return format!("a ping got no answer in {limit:?}");
            }
        }
    }

    async fn close_when_idle(&self, idle_timeout: Duration) -> String {
        const CAUSE: &str = "the connection was idle";
        loop {
            let wake = {
                let (mut state, now) = (self.state.lock(), Instant::now());
                let expiry = state.last_used + idle_timeout;
                if expiry <= now && state.waiting.is_empty() {
                    // Closing under the same lock as the check keeps a new call from being lost.
                    state.close(CAUSE);
                    return CAUSE.to_owned();
                }
                if expiry > now { expiry } else { now + idle_timeout }
            };
            sleep_until(wake).await;
        }
    }
}

impl State {
    fn register(&mut self) -> Result<(u64, oneshot::Receiver<Utf8Bytes>), Error> {
        if let Some(cause) = &self.closed {
            return Err(Error::Unreachable(cause.clone()));
        }
        // Ids start at 1, as 0 switches the controller to an obsolete envelope.
        self.last_id += 1;
        let (sender, receiver) = oneshot::channel();
        self.waiting.insert(self.last_id, sender);
        Ok((self.last_id, receiver))
    }

    fn close(&mut self, cause: &str) {
        self.closed = Some(cause.to_owned());
        self.waiting.clear();
    }
}

struct Registration<'a> {
    calls: &'a Calls,
    id: u64,
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.calls.state.lock().waiting.remove(&self.id);
    }
}

async fn write(
    mut sink: SplitSink<Socket, Message>,
    queued: &mut mpsc::Receiver<Message>,
) -> String {
    while let Some(message) = queued.recv().await {
        if let Err(error) = sink.send(message).await {
            return format!("the connection broke: {error}");
        }
    }
    "the connection was dropped".to_owned()
}

async fn decode<T>(method: Method, text: Utf8Bytes) -> Result<T, Error>
where
    T: DeserializeOwned + Default + Send + 'static,
{
    let small = text.len() <= SMALL_REPLY_BYTES;
    let parse = move || {
        serde_json::from_str::<Envelope<T>>(&text)
            .map_err(|error| without_values(&error.to_string()))
    };
    let parsed = if small {
        parse()
    } else {
        tokio::task::spawn_blocking(parse).await.unwrap_or_else(|error| Err(error.to_string()))
    };
    let envelope = parsed.map_err(|cause| Error::Malformed { method: method.name, cause })?;
    if let Some(details) = envelope.redirect() {
        return Err(Error::Moved(details.clone().into()));
    }
    envelope.open().map_err(|refusal| refusal.of(method.name))
}
