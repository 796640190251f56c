//! Operations that this server cannot run, most likely because a newer one began them.
//!
//! They are left to the other replicas. If none takes one, it is ended once it is overdue, so that
//! it does not keep its locks for ever.

use std::time::Duration;

use prost::Message;
use store::{Commit, Lease};
use tokio::time::Instant;

use super::Engine;
use super::retry::retry_store;
use super::update::event;
use crate::failure::Reason;
use crate::proto::operation_event::Body;
use crate::proto::{OperationState, Word};

/// How long other replicas have to take an overdue operation, so that they can end it properly.
const OFFER_PERIOD: Duration = Duration::from_secs(5);

pub(super) struct Declined {
    at: Instant,
    cause: String,
}

impl Engine {
    pub(super) async fn decline(&self, lease: &Lease, cause: impl ToString) {
        let (id, cause) = (&lease.operation_id, cause.to_string());
        tracing::warn!(id, cause, "leaving an operation to a server that can run it");
        self.declined.lock().insert(id.clone(), Declined { at: Instant::now(), cause });
        retry_store(|| self.store.decline(lease)).await.ok();
    }

    pub(super) fn declined_ids(&self) -> Vec<String> {
        self.declined.lock().keys().cloned().collect()
    }

    pub(super) async fn end_overdue_declined(&self) -> Result<(), store::Error> {
        if self.declined.lock().is_empty() {
            return Ok(());
        }
        let unowned = self.store.unowned().await?;
        let is_on_offer = |declined: &Declined| declined.at.elapsed() < OFFER_PERIOD;
        self.declined.lock().retain(|id, declined| {
            is_on_offer(declined) || unowned.iter().any(|(other, _)| other == id)
        });
        for (id, _) in unowned.iter().filter(|(_, is_overdue)| *is_overdue) {
            let cause = match self.declined.lock().get(id) {
                Some(declined) if !is_on_offer(declined) => declined.cause.clone(),
                _ => continue,
            };
            if let Some(lease) = self.store.take_back(id).await? {
                self.abandon(&lease, &cause).await?;
            }
        }
        Ok(())
    }

    async fn abandon(&self, lease: &Lease, cause: &str) -> Result<(), store::Error> {
        let failure = Reason::Internal
            .because(format!("no server could go on with the operation: {cause}"))
            .noting("What it had changed stays; look at that before you try again");
        let events = vec![event(Body::Outcome(failure.into())).encode_to_vec()];
        let final_state = Some(OperationState::Failed.word());
        let commit = Commit { events, final_state, ..Commit::default() };
        let last = self.store.commit(lease, "abandoned", commit.clone()).await?;
        self.topics.announce(&lease.operation_id, last, commit.events);
        tracing::warn!(id = lease.operation_id, "ended an operation that no server could run");
        Ok(())
    }
}
