//! What the engine asks of a workflow.

use std::time::Duration;

use formats::shorten;
use serde::Serialize;
use serde::de::DeserializeOwned;
use store::{Holder, PART_SEPARATOR, Record, Store};

use super::Operation;
use crate::failure::{Failure, Reason};
use crate::proto::Outcome;

/// How long a workflow may spend on removing the few things that it made before it failed.
pub const BRIEF_UNDO_LIMIT: Duration = Duration::from_secs(20);
const BRIEF_UNDO_LIMIT_AT_EXPIRY: Duration = Duration::from_secs(5);

/// A target is for people to read, and may be made of many of a request's names.
pub(super) const MAX_TARGET_BYTES: usize = 500;

/// One kind of operation. It has no state: all that it works with is in the context `C`.
pub trait Workflow<C>: 'static {
    /// The RPC's name. It is stored with each operation, so it never changes.
    const KIND: &'static str;
    type Request: Send + Sync;
    /// All that `run` needs. It is stored as JSON, which later versions must still read.
    type Plan: Serialize + DeserializeOwned + Send + Sync;

    /// Names what the request would work on, without any I/O.
    fn claim(context: &C, request: &Self::Request) -> Result<Claim, Failure>;

    /// Checks everything that can be checked before the first change. An error is a refusal.
    fn plan(
        context: &C,
        operation_id: &str,
        request: Self::Request,
    ) -> impl Future<Output = Result<Planned<Self::Plan>, Failure>> + Send;

    /// Does the work. It starts from the top again after a crash, so it must consult the journal
    /// before any effect. It is dropped, at any await, when the operation is interrupted.
    fn run(
        context: &C,
        operation: &Operation,
        plan: &Self::Plan,
    ) -> impl Future<Output = Result<Outcome, Failure>> + Send;

    /// Ends an operation whose `run` was dropped. `failure` is the engine's account of why.
    fn interrupted(
        _context: &C,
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
    pub(super) target: String,
    /// Resources that no other operation may hold meanwhile, named for people to read.
    pub(super) locks: Vec<String>,
    pub(super) takes_over: bool,
    pub(super) is_dry_run: bool,
}

impl Claim {
    pub fn on(target: impl ToString) -> Self {
        let target = shorten(&target.to_string(), MAX_TARGET_BYTES);
        Self { target, locks: Vec::new(), takes_over: false, is_dry_run: false }
    }

    pub fn locking(mut self, resource: String) -> Self {
        self.locks.push(resource);
        self
    }

    /// A dry run changes nothing, so it takes no lock.
    pub fn dry_run(self, is_dry_run: bool) -> Self {
        if is_dry_run {
            Self { locks: Vec::new(), takes_over: false, is_dry_run, ..self }
        } else {
            self
        }
    }

    /// A forced operation ends the holders of its locks, instead of being refused.
    pub fn forced(self, is_forced: bool) -> Self {
        Self { takes_over: is_forced, ..self }
    }

    /// Refuses if another operation holds a lock. This runs before planning, which would draw wrong
    /// conclusions from a resource that is being changed.
    pub async fn refuse_if_held(&self, store: &Store) -> Result<(), Failure> {
        for resource in self.locks.iter().filter(|_| !self.takes_over) {
            if let Some(holder) = store.lock_holder(resource).await? {
                return Err(conflict(holder));
            }
        }
        Ok(())
    }
}

pub(super) fn conflict(Holder { operation_id, kind, resource, .. }: Holder) -> Failure {
    let message = format!(
        "{resource} is held by operation {operation_id} ({kind}); wait for it to end, or cancel it"
    );
    Reason::OperationConflict.because(message).with("holder", operation_id)
}

/// The lock on a part of a resource. It conflicts with the whole, and not with other parts.
pub fn part_of(resource: &str, part: &str) -> String {
    format!("{resource}{PART_SEPARATOR}{part}")
}

/// The lock that marks a change to `resource` as one that must be finished or undone whole.
fn atomic_change_of(resource: &str) -> String {
    format!("the atomic change of {resource}")
}

/// The atomic changes that a forced operation with these locks gives way to: those of anything
/// that it would take only a part of. It would end them half done.
pub(super) fn atomic_changes_around(locks: &[String]) -> Vec<String> {
    let wholes = locks.iter().filter_map(|lock| Some(lock.split_once(PART_SEPARATOR)?.0));
    wholes.filter(|whole| locks.iter().all(|lock| lock != whole)).map(atomic_change_of).collect()
}

pub struct Planned<P> {
    pub(super) plan: P,
    pub(super) locks: Vec<String>,
    pub(super) creates: Option<Record>,
}

impl<P> Planned<P> {
    /// Adds locks whose names are known only after planning, such as that of a model with its
    /// owner.
    pub fn locking(locks: impl IntoIterator<Item = String>, plan: P) -> Self {
        Self { plan, locks: locks.into_iter().collect(), creates: None }
    }

    /// Keeps forced operations on parts of `resource` from ending an atomic change.
    pub fn atomic_on(mut self, resource: &str, is_atomic: bool) -> Self {
        self.locks.extend(is_atomic.then(|| atomic_change_of(resource)));
        self
    }

    pub fn map<Q>(self, wrap: impl FnOnce(P) -> Q) -> Planned<Q> {
        Planned { plan: wrap(self.plan), locks: self.locks, creates: self.creates }
    }

    /// The record is stored with the operation, so that it exists once the caller hears back.
    pub fn creating(self, record: Option<Record>) -> Self {
        Self { creates: record, ..self }
    }
}

impl<P> From<P> for Planned<P> {
    fn from(plan: P) -> Self {
        Self::locking([], plan)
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

    pub fn brief_undo_limit(self) -> Duration {
        if self.is_expiry() { BRIEF_UNDO_LIMIT_AT_EXPIRY } else { BRIEF_UNDO_LIMIT }
    }
}
