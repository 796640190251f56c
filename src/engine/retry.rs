//! Retries an operation's calls through outages and crashes.
//!
//! Nothing here limits the number of retries. The operation's deadline does that.

use std::fmt::Display;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder, Retryable};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use super::{Operation, Step, Update};
use crate::proto::Progress;

const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// What the engine must know of an error to decide whether its call can be made again.
pub trait CallError: Display {
    /// What is unavailable during an outage, such as `controller`.
    const SUBJECT: &'static str;

    fn is_transient(&self) -> bool;
    fn may_have_acted(&self) -> bool;
    fn is_already_exists(&self) -> bool;
}

impl Operation {
    /// Retries a read until it succeeds or fails with an error that is not transient.
    pub async fn retry_read<T, E: CallError, F>(&self, mut call: impl FnMut() -> F) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>>,
    {
        let mut outage = Outage::of(self, E::SUBJECT);
        loop {
            match call().await {
                Err(error) if error.is_transient() => outage.report_and_pause(&error).await,
                answer => {
                    outage.end().await;
                    return answer;
                }
            }
        }
    }

    /// Retries an idempotent change as `retry_read` does, and shields each attempt.
    pub async fn retry_write<T, E: CallError, F>(&self, mut call: impl FnMut() -> F) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>>,
    {
        self.retry_read(|| self.shield(call())).await
    }

    /// Makes a change once, as a journalled step.
    ///
    /// Whenever an earlier try may have worked, because a reply was lost or the server crashed,
    /// `look` is asked for its result before `act` is called again.
    pub async fn reconcile<T, E, L, A>(
        &self,
        step: &str,
        look: impl Fn() -> L,
        act: impl Fn() -> A,
    ) -> Result<T, E>
    where
        T: Serialize + DeserializeOwned,
        E: CallError,
        L: Future<Output = Result<Option<T>, E>>,
        A: Future<Output = Result<T, E>>,
    {
        let mut in_doubt = match self.step(step) {
            Step::Done(result) => return Ok(result),
            Step::Intended => true,
            Step::Fresh => {
                self.shield(self.commit(Update::new().intend(step))).await;
                false
            }
        };
        let mut outage = Outage::of(self, E::SUBJECT);
        let result = loop {
            if in_doubt && let Some(found) = self.retry_read(&look).await? {
                break Ok(found);
            }
            match self.shield(act()).await {
                Err(error) if error.is_transient() => {
                    in_doubt |= error.may_have_acted();
                    outage.report_and_pause(&error).await;
                }
                // The earlier attempt may have taken effect just after `look` ran.
                Err(error) if in_doubt && error.is_already_exists() => {
                    break self.retry_read(&look).await?.ok_or(error);
                }
                answer => break answer,
            }
        };
        let update = match &result {
            Ok(result) => Update::new().done(step, result),
            Err(error) if error.may_have_acted() => Update::new(),
            Err(_) => Update::new().withdraw(step),
        };
        self.commit(update).await;
        outage.end().await;
        self.note_activity();
        result
    }
}

/// Tells watchers that something the operation needs is unavailable, and when it is back.
pub struct Outage<'a> {
    operation: &'a Operation,
    subject: &'static str,
    pauses: ExponentialBackoff,
}

impl<'a> Outage<'a> {
    pub fn of(operation: &'a Operation, subject: &'static str) -> Self {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(LONGEST_PAUSE)
            .with_jitter()
            .without_max_times();
        Self { operation, subject, pauses: pauses.build() }
    }

    /// Passes on the result of a read. A transient error is reported as an outage, and gives
    /// `None`.
    pub async fn screen<T, E: CallError>(&self, reading: Result<T, E>) -> Result<Option<T>, E> {
        match reading {
            Err(error) if error.is_transient() => {
                self.report(&error).await;
                Ok(None)
            }
            answer => {
                self.end().await;
                answer.map(Some)
            }
        }
    }

    async fn report(&self, error: &impl Display) {
        let progress = outage(self.subject.to_owned(), error);
        self.operation.commit(Update::new().progress([progress])).await;
    }

    pub async fn report_and_pause(&mut self, error: &impl Display) {
        self.report(error).await;
        sleep(self.pauses.next().unwrap_or(LONGEST_PAUSE)).await;
    }

    pub async fn end(&self) {
        if self.operation.is_pending(self.subject) {
            let progress = recovery(self.subject.to_owned());
            self.operation.commit(Update::new().progress([progress])).await;
        }
    }
}

pub fn outage(subject: String, cause: &impl Display) -> Progress {
    let message = format!("unavailable, so earlier status may be out of date ({cause})");
    Progress { subject, message, pending: true, detail: None }
}

pub fn recovery(subject: String) -> Progress {
    Progress { subject, message: "available again".to_owned(), pending: false, detail: None }
}

/// Retries a call to the store for as long as it fails with a transient error.
pub(super) async fn retry_store<T, F>(call: impl FnMut() -> F) -> Result<T, store::Error>
where
    F: Future<Output = Result<T, store::Error>>,
{
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(LONGEST_PAUSE)
        .without_max_times();
    call.retry(backoff)
        .when(store::Error::is_transient)
        .notify(|error, _| tracing::warn!(%error, "waiting for the store"))
        .await
}
