//! A model's debug log, which has a websocket of its own and no RPC envelope.

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::{self, Bytes, Message};

use super::dial::TlsStream;
use super::upload::escape;
use super::wire::time;
use super::{Error, Model, Refusal, Timing};

const METHOD: &str = "the debug log";

pub struct LogFilter {
    /// How many past lines to start with. Zero means the whole log.
    pub backlog: u32,
    pub follow: bool,
    pub level: Option<String>,
    /// The applications, units and machines to include. An empty list means all.
    pub sources: Vec<String>,
    pub modules: Vec<String>,
    pub since: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LogRecord {
    tag: String,
    #[serde(rename = "ts", deserialize_with = "time")]
    pub time: Option<Timestamp>,
    #[serde(rename = "sev")]
    pub level: String,
    #[serde(rename = "mod")]
    pub module: String,
    #[serde(rename = "msg")]
    pub message: String,
}

pub struct DebugLog {
    socket: WebSocketStream<TlsStream>,
    filter: LogFilter,
    timing: Timing,
}

impl Model {
    pub async fn debug_log(&self, filter: LogFilter) -> Result<DebugLog, Error> {
        #[derive(Deserialize)]
        struct LoginInfo {
            error: Option<Refusal>,
        }
        let access = self.link.host().await?;
        let headers = &access.headers().await?;
        let path = &format!("/model/{}/log?{}", self.uuid, filter.query());
        let handshake = |endpoint, stream| async move {
            let open = async {
                let mut request = format!("wss://{endpoint}{path}").into_client_request()?;
                request.headers_mut().extend(headers.clone());
                tokio_tungstenite::client_async(request, stream).await
            };
            open.await.map_err(|error| error.to_string())
        };
        let (socket, _) = access.dialer.connect(handshake).await?;

        let mut log = DebugLog { socket, filter, timing: access.timing };
        // A refusal, even of the password, comes as the first message.
        match log.read_promptly::<LoginInfo>().await? {
            Some(LoginInfo { error: None }) => Ok(log),
            Some(LoginInfo { error: Some(refusal) }) => Err(refusal.of(METHOD)),
            None => Err(cut("it was closed at once")),
        }
    }
}

impl DebugLog {
    /// Returns the next record, or `None` at the end of a log that is not being followed.
    pub async fn next(&mut self) -> Result<Option<LogRecord>, Error> {
        loop {
            let record: Option<LogRecord> = if self.filter.follow {
                Some(self.read_patiently().await?)
            } else {
                self.read_promptly().await?
            };
            if record.as_ref().is_none_or(|record| self.filter.admits(record)) {
                return Ok(record);
            }
        }
    }

    async fn read_promptly<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Error> {
        let limit = self.timing.call_timeout;
        timeout(limit, self.read()).await.unwrap_or_else(|_| Err(silent(limit)))
    }

    /// Reads with no timeout. The controller need not answer a ping here, but sending one is enough
    /// to detect a dead socket.
    async fn read_patiently<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        let interval = self.timing.ping_interval;
        loop {
            if let Ok(read) = timeout(interval, self.read()).await {
                return read?.ok_or_else(|| cut("the controller closed it"));
            }
            let ping = timeout(interval, self.socket.send(Message::Ping(Bytes::new()))).await;
            ping.map_err(|_| silent(interval))?.map_err(cut)?;
        }
    }

    async fn read<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Error> {
        loop {
            let data = match self.socket.next().await {
                Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => message.into_data(),
                // Juju may end a log by closing the connection, with no closing frame.
                None
                | Some(Ok(Message::Close(_)))
                | Some(Err(tungstenite::Error::Protocol(
                    ProtocolError::ResetWithoutClosingHandshake,
                ))) => return Ok(None),
                Some(Ok(_)) => continue,
                Some(Err(error)) => return Err(cut(error)),
            };
            return serde_json::from_slice(&data).map(Some).map_err(|_| Error::Malformed {
                method: METHOD,
                cause: "a message is not a log record".to_owned(),
            });
        }
    }
}

impl LogFilter {
    /// The last lines that one unit or machine has written.
    pub fn last(source: &str, lines: u32) -> Self {
        let sources = vec![source.to_owned()];
        Self {
            backlog: lines,
            follow: false,
            level: None,
            sources,
            modules: Vec::new(),
            since: None,
        }
    }

    fn query(&self) -> String {
        let mut pairs = vec![match self.backlog {
            0 => ("replay", "true".to_owned()),
            lines => ("backlog", lines.to_string()),
        }];
        pairs.push(("noTail", (!self.follow).to_string()));
        pairs.extend(self.level.iter().map(|level| ("level", level.to_uppercase())));
        pairs.extend(self.since.map(|time| ("startTime", time.to_string())));
        let patterns = self.sources.iter().flat_map(|source| tag_patterns(source));
        pairs.extend(patterns.map(|pattern| ("includeEntity", pattern)));
        pairs.extend(self.modules.iter().map(|module| ("includeModule", module.clone())));
        let pairs = pairs.iter().map(|(key, value)| format!("{key}={}", escape(value)));
        pairs.collect::<Vec<_>>().join("&")
    }

    /// Juju matches an application's units by prefix, so `db` would bring `db-admin`'s lines too.
    fn admits(&self, record: &LogRecord) -> bool {
        let source = record.source();
        let application = match source.split_once('/') {
            Some((application, _)) if record.tag.starts_with("unit-") => application,
            _ => record.tag.strip_prefix("application-").unwrap_or(&source),
        };
        self.sources.is_empty()
            || self.sources.iter().any(|wanted| *wanted == source || wanted == application)
    }
}

impl LogRecord {
    /// A unit's name or a machine's id, or else the writer's tag.
    pub fn source(&self) -> String {
        let unit = self.tag.strip_prefix("unit-").and_then(|rest| rest.rsplit_once('-'));
        match (unit, self.tag.strip_prefix("machine-")) {
            (Some((application, number)), _) => format!("{application}/{number}"),
            (_, Some(machine)) => machine.replace('-', "/"),
            _ => self.tag.clone(),
        }
    }
}

fn tag_patterns(source: &str) -> Vec<String> {
    let dashed = source.replace('/', "-");
    if source.starts_with(|first: char| first.is_ascii_digit()) {
        vec![format!("machine-{dashed}")]
    } else if source.contains('/') {
        vec![format!("unit-{dashed}")]
    } else {
        // The operator of a pod-spec charm logs as its application.
        vec![format!("unit-{source}-*"), format!("application-{source}")]
    }
}

fn cut(cause: impl ToString) -> Error {
    Error::NoAnswer { method: METHOD, cause: cause.to_string() }
}

fn silent(limit: Duration) -> Error {
    cut(format!("none came in {limit:?}"))
}
