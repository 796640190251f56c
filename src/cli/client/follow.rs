//! Follows an operation to its end, reconnecting whenever the stream breaks. A new stream resumes
//! after the last event that was printed.

use std::time::Duration;

use anyhow::{anyhow, bail};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use tonic::{Code, Response, Status, Streaming};
use tonic_types::StatusExt;

use super::{Client, explain};
use crate::cli::output::EventPrinter;
use crate::failure::Reason;
use crate::proto::operation_event::Body;
use crate::proto::{self, OperationEvent, Outcome, WatchOperationRequest};

/// The minimum time to keep reconnecting. The client also keeps trying until the
/// operation's deadline.
const MIN_RECONNECT_TIME: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(250);

type Opened = Result<Response<Streaming<OperationEvent>>, Status>;

/// How far an operation has been followed.
#[derive(Default)]
struct Cursor {
    id: Option<String>,
    sequence: u64,
    deadline: Option<Timestamp>,
    /// When the stream broke. It is cleared once a new stream opens.
    cut_at: Option<Instant>,
}

enum Ending {
    Outcome(Box<Outcome>),
    Detached,
    /// The stream closed with OK and no outcome.
    Closed,
}

impl Client {
    /// Starts an operation and prints its events. `start` is called again if the first event
    /// never arrives, so its request must carry a request id.
    pub async fn follow<F>(&self, detach: bool, start: impl Fn() -> F) -> anyhow::Result<()>
    where
        F: Future<Output = Opened>,
    {
        let (mut cursor, mut printer) = (Cursor::default(), EventPrinter::new(self.format));
        tokio::select! {
            ended = self.follow_from(&mut cursor, &mut printer, detach, start) => ended,
            Ok(()) = tokio::signal::ctrl_c() => match cursor.id {
                Some(id) => bail!("interrupted, but the operation goes on; use `charmline \
                    operations watch {id}` or `charmline operations cancel {id}`"),
                None => bail!("interrupted; see whether it started with `charmline operations list`"),
            },
        }
    }

    async fn follow_from<F>(
        &self,
        cursor: &mut Cursor,
        printer: &mut EventPrinter,
        detach: bool,
        start: impl Fn() -> F,
    ) -> anyhow::Result<()>
    where
        F: Future<Output = Opened>,
    {
        loop {
            let opened = match &cursor.id {
                Some(id) => self.attach(id, cursor.sequence).await,
                None => start().await,
            };
            let cause = match cursor.read(opened, detach, printer).await? {
                Ok(Ending::Detached) => return Ok(()),
                Ok(Ending::Outcome(outcome)) => {
                    return outcome.error.map_or(Ok(()), |error| {
                        Err(anyhow!("{} [{}]", error.message, error.reason))
                    });
                }
                Ok(Ending::Closed) => "the stream ended early".to_owned(),
                Err(status) if is_disconnect(&status, cursor.id.is_some()) => {
                    status.message().to_owned()
                }
                Err(status) => return Err(explain(status)),
            };
            if cursor.cut_at.is_none() {
                printer.notice(&format!("lost the server ({cause}); attaching again"));
            }
            if cursor.should_give_up() {
                match &cursor.id {
                    Some(id) => bail!(
                        "lost the server ({cause}); see how it ended with `charmline operations \
                         get {id}`"
                    ),
                    None => bail!(
                        "lost the server ({cause}); see whether it started with `charmline \
                         operations list`"
                    ),
                }
            }
            sleep(PAUSE).await;
        }
    }

    /// Prints an operation's events from the first.
    pub async fn watch(&self, id: &str) -> anyhow::Result<()> {
        self.follow(false, || self.attach(id, 0)).await
    }

    async fn attach(&self, id: &str, after_sequence: u64) -> Opened {
        self.operations()
            .watch_operation(WatchOperationRequest { id: id.to_owned(), after_sequence })
            .await
    }
}

impl Cursor {
    /// The outer error is from printing, and the inner from the stream.
    async fn read(
        &mut self,
        opened: Opened,
        detach: bool,
        printer: &mut EventPrinter,
    ) -> anyhow::Result<Result<Ending, Status>> {
        let mut events = match opened {
            Ok(response) => response.into_inner(),
            Err(status) => return Ok(Err(status)),
        };
        self.cut_at = None;
        loop {
            let event = match events.message().await {
                Ok(Some(event)) => event,
                ended => return Ok(ended.map(|_| Ending::Closed)),
            };
            printer.print(&event)?;
            (self.id, self.sequence) = (Some(event.operation_id), event.sequence);
            match event.body {
                _ if detach => return Ok(Ok(Ending::Detached)),
                Some(Body::Started(started)) => {
                    self.deadline = started.deadline.and_then(proto::from_timestamp)
                }
                Some(Body::Outcome(outcome)) => return Ok(Ok(Ending::Outcome(Box::new(outcome)))),
                _ => {}
            }
        }
    }

    fn should_give_up(&mut self) -> bool {
        let overdue = self.deadline.is_none_or(|deadline| deadline < Timestamp::now());
        self.cut_at.get_or_insert_with(Instant::now).elapsed() > MIN_RECONNECT_TIME && overdue
    }
}

/// Whether the status means a lost connection, and not a failed operation. The server attaches a
/// reason to its own statuses, while a broken connection appears under several codes.
fn is_disconnect(status: &Status, started: bool) -> bool {
    match status.get_details_error_info() {
        Some(info) => {
            info.reason == Reason::ShuttingDown.as_str()
                || started && status.code() == Code::Unavailable
        }
        None => matches!(
            status.code(),
            Code::Unavailable | Code::Unknown | Code::Internal | Code::Cancelled
        ),
    }
}
