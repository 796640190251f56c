//! An operation that the server has accepted: its events, and then its result.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use tonic::Code;

use crate::call::OperationRequest;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::follower::Follower;
use crate::proto::operation_event::Body;
use crate::proto::{
    CancelOperationRequest, GetOperationRequest, LogLine, OperationEvent, Outcome, outcome,
};

type Events = BoxStream<'static, Result<OperationEvent>>;

/// A [`Stream`] of an operation's events, with no heartbeat, gap or repeat.
///
/// A failed operation ends with its outcome like any other, and [`result`](Self::result) gives the
/// error. The stream has an error only if the operation can no longer be followed. Dropping this
/// does not stop the operation.
pub struct Operation<T> {
    client: Client,
    id: String,
    events: Events,
    ending: Option<Result<Outcome>>,
    output: fn(outcome::Result) -> Option<T>,
}

impl<T> Operation<T> {
    pub(crate) async fn start<R>(client: Client, mut request: R) -> Result<Self>
    where
        R: OperationRequest<Output = T>,
    {
        let is_detached = request.options_mut().detach;
        let mut follower = Follower::start(client.clone(), request);
        let first = follower.next().await?;
        let id = first.operation_id.clone();
        let first = stream::iter([Ok(first)]);
        let events =
            if is_detached { first.boxed() } else { first.chain(events_of(follower)).boxed() };
        Ok(Self { client, id, events, ending: None, output: R::output })
    }

    /// The id to watch, cancel or look it up by.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The next event, or `None` after the last. It is cancel safe, as in `tokio::select!`.
    pub async fn event(&mut self) -> Result<Option<OperationEvent>> {
        self.next().await.transpose()
    }

    /// The next log line, skipping other events. It is cancel safe too.
    pub async fn log_line(&mut self) -> Result<Option<LogLine>> {
        while let Some(event) = self.event().await? {
            if let Some(Body::Log(line)) = event.body {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    /// Asks the operation to stop. Its result tells how it ended, since it may finish first.
    ///
    /// The future borrows nothing, so another task may await it while this one reads events.
    pub fn cancel(&self) -> impl Future<Output = Result<()>> + Send + use<T> {
        let (mut operations, id) = (self.client.operations(), self.id.clone());
        async move {
            match operations.cancel_operation(CancelOperationRequest { id: id.clone() }).await {
                Ok(_) => Ok(()),
                Err(status) => Err(Error::from(status).in_operation(&id)),
            }
        }
    }

    /// Skips the remaining events, and gives the result or the operation's error.
    pub async fn result(mut self) -> Result<T> {
        while self.event().await?.is_some() {}
        let fail = |code, message: &str| Error::new(code, message).in_operation(&self.id);
        let Outcome { error, result } = self.ending.ok_or_else(|| {
            fail(Code::FailedPrecondition, "the operation is detached; watch it for its result")
        })??;
        if let Some(error) = error {
            return Err(Error::from_outcome(error, result).in_operation(&self.id));
        }
        result.and_then(self.output).ok_or_else(|| {
            fail(Code::Unimplemented, "it succeeded with a result new to this client; upgrade it")
        })
    }
}

impl Operation<outcome::Result> {
    pub(crate) async fn watch(client: Client, id: &str, after: u64) -> Result<Self> {
        // The events after `after` may tell neither the deadline nor the outcome.
        let id = id.to_owned();
        let found = client.operations().get_operation(GetOperationRequest { id: id.clone() }).await;
        let known = found?.into_inner().operation.unwrap_or_default();
        let ending = known.outcome.filter(|_| after == known.last_sequence).map(Ok);
        let events = events_of(Follower::attach(client.clone(), id.clone(), after, known.deadline));
        Ok(Self { client, id, events, ending, output: Some })
    }
}

impl<T> Stream for Operation<T> {
    type Item = Result<OperationEvent>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.ending.is_some() {
            return Poll::Ready(None);
        }
        let item = ready!(self.events.poll_next_unpin(context));
        self.ending = match &item {
            Some(Ok(OperationEvent { body: Some(Body::Outcome(outcome)), .. })) => {
                Some(Ok(outcome.clone()))
            }
            Some(Err(error)) => Some(Err(error.clone())),
            _ => None,
        };
        Poll::Ready(item)
    }
}

impl<T> fmt::Debug for Operation<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Operation").field("id", &self.id).finish_non_exhaustive()
    }
}

fn events_of(follower: Follower) -> Events {
    stream::unfold(follower, |mut follower| async move { Some((follower.next().await, follower)) })
        .boxed()
}
