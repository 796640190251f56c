//! The call that the current task is serving.
//!
//! Outside one, the server is acting for itself and nothing is refused: an operation that runs was
//! checked when it was admitted. A spawned task is outside too, so check before spawning.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Caller, Touch};
use crate::failure::Failure;

tokio::task_local! {
    static VISIT: Visit;
}

#[derive(Clone)]
pub struct Visit {
    pub caller: Arc<Caller>,
    notes: Arc<Mutex<Notes>>,
}

/// What a call has worked on so far, or tried to.
#[derive(Clone, Default)]
pub struct Notes {
    pub target: Option<String>,
    touched: BTreeSet<Touch>,
}

impl Visit {
    pub fn new(caller: impl Into<Arc<Caller>>) -> Self {
        Self { caller: caller.into(), notes: Arc::default() }
    }

    pub fn run<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        VISIT.scope(self, work)
    }

    pub fn notes(&self) -> Notes {
        self.notes.lock().clone()
    }
}

impl Notes {
    pub fn scope(&self) -> String {
        serde_json::to_string(&self.touched).unwrap_or_default()
    }
}

pub fn current() -> Arc<Caller> {
    VISIT.try_with(|visit| visit.caller.clone()).unwrap_or_else(|_| Caller::local().into())
}

/// Notes that the call works on this, and refuses if it is outside the caller's limits.
pub fn touch(touch: Touch) -> Result<(), Failure> {
    let checked = VISIT.try_with(|Visit { caller, notes }| {
        let refusal = (!caller.may_touch(&touch)).then(|| caller.refusal(&touch));
        notes.lock().touched.insert(touch);
        refusal
    });
    checked.ok().flatten().map_or(Ok(()), Err)
}

/// For lists, which leave out what [`touch`] would refuse.
pub fn may_touch(touch: &Touch) -> bool {
    VISIT.try_with(|visit| visit.caller.may_touch(touch)).unwrap_or(true)
}

/// Names what the call would change, for its audit line.
pub fn note_target(target: &str) {
    VISIT.try_with(|visit| visit.notes.lock().target = Some(target.to_owned())).ok();
}

/// All that the call has touched, in the form that [`Caller::may_see`] reads.
pub fn scope() -> String {
    VISIT.try_with(|visit| visit.notes.lock().scope()).unwrap_or_default()
}
