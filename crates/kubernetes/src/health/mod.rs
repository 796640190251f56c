//! Whether a Kubernetes object is ready, judged from one read of it. `docs/using/health.md` lists the
//! rules.

mod argo;
mod builtin;
mod contrary;
mod crossplane;
mod custom;
mod expression;
mod field;
mod flux;
mod gateway;
mod object;
mod pods;
mod revision;
#[cfg(test)]
mod tests;
mod wanted;
mod workloads;

use serde_json::Value;

pub use self::expression::{Rules, WantedExpression};
pub use self::field::WantedField;
pub(crate) use self::object::Object;
pub use self::wanted::{Criteria, WantedCondition};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The object matches its current spec.
    Ready,
    /// The object is converging, or its controller has not yet observed it.
    Progressing,
    /// The object is failing, and its controller is retrying.
    Degraded,
    /// The object will not recover by itself.
    Failed,
    /// Reconciliation of the object is paused.
    Suspended,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    pub verdict: Verdict,
    /// One CamelCase word, the controller's own where there is one.
    pub reason: String,
    pub message: String,
}

impl Verdict {
    fn because(self, reason: &str, message: impl Into<String>) -> Health {
        Health { verdict: self, reason: reason.to_owned(), message: message.into() }
    }
}

/// Judges an object by the rules for its API group and kind.
pub fn assess(object: &Value) -> Health {
    let object = Object(object);
    if object.is_being_deleted() {
        return Verdict::Progressing.because("Terminating", "it is being deleted");
    }
    builtin::assess(object)
        .or_else(|| flux::assess(object))
        .or_else(|| crossplane::assess(object))
        .or_else(|| argo::assess(object))
        .or_else(|| gateway::assess(object))
        .unwrap_or_else(|| custom::assess(object))
}

/// The health of an object whose kind has no status to wait for.
fn exists() -> Health {
    Verdict::Ready.because("Exists", "this kind has no status to wait for")
}

fn unobserved() -> Health {
    Verdict::Progressing.because("NoStatus", "its controller has not reported on it yet")
}

fn suspended_by(setting: &str) -> Health {
    Verdict::Suspended.because("Suspended", format!("it is suspended by {setting}"))
}
