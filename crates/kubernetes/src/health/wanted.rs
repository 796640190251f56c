//! Waiting for conditions that the caller names, in place of a kind's own rule.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Verdict::{Progressing, Ready, Suspended};
use super::{Health, Object, assess};

/// How a Job, a custom resource, Crossplane and a Deployment report that they are suspended.
const SUSPENSIONS: [(&str, &str); 4] =
    [("Suspended", "True"), ("Paused", "True"), ("Synced", "False"), ("Progressing", "Unknown")];

/// A condition's type and status, both matched in any letter case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WantedCondition {
    pub kind: String,
    pub status: String,
}

impl WantedCondition {
    fn is_suspension(&self) -> bool {
        SUSPENSIONS.iter().any(|(kind, status)| {
            self.kind.eq_ignore_ascii_case(kind) && self.status.eq_ignore_ascii_case(status)
        })
    }

    /// Why the object does not meet this condition, or `None` if it does.
    fn unmet(&self, object: Object) -> Option<Health> {
        let Some(found) = object.condition(&self.kind) else {
            let message = format!("{} is not reported yet", self.kind);
            return Some(Progressing.because("ConditionMissing", message));
        };
        found.stale().or_else(|| {
            (!found.is(&self.status))
                .then(|| Health { message: found.to_string(), ..found.explains(Progressing) })
        })
    }
}

impl FromStr for WantedCondition {
    type Err = String;

    /// Reads `Ready`, `Ready=False`, or either after kubectl's `condition=`.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts: Vec<&str> = text.split('=').map(str::trim).collect();
        if parts.len() > 1 && parts[0].eq_ignore_ascii_case("condition") {
            parts.remove(0);
        }
        let is_type = |kind: &str| {
            !kind.is_empty() && kind.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c))
        };
        let (kind, status) = match parts[..] {
            [kind] if is_type(kind) => (kind, "True"),
            [kind, status] if is_type(kind) => (kind, status),
            _ => return Err(format!("{text:?} is not a condition, such as Ready or Ready=False")),
        };
        let status = ["True", "False", "Unknown"]
            .into_iter()
            .find(|known| known.eq_ignore_ascii_case(status))
            .ok_or_else(|| format!("the status in {text:?} must be True, False or Unknown"))?;
        Ok(Self { kind: kind.to_owned(), status: status.to_owned() })
    }
}

impl fmt::Display for WantedCondition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}={}", self.kind, self.status)
    }
}

/// Ready when every wanted condition holds and is current. With none wanted, this is [`assess`].
pub fn assess_conditions(object: &Value, wanted: &[WantedCondition]) -> Health {
    let overall = assess(object);
    let left_over =
        overall.verdict == Suspended && !wanted.iter().any(|condition| condition.is_suspension());
    if wanted.is_empty() || left_over {
        return overall;
    }
    let unmet: Vec<Health> =
        wanted.iter().filter_map(|condition| condition.unmet(Object(object))).collect();
    let Some(first) = unmet.first() else {
        let held: Vec<String> = wanted.iter().map(ToString::to_string).collect();
        return Ready.because("ConditionsMet", held.join(", "));
    };
    let mut messages: Vec<&str> = unmet.iter().map(|health| health.message.as_str()).collect();
    messages.dedup();
    let message = messages.join("; ");
    match overall.verdict {
        // A suspension that is asked for and not yet reported is on its way.
        Ready | Progressing | Suspended => Progressing.because(&first.reason, message),
        _ if message.contains(&overall.message) => Health { message, ..overall },
        _ => Health { message: format!("{message}; {}", overall.message), ..overall },
    }
}
