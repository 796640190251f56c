//! The evidence that comes with a failure.
//!
//! A workflow is dropped when its time is up, so it says beforehand how the evidence is gathered.

use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::{Instant, timeout_at};

use super::Operation;
use crate::caller::Role;
use crate::failure::Failure;
use crate::proto::{Diagnosis, Outcome};

const GATHERING_LIMIT: Duration = Duration::from_secs(5);
/// The time to put together what has been read by the deadline.
const MARGIN: Duration = Duration::from_millis(250);

/// Gathers what it can before a deadline.
pub type Diagnoser = Box<dyn FnOnce(Instant) -> BoxFuture<'static, Diagnosis> + Send>;

impl Operation {
    /// Says how to explain a failure from now on.
    pub fn prepare_diagnosis(&self, diagnoser: Option<Diagnoser>) {
        *self.diagnoser.lock() = diagnoser;
    }

    /// Adds the evidence to a failure. It stops short of the operation's limits, since a timeout
    /// would hide the failure.
    pub async fn diagnosed(&self, failure: Failure) -> Failure {
        let limit = GATHERING_LIMIT.min(self.time_left().saturating_sub(MARGIN * 2));
        self.expect_silence_until(Instant::now() + limit + MARGIN);
        self.diagnosed_within(failure, limit).await
    }

    pub(super) async fn diagnosed_at_expiry(&self, failure: Failure) -> Failure {
        self.diagnosed_within(failure, GATHERING_LIMIT).await
    }

    async fn diagnosed_within(&self, failure: Failure, limit: Duration) -> Failure {
        let Some(diagnose) = self.diagnoser.lock().take() else { return failure };
        let deadline = Instant::now() + limit;
        let diagnosis = timeout_at(deadline + MARGIN, diagnose(deadline)).await;
        Failure { diagnosis: diagnosis.ok().map(Box::new), ..failure }
    }
}

/// Takes out the logs, unless the reader could stream them anyway.
pub(super) fn withhold_logs(outcome: &mut Outcome, reader: Role) {
    let diagnosis = outcome.error.as_mut().and_then(|error| error.diagnosis.as_mut());
    if let Some(diagnosis) = diagnosis.filter(|_| reader < Role::Operator) {
        for finding in &mut diagnosis.findings {
            finding.log_withheld = !std::mem::take(&mut finding.log).is_empty();
        }
    }
}
