//! Calling a controller or a cluster from an operation, through outages and crashes.
//!
//! Nothing here counts tries or gives up. The operation's one deadline does that.

use std::fmt::Display;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use juju::{Error, Refusal};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use crate::operations::{Operation, Step, Update};
use crate::proto::Progress;

pub const CONTROLLER: &str = "controller";
const CLUSTER: &str = "cluster";
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Tells watchers that the controller or the cluster is away, and when it is back.
pub struct Outage<'a> {
    operation: &'a Operation,
    subject: &'static str,
    pauses: ExponentialBackoff,
}

impl<'a> Outage<'a> {
    pub fn of(operation: &'a Operation) -> Self {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(LONGEST_PAUSE)
            .with_jitter()
            .without_max_times();
        Self { operation, subject: CONTROLLER, pauses: pauses.build() }
    }

    pub fn of_host(operation: &'a Operation) -> Self {
        Self { subject: "host", ..Self::of(operation) }
    }

    /// Passes on a reading, or nothing if the controller is away.
    pub async fn screen<T>(&self, reading: Result<T, Error>) -> Result<Option<T>, Error> {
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
        self.operation
            .commit(Update::new().progress([outage(self.subject.to_owned(), error)]))
            .await;
    }

    pub async fn report_and_pause(&mut self, error: &impl Display) {
        self.report(error).await;
        sleep(self.pauses.next().unwrap_or(LONGEST_PAUSE)).await;
    }

    pub async fn end(&self) {
        if self.operation.is_pending(self.subject) {
            self.operation
                .commit(Update::new().progress([recovery(self.subject.to_owned())]))
                .await;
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

/// Repeats a call that is safe to repeat, until the controller gives a lasting answer.
pub async fn persist<T, F>(operation: &Operation, call: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    outlast(Outage::of(operation), Error::is_transient, call).await
}

/// Like [`persist`], for a call to an API server.
pub async fn persist_on_cluster<T, F>(
    operation: &Operation,
    call: impl FnMut() -> F,
) -> Result<T, kubernetes::Error>
where
    F: Future<Output = Result<T, kubernetes::Error>>,
{
    let outage = Outage { subject: CLUSTER, ..Outage::of(operation) };
    outlast(outage, kubernetes::Error::is_transient, call).await
}

async fn outlast<T, E: Display, F: Future<Output = Result<T, E>>>(
    mut outage: Outage<'_>,
    is_transient: fn(&E) -> bool,
    mut call: impl FnMut() -> F,
) -> Result<T, E> {
    loop {
        match call().await {
            Err(error) if is_transient(&error) => outage.report_and_pause(&error).await,
            answer => {
                outage.end().await;
                return answer;
            }
        }
    }
}

/// Makes a change once, as a journalled step.
///
/// Whenever an earlier try may have worked, because a reply was lost or the server crashed,
/// `look` is asked for its result before `act` is called again.
pub async fn reconcile<T, L, A>(
    operation: &Operation,
    step: &str,
    look: impl Fn() -> L,
    act: impl Fn() -> A,
) -> Result<T, Error>
where
    T: Serialize + DeserializeOwned,
    L: Future<Output = Result<Option<T>, Error>>,
    A: Future<Output = Result<T, Error>>,
{
    let mut in_doubt = match operation.step(step) {
        Step::Done(result) => return Ok(result),
        Step::Intended => true,
        Step::Fresh => {
            operation.shield(operation.commit(Update::new().intend(step))).await;
            false
        }
    };
    let mut outage = Outage::of(operation);
    let result = loop {
        if in_doubt && let Some(found) = persist(operation, &look).await? {
            break Ok(found);
        }
        match operation.shield(act()).await {
            Err(error) if error.is_transient() => {
                in_doubt |= error.may_have_acted();
                outage.report_and_pause(&error).await;
            }
            // The earlier try may have landed just after the look.
            Err(error) if in_doubt && error.is(Refusal::is_already_exists) => {
                break persist(operation, &look).await?.ok_or(error);
            }
            answer => break answer,
        }
    };
    let update = match &result {
        Ok(result) => Update::new().done(step, result),
        Err(error) if error.may_have_acted() => Update::new(),
        Err(_) => Update::new().withdraw(step),
    };
    operation.commit(update).await;
    outage.end().await;
    operation.heard();
    result
}
