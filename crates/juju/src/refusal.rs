//! What a controller's error means. Juju often sends no code, so this is the one place that reads
//! its words.

use serde::Deserialize;

use super::Error;

/// The endings of messages that report a transient fault in the controller's database. Go puts the
/// root cause last, and matching only there keeps a caller's quoted value from matching.
const PASSING_FAULTS: [&str; 14] = [
    // MongoDB, before Juju 4.
    "transaction aborted",
    "state changing too quickly; try again soon",
    "no reachable servers",
    "not master",
    "Closed explicitly",
    "interrupted at shutdown",
    // Dqlite.
    "database is locked",
    "checkpoint in progress",
    "no available dqlite leader server found",
    "not leader",
    "leadership lost",
    "context canceled",
    "driver: bad connection",
    "aborted waiting for worker",
];

/// An error from the controller. Its message may quote values that were sent.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, thiserror::Error)]
#[error("{message}")]
#[serde(default)]
pub struct Refusal {
    pub message: String,
    /// Juju's error code, which is often empty.
    pub code: String,
}

impl Refusal {
    /// Matches by suffix, as Juju keeps adding codes: `not found`, `model not found`,
    /// `user not found`.
    pub fn is_not_found(&self) -> bool {
        self.code.ends_with("not found")
    }

    /// Juju 4 gives no code for a missing machine.
    pub(super) fn lacks_machine(&self, id: &str) -> bool {
        self.is_not_found() || self.ends_with(&format!("machine {id} not found"))
    }

    pub fn is_already_exists(&self) -> bool {
        self.code.ends_with("already exists") || self.ends_with("already exists")
    }

    pub fn is_unauthorized(&self) -> bool {
        self.code == "unauthorized access" || self.mentions("access not found for")
    }

    /// The model is on another controller, or the user may not know whether it exists.
    pub fn is_out_of_reach(&self) -> bool {
        self.is_unauthorized() || self.code == "redirection required"
    }

    pub fn is_about_storage(&self) -> bool {
        self.code.ends_with("has persistent storage")
    }

    /// Juju gives no code when an action's parameters fail its schema.
    pub fn is_invalid_input(&self) -> bool {
        matches!(&*self.code, "not valid" | "bad request" | "incompatible base")
            || self.mentions("validation failed")
    }

    /// A relation that is being removed is refused with the code of one that exists.
    pub(super) fn is_dying_relation(&self) -> bool {
        self.message.contains("is dying")
    }

    /// Somebody has resolved the unit, and its agent has yet to act on that.
    pub(super) fn is_already_resolved(&self) -> bool {
        self.message.contains("already resolved")
    }

    /// The unit left its error between a read and the call.
    pub(super) fn is_not_in_error(&self) -> bool {
        self.message.contains("not in an error state") || self.message.contains("not in error")
    }

    /// Juju 2.9 was cleaning the charm up, as no application used it.
    pub(super) fn is_charm_gone(&self) -> bool {
        self.ends_with("charm: not found or not alive")
    }

    pub(super) fn is_model_gone(&self) -> bool {
        self.code == "model not found"
    }

    /// The controller did nothing, and asks to be called again.
    pub(super) fn is_transient(&self) -> bool {
        matches!(
            &*self.code,
            "try again"
                | "excessive contention"
                | "upgrade in progress"
                | "model migration in progress"
                | "not yet available; try again later"
        ) || self.message.contains("maintenance in progress")
    }

    /// Neither a code nor known words tell whether the same call could succeed later.
    pub(super) fn is_unexplained(&self) -> bool {
        self.code.is_empty() && !self.is_transient() && !self.is_unauthorized()
    }

    pub(super) fn of(self, method: &'static str) -> Error {
        if PASSING_FAULTS.iter().any(|fault| self.ends_with(fault)) {
            Error::TransientFault { method, refusal: self }
        } else {
            Error::Refused { method, refusal: self }
        }
    }

    fn mentions(&self, words: &str) -> bool {
        self.code.is_empty() && self.message.contains(words)
    }

    fn ends_with(&self, words: &str) -> bool {
        self.code.is_empty() && self.message.ends_with(words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn without_code(message: &str) -> Refusal {
        Refusal { message: message.to_owned(), code: String::new() }
    }

    #[test]
    fn a_fault_of_the_database_may_pass_and_may_have_acted() {
        let error = without_code("failed to create new model: transaction aborted").of("Create");
        assert!(error.is_transient() && error.may_have_acted());
    }

    #[test]
    fn a_quoted_value_does_not_make_a_refusal_pass_for_a_fault() {
        let error = without_code(r#"unknown option "transaction aborted""#).of("SetConfigs");
        assert!(!error.is_transient() && !error.may_have_acted());
    }

    #[test]
    fn words_stand_in_for_the_codes_that_juju_4_omits() {
        assert!(without_code("relation web:in db:out: already exists").is_already_exists());
        let denied = without_code(r#"access not found for "bob" on "lab""#);
        assert!(denied.is_unauthorized() && !denied.is_unexplained());
        assert!(without_code("getting model info: database not found").is_unexplained());
    }
}
