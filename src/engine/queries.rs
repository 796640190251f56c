//! Getting, listing and cancelling operations.
//!
//! A caller sees only the operations that their role and limits would let them start.

use std::sync::Arc;

use formats::shorten;
use prost::Message;
use store::{OperationRow, StopRequest};

use super::Engine;
use super::diagnosis::withhold_logs;
use super::workflow::MAX_TARGET_BYTES;
use crate::caller::{Caller, Role};
use crate::failure::{Failure, Reason};
use crate::proto::operation_event::Body;
use crate::proto::{OperationError, OperationEvent, OperationState, Outcome, Word};
use crate::{caller, proto};

const LISTED_TEXT_BYTES: usize = 4000;

impl Engine {
    pub async fn get(&self, id: &str) -> Result<proto::Operation, Failure> {
        let row = self.row(id).await?;
        let (mut outcome, reader) = (self.outcome(&row).await?, caller::current()?.role);
        outcome.iter_mut().for_each(|outcome| withhold_logs(outcome, reader));
        Ok(describe(row, outcome))
    }

    /// Lists operations older than `before`, newest first, without their results and
    /// with long texts cut short.
    pub async fn list(
        &self,
        state: Option<OperationState>,
        before: Option<&str>,
        limit: u32,
    ) -> Result<Vec<proto::Operation>, Failure> {
        const SCAN_SIZE: u32 = 500;
        let (state, caller) = (state.map(Word::word), caller::current()?);
        let (mut listed, mut before, mut size) = (Vec::new(), before.map(str::to_owned), limit);
        loop {
            let rows = self.store.operations(state.as_deref(), before.as_deref(), size).await?;
            let is_last = rows.len() < size as usize;
            (before, size) = (rows.last().map(|row| row.id.clone()), SCAN_SIZE);
            for row in rows.into_iter().filter(|row| self.is_visible(row, &caller)) {
                let outcome = match self.outcome(&row).await {
                    Err(failure) if failure.reason == Reason::OperationNotFound => continue,
                    outcome => outcome?,
                };
                listed.push(abridged(describe(row, outcome)));
                if listed.len() >= limit as usize {
                    return Ok(listed);
                }
            }
            if is_last {
                return Ok(listed);
            }
        }
    }

    /// Stores the request first, so that it holds even if this process dies before acting on it.
    pub async fn cancel(self: &Arc<Self>, id: &str) -> Result<proto::Operation, Failure> {
        let (row, caller) = (self.row(id).await?, caller::current()?);
        caller::note_target(&row.id);
        if row.caller != caller.name {
            caller.require(Role::Operator, "cancelling another caller's operation")?;
        }
        // A task does this, so that a caller who hangs up cannot leave the request stored but not
        // signalled.
        let engine = self.clone();
        let requested = self.tasks.spawn(async move {
            let stored = engine.store.request_cancel(&row.id).await;
            stored.map(|_| engine.signal(&row.id, StopRequest::Caller))
        });
        requested.await??;
        self.get(id).await
    }

    pub(super) fn signal(&self, id: &str, request: StopRequest) {
        if let Some(signals) = self.running.lock().get(id) {
            signals.stop(request);
        }
    }

    /// Reads an operation's row. A caller who could not have started the operation gets "not
    /// found".
    pub(super) async fn row(&self, id: &str) -> Result<OperationRow, Failure> {
        let row = self.store.operation(id).await?;
        let caller = caller::current()?;
        row.filter(|row| self.is_visible(row, &caller)).ok_or_else(|| not_found(id))
    }

    /// Only admins can see an operation of an unknown kind.
    pub(super) fn is_visible(&self, row: &OperationRow, caller: &Caller) -> bool {
        let role = self.workflows.find(&row.kind).map_or(Role::Admin, |(_, needs)| needs.role);
        caller.role >= role && caller.may_use_all(&row.scope)
    }

    pub(super) async fn outcome(&self, row: &OperationRow) -> Result<Option<Outcome>, Failure> {
        if row.ended_at.is_none() {
            return Ok(None);
        }
        let last =
            self.events_after(&row.id, row.last_sequence.saturating_sub(1)).await?.pop_back();
        if let Some(Body::Outcome(outcome)) = last.and_then(|event| event.body) {
            return Ok(Some(outcome));
        }
        self.require_kept(&row.id).await?;
        Err(Reason::Internal.because(format!("operation {} has lost its final event", row.id)))
    }

    /// Retention may delete an operation between any two reads of it.
    pub(super) async fn require_kept(&self, id: &str) -> Result<(), Failure> {
        self.store.operation(id).await?.map(drop).ok_or_else(|| forgotten(id))
    }
}

pub(super) fn not_found(id: &str) -> Failure {
    let message = format!("there is no operation {id:?}; list operations to find its id");
    Reason::OperationNotFound.because(message)
}

pub(super) fn forgotten(id: &str) -> Failure {
    let message = format!("operation {id} ended longer ago than the server's --retention");
    Reason::OperationNotFound.because(message)
}

pub(super) fn is_dry_run(row: &OperationRow) -> bool {
    let first = OperationEvent::decode(&*row.first_event).unwrap_or_default();
    matches!(first.body, Some(Body::Started(started)) if started.dry_run)
}

/// A full page must fit in the 4 MiB that gRPC clients accept by default.
fn abridged(mut operation: proto::Operation) -> proto::Operation {
    operation.target = shorten(&operation.target, MAX_TARGET_BYTES);
    operation.outstanding_summary = shorten(&operation.outstanding_summary, LISTED_TEXT_BYTES);
    if let Some(Outcome { error, result }) = &mut operation.outcome {
        *result = None;
        if let Some(OperationError { message, metadata, diagnosis, .. }) = error {
            *diagnosis = None;
            *message = shorten(message, LISTED_TEXT_BYTES);
            metadata.values_mut().for_each(|value| *value = shorten(value, MAX_TARGET_BYTES));
        }
    }
    operation
}

fn describe(row: OperationRow, outcome: Option<Outcome>) -> proto::Operation {
    proto::Operation {
        dry_run: is_dry_run(&row),
        id: row.id,
        kind: row.kind,
        target: row.target,
        state: OperationState::from_word(&row.state).unwrap_or_default().into(),
        request_id: row.request_id.unwrap_or_default(),
        create_time: Some(proto::timestamp(row.created_at)),
        deadline: Some(proto::timestamp(row.deadline)),
        end_time: row.ended_at.map(proto::timestamp),
        last_sequence: row.last_sequence,
        outstanding_summary: row.outstanding,
        cancel_requested: row.stop_request.is_some(),
        outcome,
    }
}
