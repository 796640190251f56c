//! The task that owns one operation, from its lease to its final event.
//!
//! A workflow that panics, or whose clean-up hangs, still ends its operation with an outcome.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use store::{Lease, NewOperation, OperationRow, StopRequest};
use telemetry::OperationKind;
use tokio::sync::{SetOnce, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::capacity::Slot;
use super::ownership::LeaseTerm;
use super::registry::Job;
use super::retry::retry_store;
use super::{Engine, Operation};
use crate::caller;
use crate::failure::Reason;
use crate::proto::Outcome;

/// How long a shielded call may outlast an interruption. After a timeout, the shorter grace
/// applies.
pub(super) const SHIELD_GRACE: Duration = Duration::from_secs(10);
pub(super) const SHIELD_GRACE_AT_EXPIRY: Duration = Duration::from_secs(1);
/// How far past the deadline a workflow's `interrupted` may run. Workflows set tighter limits too.
pub(super) const CLEAN_UP_LIMIT: Duration = Duration::from_secs(60);

/// How the rest of this process reaches a running operation. The store holds the truth.
pub(super) struct Signals {
    pub lease: Lease,
    pub lease_term: watch::Receiver<Option<LeaseTerm>>,
    pub kind: OperationKind,
    pub slot: Mutex<Option<Slot>>,
    /// Whether the operation may have taken over from others that have not ended yet.
    pub may_have_predecessor: bool,
    /// Fires when the lease is lost. The task must then end without storing anything more.
    pub fenced: CancellationToken,
    pub shutdown: CancellationToken,
    /// Fires when a forced operation wants this operation's locks, even if a cancel came first.
    pub takeover: CancellationToken,
    stop: SetOnce<StopRequest>,
    ending: AtomicBool,
}

/// What this process has only just stored, and so need not read back.
pub(super) struct Admitted {
    pub new: Arc<NewOperation>,
    pub took_over: bool,
}

impl Signals {
    /// Marks that the operation's final event is being stored.
    pub fn begin_ending(&self) {
        self.ending.store(true, Ordering::SeqCst);
    }

    pub fn is_ending(&self) -> bool {
        self.ending.load(Ordering::SeqCst)
    }

    /// The first request to stop says why the operation ends.
    pub fn stop(&self, request: StopRequest) {
        self.stop.set(request).ok();
        if request == StopRequest::Takeover {
            self.takeover.cancel();
        }
    }

    pub async fn stop_requested(&self) -> StopRequest {
        *self.stop.wait().await
    }
}

impl Engine {
    pub(super) fn spawn(
        self: &Arc<Self>,
        lease: Lease,
        kind: OperationKind,
        slot: Slot,
        admitted: Option<Admitted>,
    ) {
        let signals = Arc::new(Signals {
            kind,
            slot: Mutex::new(Some(slot)),
            may_have_predecessor: admitted.as_ref().is_none_or(|admitted| admitted.took_over),
            fenced: CancellationToken::new(),
            shutdown: self.shutdown.clone(),
            takeover: CancellationToken::new(),
            stop: SetOnce::new(),
            ending: AtomicBool::new(false),
            lease: lease.clone(),
            lease_term: self.lease_term.subscribe(),
        });
        {
            let mut running = self.running.lock();
            match running.get(&lease.operation_id) {
                Some(same) if same.lease == lease => return,
                // The lease was lost and regained before the old task noticed.
                Some(former) => former.fenced.cancel(),
                None => {}
            }
            running.insert(lease.operation_id.clone(), signals.clone());
        }

        let span = tracing::info_span!(parent: None, "operation", id = lease.operation_id, kind = kind.name);
        let (engine, id) = (self.clone(), lease.operation_id.clone());
        let task = async move {
            tokio::select! {
                () = engine.run(&lease, &signals, kind.name, admitted) => {}
                () = signals.fenced.cancelled() => tracing::warn!("another owner has taken over"),
                () = signals.shutdown.cancelled().then(|()| sleep(SHIELD_GRACE)) => {}
            }
            let mut running = engine.running.lock();
            if running.get(&lease.operation_id).is_some_and(|current| current.lease == lease) {
                running.remove(&lease.operation_id);
            }
        };
        // The caller was authorised when the operation was admitted.
        let task = caller::as_server(task);
        self.tasks.spawn(telemetry::operation(kind, &id, task).instrument(span));
    }

    /// The brief steps are boxed, so that an operation that is only waiting holds no room for them.
    async fn run(
        self: &Arc<Self>,
        lease: &Lease,
        signals: &Arc<Signals>,
        kind: &str,
        admitted: Option<Admitted>,
    ) {
        let load = || self.load(signals, admitted.as_ref());
        let (operation, plan) = match Box::pin(retry_store(load)).await {
            Ok((operation, Some(plan))) => (operation, plan),
            Ok((_, None)) => return tracing::warn!("another owner has ended the operation"),
            Err(error) => return Box::pin(self.decline(lease, error)).await,
        };
        drop(admitted);
        let job = match self.workflows.load(kind, &plan) {
            Ok(job) => job,
            Err(failure) => return Box::pin(self.decline(lease, failure)).await,
        };
        drop(plan);
        tracing::info!("running");
        let work = async {
            let conducted =
                AssertUnwindSafe(run_until_interrupted(&*job, &operation)).catch_unwind().await;
            let outcome = conducted.unwrap_or_else(|_| {
                Reason::Internal.because("the workflow crashed; see the server's log").into()
            });
            Box::pin(operation.finish(outcome)).await;
        };
        let released = async {
            operation.shutdown().await;
            operation.halt().await;
        };
        tokio::select! {
            biased;
            () = released => tracing::info!("left for another replica, or the next start"),
            () = work => {}
        }
    }

    /// The operation, and its plan unless it has ended.
    async fn load(
        self: &Arc<Self>,
        signals: &Arc<Signals>,
        admitted: Option<&Admitted>,
    ) -> Result<(Operation, Option<Vec<u8>>), store::Error> {
        let (store, id) = (&self.store, &signals.lease.operation_id);
        let (row, plan, journal) = match admitted {
            Some(Admitted { new, .. }) => {
                // A request to stop may have come before there was a task to signal.
                let row = OperationRow { stop_request: store.stop_request(id).await?, ..new.row() };
                (Some(row), Some(new.plan.clone()), HashMap::new())
            }
            None => tokio::try_join!(store.operation(id), store.plan(id), store.steps(id))?,
        };
        let row = row.ok_or(store::Error::Fenced)?;
        Ok((Operation::load(self, signals, row, journal).await?, plan))
    }
}

/// Races the workflow against the operation's limits and requests to stop.
async fn run_until_interrupted(job: &dyn Job, operation: &Operation) -> Outcome {
    let why = {
        let mut run = pin!(async {
            operation.await_predecessors().await;
            job.run(operation).await.unwrap_or_else(Outcome::from)
        });
        // Interruption comes first, so that an operation that expired while no server ran it
        // makes no further change.
        let why = tokio::select! {
            biased;
            why = operation.interruption() => why,
            outcome = &mut run => return outcome,
        };
        let grace = if why.is_expiry() { SHIELD_GRACE_AT_EXPIRY } else { SHIELD_GRACE };
        tokio::select! {
            biased;
            _ = timeout(grace, operation.halt()) => why,
            outcome = &mut run => return outcome,
        }
    };
    operation.begin_clean_up();
    let mut failure = operation.explain(why);
    if why.is_expiry() {
        failure = operation.diagnosed_at_expiry(failure).await;
    }
    let clean_up = job.interrupted(operation, why, failure.clone());
    let limit = operation.deadline().max(Instant::now()) + CLEAN_UP_LIMIT;
    timeout_at(limit, clean_up).await.unwrap_or_else(|_| failure.into())
}
