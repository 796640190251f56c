//! Follows an operation to its end, reconnecting whenever the stream breaks. A new stream resumes
//! after the last event that was printed.

use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use tonic::{Code, Response, Status, Streaming};
use tonic_types::StatusExt;

use super::{Client, explain};
use crate::cli::output::{EventPrinter, Format, complain, describe_diagnosis};
use crate::cli::refusal::Refusal;
use crate::failure::Reason;
use crate::proto::operation_event::Body;
use crate::proto::{self, OperationError, OperationEvent, Outcome, WatchOperationRequest, outcome};

/// The minimum time to keep reconnecting. The client also keeps trying until the
/// operation's deadline.
const MIN_RECONNECT_TIME: Duration = Duration::from_secs(10);
/// How long a request is sent again after the server has said that it may have been admitted.
const DOUBT_TIME: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(250);

type Opened = Result<Response<Streaming<OperationEvent>>, Status>;

/// How far an operation has been followed.
#[derive(Default)]
struct Cursor {
    id: Option<String>,
    sequence: u64,
    deadline: Option<Timestamp>,
    /// When the stream broke. It is cleared by the next event.
    cut_at: Option<Instant>,
    /// The operation that the server may have stored, until an event settles that.
    in_doubt: Option<String>,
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
        let outcome = self.follow_with(EventPrinter::new(self.format), detach, start).await?;
        self.conclude(outcome).map(drop)
    }

    /// Like `follow`, but leaves the outcome to the caller. That of a detached operation is empty.
    pub async fn follow_with<F>(
        &self,
        mut printer: EventPrinter,
        detach: bool,
        start: impl Fn() -> F,
    ) -> anyhow::Result<Outcome>
    where
        F: Future<Output = Opened>,
    {
        let mut cursor = Cursor::default();
        tokio::select! {
            ended = self.follow_from(&mut cursor, &mut printer, detach, start) => ended,
            Ok(()) = tokio::signal::ctrl_c() => match cursor.id {
                Some(id) => bail!("interrupted, but the operation goes on; use `charmline \
                    operations watch {id}` or `charmline operations cancel {id}`"),
                None => bail!("interrupted; see whether it started with `charmline operations list`"),
            },
        }
    }

    /// Runs an operation without printing it, and gives its warnings and its result.
    pub async fn follow_silently<F>(
        &self,
        start: impl Fn() -> F,
    ) -> anyhow::Result<(Vec<String>, Option<outcome::Result>)>
    where
        F: Future<Output = Opened>,
    {
        let mut printer = EventPrinter::silent();
        let outcome = self.follow_from(&mut Cursor::default(), &mut printer, false, start).await?;
        let result = self.conclude(outcome)?;
        Ok((printer.held_warnings.unwrap_or_default(), result))
    }

    /// The result of an operation that has succeeded. Otherwise it prints the diagnosis.
    pub fn conclude(
        &self,
        Outcome { error, result }: Outcome,
    ) -> anyhow::Result<Option<outcome::Result>> {
        let Some(OperationError { message, reason, diagnosis, .. }) = error else {
            return Ok(result);
        };
        if let Some(diagnosis) = diagnosis.filter(|_| self.format != Format::Json) {
            complain(describe_diagnosis(&diagnosis));
        }
        Err(Refusal { message, reason, field: None }.into())
    }

    async fn follow_from<F>(
        &self,
        cursor: &mut Cursor,
        printer: &mut EventPrinter,
        detach: bool,
        start: impl Fn() -> F,
    ) -> anyhow::Result<Outcome>
    where
        F: Future<Output = Opened>,
    {
        loop {
            let opened = match &cursor.id {
                Some(id) => self.attach(id, cursor.sequence).await,
                None => start().await,
            };
            let cause = match cursor.read(opened, detach, printer).await? {
                Ok(Ending::Detached) => return Ok(Outcome::default()),
                Ok(Ending::Outcome(outcome)) => return Ok(*outcome),
                Ok(Ending::Closed) => "the stream ended early".to_owned(),
                Err(status) if cursor.is_disconnect(&status) => status.message().to_owned(),
                Err(status) => return Err(explain(status)),
            };
            if cursor.cut_at.is_none() {
                printer.notice(&format!("lost the server ({cause}); attaching again"));
            }
            if cursor.should_give_up() {
                match cursor.id.as_ref().or(cursor.in_doubt.as_ref()) {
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

    /// Opens an endless stream again after `cut`, for as long as the cause is an outage.
    pub async fn reopen<T, F>(
        &self,
        mut cut: Option<Status>,
        open: impl Fn() -> F,
    ) -> anyhow::Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut has_complained = false;
        loop {
            let cause = match cut {
                Some(status) if status.code() != Code::Unavailable && !is_broken(&status) => {
                    return Err(explain(status));
                }
                Some(status) => status.message().to_owned(),
                None => "it ended".to_owned(),
            };
            if !std::mem::replace(&mut has_complained, true) {
                complain(format_args!("lost the stream ({cause}); connecting again"));
            }
            sleep(PAUSE).await;
            cut = match open().await {
                Ok(stream) => return Ok(stream.into_inner()),
                Err(status) => Some(status),
            };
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
        loop {
            let event = match events.message().await {
                Ok(Some(event)) => event,
                ended => return Ok(ended.map(|_| Ending::Closed)),
            };
            self.cut_at = None;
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

    /// Whether the status leaves open what became of the operation.
    fn is_disconnect(&mut self, status: &Status) -> bool {
        let Some(mut info) = status.get_details_error_info() else { return is_broken(status) };
        if info.reason == Reason::AdmissionUnknown.as_str() {
            self.in_doubt = info.metadata.remove("operation_id");
            self.deadline = self.deadline.or(Timestamp::now().checked_add(DOUBT_TIME).ok());
            return true;
        }
        // After a cut, a server without its store cannot tell whether the first try was admitted.
        let may_have_started =
            self.cut_at.is_some() && info.reason == Reason::StoreUnavailable.as_str();
        info.reason == Reason::ShuttingDown.as_str()
            || may_have_started
            || self.id.is_some() && status.code() == Code::Unavailable
    }
}

/// The server attaches a reason to its own statuses, while a broken connection appears under
/// several codes.
fn is_broken(status: &Status) -> bool {
    status.get_details_error_info().is_none()
        && matches!(
            status.code(),
            Code::Unavailable | Code::Unknown | Code::Internal | Code::Cancelled
        )
}
