//! What the engine asks of a workflow.

use futures::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use store::{PART_SEPARATOR, Record};

use super::Operation;
use crate::failure::{Failure, Reason};
use crate::proto::Outcome;

/// One kind of operation.
pub trait Workflow: Send + Sync + 'static {
    /// The RPC's name. It is stored with each operation, so it never changes.
    const KIND: &'static str;
    type Request: Send + Sync;
    /// All that `run` needs. It is stored as JSON, which later versions must still read.
    type Plan: Serialize + DeserializeOwned + Send + Sync;

    /// Names what the request would work on, without any I/O.
    fn claim(&self, request: &Self::Request) -> Result<Claim, Failure>;

    /// Checks everything that can be checked before the first change. An error is a refusal.
    fn plan(
        &self,
        operation_id: &str,
        request: Self::Request,
    ) -> impl Future<Output = Result<Planned<Self::Plan>, Failure>> + Send;

    /// Locks whose names only the plan could tell, such as that of a model with its owner.
    fn further_locks(&self, _plan: &Self::Plan) -> Vec<String> {
        Vec::new()
    }

    /// Does the work. It starts from the top again after a crash, so it must consult the journal
    /// before any effect. It is dropped, at any await, when the operation is interrupted.
    fn run(
        &self,
        operation: &Operation,
        plan: &Self::Plan,
    ) -> impl Future<Output = Result<Outcome, Failure>> + Send;

    /// Ends an operation whose `run` was dropped. `failure` is the engine's account of why.
    fn interrupted(
        &self,
        _operation: &Operation,
        _plan: &Self::Plan,
        _why: Interruption,
        failure: Failure,
    ) -> impl Future<Output = Outcome> + Send {
        async { failure.into() }
    }
}

pub struct Claim {
    /// What the operation works on, for people to read.
    pub target: String,
    /// Resources that no other operation may hold meanwhile, named for people to read.
    pub locks: Vec<String>,
    /// Ends the holders of those locks, instead of being refused.
    pub takes_over: bool,
}

/// The lock on a part of a resource. It conflicts with the whole, and not with other parts.
pub fn part_of(resource: &str, part: &str) -> String {
    format!("{resource}{PART_SEPARATOR}{part}")
}

pub struct Planned<P> {
    pub plan: P,
    /// A record that is stored with the operation, so that it exists once the caller hears back.
    pub creates: Option<Record>,
}

impl<P> From<P> for Planned<P> {
    fn from(plan: P) -> Self {
        Self { plan, creates: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    Cancelled,
    /// A forced operation took its locks.
    Superseded,
    TimedOut,
    NoProgress,
}

impl Interruption {
    /// Whether the caller's time is up, so that the operation must end promptly.
    pub fn is_expiry(self) -> bool {
        matches!(self, Self::TimedOut | Self::NoProgress)
    }
}

/// A [`Workflow`] with its types erased, so that a stored operation can find it by kind.
pub trait AnyWorkflow: Send + Sync {
    fn kind(&self) -> &'static str;

    /// Runs the operation until its outcome is known.
    fn conduct<'a>(&'a self, operation: &'a Operation, plan: Vec<u8>) -> BoxFuture<'a, Outcome>;
}

impl<W: Workflow> AnyWorkflow for W {
    fn kind(&self) -> &'static str {
        W::KIND
    }

    fn conduct<'a>(&'a self, operation: &'a Operation, plan: Vec<u8>) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            match serde_json::from_slice(&plan) {
                Ok(plan) => super::runner::conduct(self, operation, &plan).await,
                Err(_) => Reason::Internal.because("the stored plan cannot be read").into(),
            }
        })
    }
}
