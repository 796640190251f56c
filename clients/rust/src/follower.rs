//! Reads an operation's events, attaching again whenever the stream is cut.

use std::time::{Duration, SystemTime};

use prost_types::Timestamp;
use tokio::time::{Instant, sleep};
use tonic::{Code, Status, Streaming};
use tonic_types::StatusExt;

use crate::call::{Opening, OperationRequest};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::proto::operation_event::Body;
use crate::proto::{OperationEvent, WatchOperationRequest};

/// The least time for which to keep trying without the server. Before its deadline, an operation
/// is never given up.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(250);
/// How long a request is sent again once the server has said that it may have been admitted.
const DOUBT_TIME: Duration = Duration::from_secs(60);

type Sender = Box<dyn Fn(&Client) -> Opening + Send>;

pub struct Follower {
    client: Client,
    /// Sends the request, for as long as no event has named the operation.
    request: Option<Sender>,
    stream: Option<Streaming<OperationEvent>>,
    id: String,
    sequence: u64,
    deadline: Option<Timestamp>,
    /// When the stream was cut, unless it has delivered since.
    cut_at: Option<Instant>,
}

impl Follower {
    /// The request may be sent several times, so it must carry a request id.
    pub fn start(client: Client, request: impl OperationRequest) -> Self {
        Self {
            request: Some(Box::new(move |client| request.clone().send(client))),
            ..Self::attach(client, String::new(), 0, None)
        }
    }

    pub fn attach(client: Client, id: String, sequence: u64, deadline: Option<Timestamp>) -> Self {
        Self { client, request: None, stream: None, id, sequence, deadline, cut_at: None }
    }

    /// The next event that is not a heartbeat. There is none after the outcome.
    pub async fn next(&mut self) -> Result<OperationEvent> {
        loop {
            match self.read().await {
                Ok(OperationEvent { body: Some(Body::Heartbeat(_)), .. }) => self.cut_at = None,
                Ok(event) => {
                    self.advance_to(&event);
                    return Ok(event);
                }
                Err(status) if !self.is_cut(&status) => {
                    return Err(Error::from(status).in_operation(&self.id));
                }
                Err(status) if self.is_hopeless() => return Err(self.lost(&status)),
                Err(_) => sleep(PAUSE).await,
            }
        }
    }

    /// Keeps the stream only if it delivers.
    async fn read(&mut self) -> Result<OperationEvent, Status> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => self.open().await?.into_inner(),
        };
        let event = stream.message().await?;
        self.stream = event.is_some().then_some(stream);
        event.ok_or_else(|| Status::unavailable("the stream ended early"))
    }

    fn open(&self) -> Opening {
        if let Some(send) = &self.request {
            return send(&self.client);
        }
        let request = WatchOperationRequest { id: self.id.clone(), after_sequence: self.sequence };
        let mut operations = self.client.operations();
        Box::pin(async move { operations.watch_operation(request).await })
    }

    fn advance_to(&mut self, event: &OperationEvent) {
        self.id.clone_from(&event.operation_id);
        (self.request, self.sequence, self.cut_at) = (None, event.sequence, None);
        if let Some(Body::Started(started)) = &event.body {
            self.deadline = started.deadline;
        }
    }

    /// Whether the status says nothing about the operation. The server gives a reason with each of
    /// its own, and a broken connection shows under several codes.
    fn is_cut(&mut self, status: &Status) -> bool {
        match status.get_details_error_info() {
            Some(mut info) if info.reason == "ADMISSION_UNKNOWN" => {
                self.id = info.metadata.remove("operation_id").unwrap_or_default();
                self.deadline.get_or_insert_with(|| (SystemTime::now() + DOUBT_TIME).into());
                true
            }
            // After a cut, a server without its store cannot tell whether the first try was admitted.
            Some(info) if info.reason == "STORE_UNAVAILABLE" && self.cut_at.is_some() => true,
            Some(info) => {
                info.reason == "SHUTTING_DOWN"
                    || self.request.is_none() && status.code() == Code::Unavailable
            }
            None => matches!(
                status.code(),
                Code::Unavailable | Code::Unknown | Code::Internal | Code::Cancelled
            ),
        }
    }

    fn is_hopeless(&mut self) -> bool {
        let deadline = self.deadline.and_then(|deadline| SystemTime::try_from(deadline).ok());
        let is_overdue = deadline.is_none_or(|deadline| deadline < SystemTime::now());
        self.cut_at.get_or_insert_with(Instant::now).elapsed() > PATIENCE && is_overdue
    }

    fn lost(&self, status: &Status) -> Error {
        let remedy = match self.request {
            Some(_) => "see whether the operation started with ListOperations",
            None => "see how the operation ended with GetOperation",
        };
        let message = format!("lost the server ({}); {remedy}", status.message());
        Error::new(Code::Unavailable, message).in_operation(&self.id)
    }
}
