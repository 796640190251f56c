//! Ends a change that has failed or been interrupted, and undoes it if it is atomic.
//!
//! The failure is journalled first, so a restart goes on undoing. The caller always gets that
//! first failure, with a note on what became of the change.

use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};

use super::runner::SHIELD_GRACE;
use super::{Interruption, Operation, Update};
use crate::failure::Failure;

const FAILURE: &str = "failure";
/// How far past the deadline undoing may go. The runner allows a minute.
pub(super) const UNDO_LIMIT: Duration = Duration::from_secs(50);

/// A change of many steps. Each method may be called again after a crash.
pub trait Undoable: Sync {
    type Output: Send;

    /// Whether a failure is to be undone.
    fn is_atomic(&self) -> bool;

    /// Whether the change may have had any effect yet.
    fn has_begun(&self) -> bool;

    /// The change's result, once it is complete.
    fn result(&self) -> Option<Self::Output>;

    fn apply(&self) -> impl Future<Output = Result<Self::Output, Failure>> + Send;

    /// Stores the work that an interrupted `apply` or `undo` had done.
    fn settle(&self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Deletes the records of a change that never began.
    fn discard(&self) -> Update {
        Update::new()
    }

    /// Marks the change's records as failed, with all that it may have made.
    fn record_failure(&self, failure: &Failure)
    -> impl Future<Output = Result<(), Failure>> + Send;

    /// Reverts the change, and tells how the workloads are afterwards.
    fn undo(&self) -> impl Future<Output = Result<Recovery, Failure>> + Send;

    /// Whether `undo` has reverted everything, and is only waiting for that to take effect.
    fn is_undone(&self) -> bool {
        false
    }

    /// Describes the aftermath to the caller in one sentence, with the remedy.
    fn describe(&self, aftermath: Aftermath<'_>) -> String;
}

/// What became of a change that failed.
pub enum Aftermath<'a> {
    Untouched,
    Kept,
    Undone(&'a Recovery),
    NotUndone {
        obstacle: &'a Failure,
    },
    /// `cause` begins a sentence, as in "Time ran out".
    UndoCutShort {
        cause: &'a str,
    },
}

/// How the workloads are once a change has been undone.
pub enum Recovery {
    /// The change made them, so they went with it.
    Removed,
    Ready,
    /// They are not ready, for this reason.
    NotReady(String),
    /// They were not seen to the end, for this reason.
    Unknown(String),
}

impl Operation {
    /// The body of a workflow's `run`.
    pub async fn apply_or_undo<U: Undoable>(&self, change: &U) -> Result<U::Output, Failure> {
        let failure = match self.done(FAILURE) {
            Some(failure) => failure,
            None => match change.apply().await {
                Ok(output) => return Ok(output),
                Err(failure) => failure,
            },
        };
        Err(self.give_up(change, failure, change.is_atomic()).await)
    }

    /// The body of a workflow's `interrupted`. Undoing ends early if a forced removal is waiting.
    pub async fn end_interrupted<U: Undoable>(
        &self,
        change: &U,
        why: Interruption,
        failure: Failure,
    ) -> Result<U::Output, Failure> {
        if let Some(output) = change.result() {
            return Ok(output);
        }
        let failure = self.done(FAILURE).unwrap_or(failure);
        let undoes = change.is_atomic() && why != Interruption::Superseded;
        let out_of_time = sleep_until(self.deadline().max(Instant::now()) + UNDO_LIMIT);
        change.settle().await;

        let taken_over = async {
            self.signals.takeover.cancelled().await;
            timeout(SHIELD_GRACE, self.halt()).await.ok();
        };
        let is_taken_over = tokio::select! {
            biased;
            failure = self.give_up(change, failure.clone(), undoes) => return Err(failure),
            () = out_of_time => false,
            () = taken_over, if undoes => true,
        };
        if is_taken_over {
            self.begin_clean_up();
            change.settle().await;
        }
        let cause = if is_taken_over { "A forced removal took over" } else { "Time ran out" };
        if change.is_undone() {
            return Err(undone(change, failure, &Recovery::Unknown(cause.to_lowercase())));
        }
        let failure = failure.noting(change.describe(Aftermath::UndoCutShort { cause }));
        Err(match change.record_failure(&failure).await {
            Ok(()) => failure,
            Err(bookkeeping) => failure.noting_unrecorded(bookkeeping),
        })
    }

    async fn give_up(&self, change: &impl Undoable, failure: Failure, undoes: bool) -> Failure {
        if !change.has_begun() {
            self.commit(change.discard().done(FAILURE, &failure)).await;
            return failure.noting(change.describe(Aftermath::Untouched));
        }
        self.commit(Update::new().done(FAILURE, &failure)).await;
        if let Err(bookkeeping) = change.record_failure(&failure).await {
            return failure.noting_unrecorded(bookkeeping);
        }
        if !undoes {
            return failure.noting(change.describe(Aftermath::Kept));
        }
        match change.undo().await {
            Ok(recovery) => undone(change, failure, &recovery),
            Err(obstacle) => {
                failure.noting(change.describe(Aftermath::NotUndone { obstacle: &obstacle }))
            }
        }
    }
}

fn undone(change: &impl Undoable, failure: Failure, recovery: &Recovery) -> Failure {
    let failure = failure.noting(change.describe(Aftermath::Undone(recovery))).with("undone", true);
    match recovery {
        Recovery::Removed => failure,
        Recovery::Ready => failure.with("ready", true),
        Recovery::NotReady(_) => failure.with("ready", false),
        Recovery::Unknown(_) => failure.with("ready", "unknown"),
    }
}
