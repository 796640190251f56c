//! Turns a request into a stored operation, or refuses it having changed nothing.
//!
//! A retry with the same request id finds the first operation, and starts no second one.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;
use prost::Message;
use store::{Insertion, NewOperation, StopRequest};
use telemetry::in_current_trace;

use super::registry::{Proposal, propose, unlisted};
use super::runner::Admitted;
use super::update::event;
use super::workflow::conflict;
use super::{Engine, Workflow};
use crate::failure::{Failure, Reason};
use crate::proto::Started;
use crate::proto::operation_event::Body;
use crate::{caller, proto};

pub struct Submission {
    /// Request ids are unique for each caller.
    pub caller: String,
    pub request_id: Option<String>,
    /// Equal requests have equal digests, whatever their timeouts.
    pub request_digest: Vec<u8>,
    pub limits: Limits,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub timeout: Duration,
    pub progress_timeout: Option<Duration>,
}

impl Engine {
    /// Starts an operation, or finds the one that the same request started, and gives its id.
    pub fn submit<'a, W: Workflow<C>, C: Sync + 'static>(
        self: &'a Arc<Self>,
        context: &'a C,
        submission: Submission,
        request: W::Request,
    ) -> BoxFuture<'a, Result<String, Failure>> {
        Box::pin(self.replay_or_admit(propose::<W, C>(context, request), submission))
    }

    async fn replay_or_admit(
        self: &Arc<Self>,
        proposal: Box<dyn Proposal + '_>,
        submission: Submission,
    ) -> Result<String, Failure> {
        let kind = proposal.kind();
        self.workflows.find(kind).ok_or_else(|| unlisted(kind))?;
        if let Some(id) = self.replay(kind, &submission).await? {
            return Ok(id);
        }
        match self.admit(proposal, &submission).await {
            // A concurrent copy of this request may have been admitted, and caused the refusal.
            Err(refusal) => self.replay(kind, &submission).await?.ok_or(refusal),
            admitted => admitted,
        }
    }

    async fn replay(&self, kind: &str, submission: &Submission) -> Result<Option<String>, Failure> {
        let Some(request_id) = &submission.request_id else { return Ok(None) };
        match self.store.operation_for_request(&submission.caller, request_id).await? {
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
            row => Ok(row.map(|row| row.id)),
        }
    }

    async fn admit(
        self: &Arc<Self>,
        proposal: Box<dyn Proposal + '_>,
        submission: &Submission,
    ) -> Result<String, Failure> {
        let limit = self.settings.max_running;
        if self.running.lock().len() >= limit {
            let message = format!(
                "the limit of {limit} running operations (--max-running-operations) is reached; try again later"
            );
            return Err(Reason::LimitExceeded.because(message));
        }
        let Limits { timeout, progress_timeout } = submission.limits;
        let id = uuid::Uuid::now_v7().to_string();
        let created_at = Timestamp::now();
        let deadline = created_at.checked_add(timeout).unwrap_or(Timestamp::MAX);
        let kind = proposal.kind();
        let claim = proposal.claim()?;
        caller::note_target(&claim.target);

        let prepare = async {
            claim.refuse_if_held(&self.store).await?;
            proposal.plan(&id).await
        };
        let planned = tokio::time::timeout(timeout, prepare).await.map_err(|_| {
            Reason::Timeout.because(
                "the timeout passed while the request was being checked; it was not started",
            )
        })??;

        let started = Started {
            kind: kind.to_owned(),
            target: claim.target.clone(),
            deadline: Some(proto::timestamp(deadline)),
        };
        let new = NewOperation {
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
            locks: [claim.locks, planned.locks].concat(),
            takes_over: claim.takes_over,
            first_event: event(Body::Started(started)).encode_to_vec(),
            creates: planned.creates,
        };
        // A task does this, so that a caller who hangs up cannot leave an operation stored but not
        // running.
        let engine = self.clone();
        let stored = self.tasks.spawn(in_current_trace(async move {
            match engine.store.insert_operation(&new).await? {
                Insertion::Inserted { lease, superseded } => {
                    superseded.iter().for_each(|holder| {
                        engine.signal(&holder.operation_id, StopRequest::Takeover)
                    });
                    let admitted = Admitted { plan: new.plan, took_over: !superseded.is_empty() };
                    engine.spawn(lease, kind, Some(admitted));
                    Ok(new.id)
                }
                Insertion::Held(holder) => Err(conflict(holder)),
                Insertion::Raced => Err(Reason::OperationConflict.because(format!(
                    "another operation has just changed {}; try again",
                    new.target
                ))),
            }
        }));
        stored.await?
    }
}
