//! The call that the current task is serving.
//!
//! Outside a call, every authorisation is refused. A spawned task is outside the call too, so work
//! that the server does for itself has to say so with [`as_server`].

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Caller, Scope};
use crate::failure::{Failure, Reason};

tokio::task_local! {
    static CALL: CallContext;
}

#[derive(Clone)]
pub struct CallContext {
    pub caller: Arc<Caller>,
    notes: Arc<Mutex<Notes>>,
}

/// What a call has worked on so far, or tried to.
#[derive(Clone, Default)]
pub struct Notes {
    pub target: Option<String>,
    pub is_dry_run: bool,
    /// The operation that the call has tried to store.
    pub operation: Option<String>,
    scopes: BTreeSet<Scope>,
}

impl CallContext {
    pub fn new(caller: impl Into<Arc<Caller>>) -> Self {
        Self { caller: caller.into(), notes: Arc::default() }
    }

    pub fn run<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CALL.scope(self, work)
    }

    pub fn notes(&self) -> Notes {
        self.notes.lock().clone()
    }
}

impl Notes {
    pub fn scopes(&self) -> String {
        serde_json::to_string(&self.scopes).unwrap_or_default()
    }
}

/// Runs work with no limits, such as an operation that was authorised when it was admitted.
pub fn as_server<F: Future>(work: F) -> impl Future<Output = F::Output> {
    CallContext::new(Caller::unlimited("the server")).run(work)
}

pub fn current() -> Result<Arc<Caller>, Failure> {
    with_call(|call| call.caller.clone())
}

/// Notes that the call works on `scope`, and refuses if that is outside the caller's limits.
pub fn authorise(scope: Scope) -> Result<(), Failure> {
    with_call(|CallContext { caller, notes }| {
        let verdict = if caller.may_use(&scope) { Ok(()) } else { Err(caller.refusal(&scope)) };
        notes.lock().scopes.insert(scope);
        verdict
    })?
}

/// Whether [`authorise`] would allow `scope`. Lists use this to filter their items.
pub fn may_use(scope: &Scope) -> bool {
    with_call(|call| call.caller.may_use(scope)).unwrap_or(false)
}

/// Names what the call would change, for its audit line.
pub fn note_target(target: &str) {
    with_call(|call| call.notes.lock().target = Some(target.to_owned())).ok();
}

pub fn note_dry_run(is_dry_run: bool) {
    with_call(|call| call.notes.lock().is_dry_run = is_dry_run).ok();
}

/// Names the operation in the audit line of a call that ends without a clear answer.
pub fn note_operation(id: &str) {
    with_call(|call| call.notes.lock().operation = Some(id.to_owned())).ok();
}

/// All that the call has asked to use, in the form that [`Scope::parse_all`] reads.
pub fn scopes() -> Result<String, Failure> {
    with_call(|call| call.notes.lock().scopes())
}

fn with_call<T>(read: impl FnOnce(&CallContext) -> T) -> Result<T, Failure> {
    CALL.try_with(read).map_err(|_| {
        tracing::error!("a task that serves no caller asked for authorisation");
        Reason::Internal.because("the server has lost track of who is calling")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_allowed() -> [bool; 4] {
        let scope = Scope::Controller("lab".into());
        [current().is_ok(), scopes().is_ok(), may_use(&scope), authorise(scope).is_ok()]
    }

    #[tokio::test]
    async fn a_task_that_has_left_its_call_is_refused_everything() {
        let call = async {
            assert_eq!(is_allowed(), [true; 4]);
            assert_eq!(tokio::spawn(async { is_allowed() }).await.unwrap(), [false; 4]);
            assert_eq!(tokio::spawn(as_server(async { is_allowed() })).await.unwrap(), [true; 4]);
        };
        CallContext::new(Caller::local()).run(call).await;
    }
}
