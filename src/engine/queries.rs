//! Getting, listing and cancelling operations.
//!
//! A caller sees the operations within their limits, and only the outline of those that their role
//! could not start.

use std::sync::Arc;

use formats::shorten;
use prost::Message;
use store::{OperationRow, StopRequest};

use super::diagnosis::withhold_logs;
use super::workflow::MAX_TARGET_BYTES;
use super::{Engine, Filter};
use crate::caller::{Caller, Role, Scope};
use crate::failure::{Failure, Reason};
use crate::proto::operation_event::Body;
use crate::proto::{OperationError, OperationEvent, Outcome};
use crate::{caller, proto};

const LISTED_TEXT_BYTES: usize = 4000;

impl Engine {
    pub async fn get(&self, id: &str) -> Result<proto::Operation, Failure> {
        let caller = caller::current()?;
        let row = self.store.operation(id).await?.filter(|row| is_visible(row, &caller));
        self.describe(row.ok_or_else(|| not_found(id))?, &caller).await
    }

    /// Lists operations older than `before`, newest first, without their results and
    /// with long texts cut short.
    pub async fn list(
        &self,
        filter: &Filter,
        before: Option<&str>,
        limit: u32,
    ) -> Result<Vec<proto::Operation>, Failure> {
        const SCAN_SIZE: u32 = 500;
        let caller = caller::current()?;
        let (mut listed, mut before, mut size) = (Vec::new(), before.map(str::to_owned), limit);
        loop {
            let rows = self.store.operations(&filter.stored, before.as_deref(), size).await?;
            let is_last = rows.len() < size as usize;
            (before, size) = (rows.last().map(|row| row.id.clone()), SCAN_SIZE);
            for row in
                rows.into_iter().filter(|row| is_visible(row, &caller) && filter.may_select(row))
            {
                match self.describe(row, &caller).await {
                    Ok(operation) if filter.selects(&operation) => listed.push(abridged(operation)),
                    Err(failure) if failure.reason != Reason::OperationNotFound => {
                        return Err(failure);
                    }
                    _ => {}
                }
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

    /// Reads the row of an operation that the caller could have started.
    pub(super) async fn row(&self, id: &str) -> Result<OperationRow, Failure> {
        let caller = caller::current()?;
        let row = self.store.operation(id).await?.filter(|row| is_visible(row, &caller));
        let row = row.ok_or_else(|| not_found(id))?;
        caller.require(self.role_for(&row), &format!("following or cancelling a {}", row.kind))?;
        Ok(row)
    }

    pub(super) fn is_open(&self, row: &OperationRow, caller: &Caller) -> bool {
        caller.role >= self.role_for(row) && is_visible(row, caller)
    }

    /// An operation of an unknown kind is for admins.
    fn role_for(&self, row: &OperationRow) -> Role {
        self.workflows.find(&row.kind).map_or(Role::Admin, |(_, needs)| needs.role)
    }

    async fn describe(
        &self,
        row: OperationRow,
        reader: &Caller,
    ) -> Result<proto::Operation, Failure> {
        let mut outcome = self.outcome(&row).await?;
        let reason = outcome.as_ref().and_then(|outcome| Some(&*outcome.error.as_ref()?.reason));
        let outline = proto::Operation {
            last_sequence: row.last_sequence,
            cancel_requested: row.stop_request.is_some(),
            ..self.outline(&row, reason).await
        };
        if reader.role < self.role_for(&row) {
            return Ok(proto::Operation { withheld: true, ..outline });
        }
        outcome.iter_mut().for_each(|outcome| withhold_logs(outcome, reader.role));
        let request_id = row.request_id.unwrap_or_default();
        Ok(proto::Operation {
            request_id,
            outstanding_summary: row.outstanding,
            outcome,
            ..outline
        })
    }

    pub(super) async fn outcome(&self, row: &OperationRow) -> Result<Option<Outcome>, Failure> {
        if row.ended_at.is_none() {
            return Ok(None);
        }
        let last = match &row.final_event {
            Some(event) => OperationEvent::decode(&**event).ok(),
            None => {
                self.events_after(&row.id, row.last_sequence.saturating_sub(1)).await?.pop_back()
            }
        };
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

fn is_visible(row: &OperationRow, caller: &Caller) -> bool {
    caller.may_see(&row.caller, &Scope::parse_all(&row.scope))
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
