//! Turns a request into a stored operation, or refuses it having changed nothing.
//!
//! A retry with the same request id finds the first operation, and starts no second one. If the
//! store fails at a moment when the operation may have been stored, the error says so.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;
use prost::Message;
use store::{Insertion, NewOperation, Notice, StopRequest};
use telemetry::{OperationKind, in_current_trace};
use tokio::time::timeout;

use super::capacity::{Priority, Slot};
use super::outline::is_dry_run;
use super::queries::not_found;
use super::registry::{Proposal, propose, unlisted};
use super::retry::retry_store;
use super::runner::Admitted;
use super::update::event;
use super::workflow::{atomic_changes_around, conflict};
use super::{Engine, Watcher, Workflow};
use crate::caller::{CallContext, Effect};
use crate::failure::{Failure, Reason};
use crate::proto::Started;
use crate::proto::operation_event::Body;
use crate::{caller, proto};

/// After a lost answer to its commit, how long the store is asked whether an operation is in it.
const DOUBT_LIMIT: Duration = Duration::from_secs(2);

pub struct Submission {
    /// Request ids are unique for each caller.
    pub caller: String,
    pub request_id: Option<String>,
    /// Equal requests have equal digests, whatever their timeouts.
    pub request_digest: Vec<u8>,
    pub limits: Limits,
    /// Whether another operation asks for this one, which then needs no free slot.
    pub is_delegated: bool,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub timeout: Duration,
    pub progress_timeout: Option<Duration>,
}

