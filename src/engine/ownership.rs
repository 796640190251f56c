//! Keeps the operations that this process runs in step with the leases that the store gives it.
//!
//! An operation that has lost its lease is stopped, and one that has a lease but no task is
//! resumed.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use store::{Lease, OperationRow};
use telemetry::OperationKind;
use tokio::time::{Instant, sleep};

use super::Engine;
use super::capacity::{Priority, Slot};
use super::outline::is_dry_run;
use super::registry::unlisted;
use crate::failure::Failure;

const STOP_POLL_INTERVAL: Duration = Duration::from_millis(200);
const ADOPTION_INTERVAL: Duration = Duration::from_millis(500);
const AUDIT_INTERVAL: Duration = Duration::from_secs(2);
const RENEWALS_PER_TERM: u32 = 5;

/// How long this replica may go on changing external systems without renewing its lease.
#[derive(Clone, Copy)]
pub(super) struct LeaseTerm {
    /// The term counts from before the renewal was sent, so it ends earlier here than in the
    /// database.
    pub until: Instant,
    /// Adoption starts at this time, when the other replicas have had a chance to renew their
    /// leases.
    pub adopts_from: Instant,
}

impl LeaseTerm {
    /// Whether the lease is valid. There is no term where no other replica could take over.
    pub fn holds(lease_term: &Option<Self>) -> bool {
        lease_term.is_none_or(|lease_term| Instant::now() < lease_term.until)
    }
}

impl Engine {
    /// Takes up the operations whose owners are gone.
    pub async fn adopt(self: &Arc<Self>) -> Result<(), store::Error> {
        loop {
            let leases = self.store.adopt_orphans(&self.declined_ids()).await?;
            if leases.is_empty() {
                return Ok(());
            }
            for lease in leases {
                self.resume(lease).await?;
            }
        }
    }

    /// Runs until the engine shuts down. `catch_up` brings the workflows up to date with what
    /// other replicas have stored, and comes before each adoption.
    pub fn keep_ownership<F>(self: &Arc<Self>, catch_up: impl Fn() -> F + Send + Sync + 'static)
    where
        F: Future<Output = bool> + Send,
    {
        let engine = self.clone();
        let keep = async move {
            if engine.store.is_shared() {
                let adopt = engine.adopt_periodically(catch_up);
                tokio::join!(
                    engine.renew_periodically(),
                    engine.pass_on_stops(),
                    engine.poll_for_watchers(),
                    engine.poll_feed(),
                    adopt,
                    engine.audit_periodically()
                );
            } else {
                tokio::join!(engine.audit_periodically(), engine.poll_feed());
            }
        };
        self.tasks.spawn(self.shutdown.clone().run_until_cancelled_owned(keep));
    }

    async fn renew_periodically(&self) {
        let term = self.settings.lease;
        loop {
            let sent = Instant::now();
            let renewed = async {
                self.store.renew(term).await?;
                let before = *self.lease_term.borrow();
                let adopts_from = match before {
                    Some(_) if !LeaseTerm::holds(&before) => {
                        tracing::warn!(
                            "the lease had lapsed, so other replicas may have taken its operations"
                        );
                        self.drop_lost().await?;
                        // If the database was down, the other replicas' leases have lapsed too, so
                        // give them time to renew.
                        Instant::now() + term / 2
                    }
                    before => before.map_or(sent, |previous| previous.adopts_from),
                };
                self.lease_term.send_replace(Some(LeaseTerm { until: sent + term, adopts_from }));
                Ok::<_, store::Error>(())
            };
            if let Err(error) = renewed.await {
                tracing::warn!(%error, "cannot renew the lease");
            }
            sleep(term / RENEWALS_PER_TERM).await;
        }
    }

    async fn adopt_periodically<F: Future<Output = bool>>(
        self: &Arc<Self>,
        catch_up: impl Fn() -> F,
    ) {
        loop {
            sleep(ADOPTION_INTERVAL).await;
            let lease_term = *self.lease_term.borrow();
            let is_due = lease_term
                .is_some_and(|term| (term.adopts_from..term.until).contains(&Instant::now()));
            if catch_up().await
                && is_due
                && let Err(error) = self.adopt().await
            {
                tracing::warn!(%error, "cannot look for operations to take over");
            }
        }
    }

    async fn pass_on_stops(&self) {
        loop {
            sleep(STOP_POLL_INTERVAL).await;
            if !self.running.lock().is_empty() {
                let requests = self.store.stop_requests().await.unwrap_or_default();
                requests.into_iter().for_each(|(id, request)| self.signal(&id, request));
            }
        }
    }

    /// Resumes operations that have a lease but no task, because the reply to their admission or
    /// adoption was lost. Two audits in a row must find the task missing, since an operation is
    /// stored a moment before its task starts. The audit also ends overdue operations that no
    /// replica can run.
    async fn audit_periodically(self: &Arc<Self>) {
        let mut suspects = HashSet::new();
        loop {
            sleep(AUDIT_INTERVAL).await;
            if let Err(error) = self.end_overdue_declined().await {
                tracing::warn!(%error, "cannot end the operations that no server runs");
            }
            let Ok(mut idle) = self.drop_lost().await else { continue };
            idle.retain(|lease| !self.running.lock().contains_key(&lease.operation_id));
            for lease in idle.intersection(&suspects) {
                self.resume(lease.clone()).await.ok();
            }
            suspects = &idle - &suspects;
        }
    }

    /// Ends the tasks of operations that have another owner, and gives the leases that remain.
    async fn drop_lost(&self) -> Result<HashSet<Lease>, store::Error> {
        // List the tasks before the query, or an operation admitted meanwhile would seem lost.
        let running: Vec<_> = self.running.lock().values().cloned().collect();
        let owned: HashSet<Lease> = self.store.leases().await?.into_iter().collect();
        for signals in running.iter().filter(|signals| !owned.contains(&signals.lease)) {
            // A finishing operation has left the store's list of leases, but no other replica has
            // taken it.
            if !signals.is_ending() {
                signals.fenced.cancel();
            }
        }
        Ok(owned)
    }

    async fn resume(self: &Arc<Self>, lease: Lease) -> Result<(), store::Error> {
        let runnable = match self.store.operation(&lease.operation_id).await {
            Ok(Some(row)) => self.prepare_to_resume(&row),
            Ok(None) => return Ok(()),
            Err(error) if error.is_transient() => return Err(error),
            Err(damage) => Err(damage.into()),
        };
        match runnable {
            Ok((kind, slot)) => self.spawn(lease, kind, slot, None),
            Err(failure) => self.decline(&lease, failure).await,
        }
        Ok(())
    }

    fn prepare_to_resume(&self, row: &OperationRow) -> Result<(OperationKind, Slot), Failure> {
        let (name, _) = self.workflows.find(&row.kind).ok_or_else(|| unlisted(&row.kind))?;
        let slot = self.capacity.reserve(&row.caller, Priority::Accepted)?;
        Ok((OperationKind { name, is_dry_run: is_dry_run(row) }, slot))
    }
}
