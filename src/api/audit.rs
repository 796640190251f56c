//! The audit log: one line for each call that asks for a change, a secret or a unit's file, and for
//! each that is denied.
//!
//! The line is written even if the caller disconnects before the reply.

use http::{Request, Response};
use tonic::Status;
use tonic_types::StatusExt;

use crate::access::{Peer, Proof};
use crate::caller::CallContext;
use crate::failure::Reason;
use crate::proto::OPERATION_ID_HEADER;

const DENIALS: [Reason; 3] = [Reason::Unauthenticated, Reason::RoleTooLow, Reason::OutsideLimits];
const DOUBTS: [Reason; 2] = [Reason::AdmissionUnknown, Reason::OutcomeUnknown];
/// Logged text is truncated, since clients control the path and the target.
const MAX_TEXT_BYTES: usize = 200;

/// One call's audit record. It is logged on drop, so that an abandoned call is logged too.
pub struct Audit {
    rpc: String,
    is_change: bool,
    peer: Option<Peer>,
    caller: Option<(CallContext, Proof)>,
    outcome: Outcome,
}

enum Outcome {
    Abandoned,
    Accepted {
        operation: Option<String>,
    },
    Refused {
        reason: String,
    },
    /// The operation may have been stored.
    Unknown {
        reason: String,
    },
}

impl Audit {
    pub fn new<B>(request: &Request<B>, is_change: bool) -> Self {
        let rpc = clip(request.uri().path().rsplit('/').next().unwrap_or_default()).to_owned();
        let peer = request.extensions().get().cloned();
        Self { rpc, is_change, peer, caller: None, outcome: Outcome::Abandoned }
    }

    pub fn rpc(&self) -> &str {
        &self.rpc
    }

    pub fn attribute(&mut self, call: &CallContext, proof: Proof) {
        self.caller = Some((call.clone(), proof));
    }

    pub fn close<B>(mut self, response: &Response<B>) {
        self.outcome = match response.extensions().get::<Status>() {
            Some(status) => {
                let reason = status.get_details_error_info().map(|info| info.reason);
                let reason = reason.unwrap_or(format!("{:?}", status.code()));
                if DOUBTS.iter().any(|doubt| doubt.as_str() == reason) {
                    Outcome::Unknown { reason }
                } else {
                    Outcome::Refused { reason }
                }
            }
            None => {
                let id = response.headers().get(OPERATION_ID_HEADER);
                Outcome::Accepted { operation: id.and_then(|id| Some(id.to_str().ok()?.into())) }
            }
        };
    }
}

impl Drop for Audit {
    fn drop(&mut self) {
        let (call, proof) = self.caller.as_ref().map(|(call, proof)| (call, *proof)).unzip();
        let notes = call.map(CallContext::notes);
        let attempt = notes.as_ref().and_then(|notes| notes.operation.as_deref());
        let (outcome, operation, reason) = match &self.outcome {
            Outcome::Abandoned => ("abandoned", attempt, None),
            Outcome::Unknown { reason } => ("unknown", attempt, Some(reason.as_str())),
            Outcome::Accepted { operation } => ("accepted", operation.as_deref(), None),
            Outcome::Refused { reason } => ("refused", None, Some(reason.as_str())),
        };
        if !self.is_change && DENIALS.iter().all(|denial| Some(denial.as_str()) != reason) {
            return;
        }
        tracing::info!(
            target: "charmline::audit",
            rpc = self.rpc,
            caller = call.map(|call| call.caller.name.as_str()),
            role = call.map(|call| call.caller.role.to_string()),
            proof = proof.map(Proof::as_str),
            peer = self.peer.as_ref().map(Peer::to_string),
            subject = notes.as_ref().and_then(|notes| notes.target.as_deref()).map(clip),
            scope = notes.as_ref().map(|notes| clip(&notes.scopes()).to_owned()),
            dry_run = notes.as_ref().is_some_and(|notes| notes.is_dry_run).then_some(true),
            outcome,
            operation,
            reason,
            "audit"
        );
    }
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}