impl Engine {
    /// Starts an operation, or finds the one that the same request started, and follows it.
    pub fn submit<'a, W: Workflow<C>, C: Sync + 'static>(
        self: &'a Arc<Self>,
        context: &'a C,
        submission: Submission,
        request: W::Request,
    ) -> BoxFuture<'a, Result<Watcher, Failure>> {
        Box::pin(self.replay_or_admit(propose::<W, C>(context, request), submission))
    }

    async fn replay_or_admit(
        self: &Arc<Self>,
        proposal: Box<dyn Proposal + '_>,
        submission: Submission,
    ) -> Result<Watcher, Failure> {
        let kind = proposal.kind();
        let (_, permission) = self.workflows.find(kind).ok_or_else(|| unlisted(kind))?;
        if let Some(first) = self.replay(kind, &submission).await? {
            return Ok(first);
        }
        let priority = match permission.effect {
            _ if submission.is_delegated => Priority::Accepted,
            Effect::Removes => Priority::Removal,
            Effect::Reads | Effect::Discloses | Effect::Changes => Priority::Ordinary,
        };
        match self.admit(proposal, &submission, priority).await {
            Err(doubt) if doubt.reason == Reason::AdmissionUnknown => Err(doubt),
            // A concurrent copy of this request may have been admitted, and caused the refusal.
            Err(refusal) => self.replay(kind, &submission).await?.ok_or(refusal),
            admitted => admitted,
        }
    }

    async fn replay(
        self: &Arc<Self>,
        kind: &str,
        submission: &Submission,
    ) -> Result<Option<Watcher>, Failure> {
        let Some(request_id) = &submission.request_id else { return Ok(None) };
        let found = self.store.operation_for_request(&submission.caller, request_id).await;
        let unknown = |error| {
            Failure::from(error).noting("Keep the request id, in case an earlier try was accepted")
        };
        match found.map_err(unknown)? {
            Some(row) if row.kind != kind || row.request_digest != submission.request_digest => {
                let message = format!(
                    "this request id belongs to a different request, operation {} ({} {}); \
                     use a new id",
                    row.id, row.kind, row.target
                );
                let failure =
                    Reason::RequestIdReused.because(message).in_field("options.request_id");
                Err(failure.with("holder", row.id))
            }
            Some(row) if !self.is_open(&row, &*caller::current()?) => Err(not_found(&row.id)),
            Some(row) => {
                caller::note_dry_run(is_dry_run(&row));
                Watcher::from_first_event(self.clone(), &row.id, row.first_event).map(Some)
            }
            None => Ok(None),
        }
    }

    async fn admit(
        self: &Arc<Self>,
        proposal: Box<dyn Proposal + '_>,
        submission: &Submission,
        priority: Priority,
    ) -> Result<Watcher, Failure> {
        let slot = self.capacity.reserve(&submission.caller, priority)?;
        let Limits { timeout: time_limit, progress_timeout } = submission.limits;
        let id = uuid::Uuid::now_v7().to_string();
        let created_at = Timestamp::now();
        let deadline = created_at.checked_add(time_limit).unwrap_or(Timestamp::MAX);
        let kind = proposal.kind();
        let claim = proposal.claim()?;
        caller::note_target(&claim.target);
        caller::note_dry_run(claim.is_dry_run);

        let prepare = async {
            claim.refuse_if_held(&self.store).await?;
            proposal.plan(&id).await
        };
        let planned = timeout(time_limit, prepare).await.map_err(|_| {
            Reason::Timeout.because(
                "the timeout passed while the request was being checked; it was not started",
            )
        })??;

        let started = Started {
            kind: kind.to_owned(),
            target: claim.target.clone(),
            deadline: Some(proto::timestamp(deadline)),
            dry_run: claim.is_dry_run,
        };
        let locks = [claim.locks, planned.locks].concat();
        let mut new = NewOperation {
            notice: Notice::default(),
            id,
            kind,
            target: claim.target.clone(),
            caller: submission.caller.clone(),
            scope: caller::scopes()?,
            request_id: submission.request_id.clone(),
            request_digest: submission.request_digest.clone(),
            plan: planned.plan,
            created_at,
            deadline,
            progress_timeout,
            yields_to: if claim.takes_over { atomic_changes_around(&locks) } else { Vec::new() },
            locks,
            takes_over: claim.takes_over,
            first_event: event(Body::Started(started)).encode_to_vec(),
            creates: planned.creates,
        };
        new.notice = self.notice(&new.row(), None).await;
        caller::note_operation(&new.id);
        let kind = OperationKind { name: kind, is_dry_run: claim.is_dry_run };
        // A task does this, so that a caller who hangs up cannot leave an operation stored but not
        // running.
        let start = self.clone().store_and_start(new, kind, slot);
        self.tasks.spawn(in_current_trace(CallContext::new(caller::current()?).run(start))).await?
    }

    async fn store_and_start(
        self: Arc<Self>,
        new: NewOperation,
        kind: OperationKind,
        slot: Slot,
    ) -> Result<Watcher, Failure> {
        let new = Arc::new(new);
        let (lease, took_over) = match self.store.insert_operation(new.clone()).await? {
            Insertion::Inserted { lease, superseded } => {
                for holder in &superseded {
                    self.signal(&holder.operation_id, StopRequest::Takeover);
                }
                (lease, !superseded.is_empty())
            }
            Insertion::InDoubt { lease, cause } => {
                let found =
                    timeout(DOUBT_LIMIT, retry_store(|| self.store.operation(&new.id))).await;
                // An absent operation proves nothing, as its commit may still be under way. If it
                // is stored, the audit of leases starts it.
                if !matches!(found, Ok(Ok(Some(_)))) {
                    return Err(in_doubt(&new, &cause));
                }
                (lease, new.takes_over)
            }
            Insertion::Held(holder) => return Err(conflict(holder)),
            Insertion::Raced => {
                let message =
                    format!("another operation has just changed {}; try again", new.target);
                return Err(Reason::OperationConflict.because(message));
            }
        };
        let watcher = Watcher::from_first_event(self.clone(), &new.id, new.first_event.clone());
        self.spawn(lease, kind, slot, Some(Admitted { new, took_over }));
        watcher.map(Watcher::missing_nothing)
    }
}

/// Only a request with an id is safe to send again, so only that gets a code that invites a retry.
fn in_doubt(new: &NewOperation, cause: &store::Error) -> Failure {
    let id = &new.id;
    let (reason, remedy) = match new.request_id {
        Some(_) => (Reason::AdmissionUnknown, "send the request again with the same request id"),
        None => (Reason::OutcomeUnknown, "look for that operation before you repeat the request"),
    };
    let message = format!(
        "the store failed while operation {id} was being stored, so it may run ({cause}); {remedy}"
    );
    reason.because(message).with("operation_id", id)
}
