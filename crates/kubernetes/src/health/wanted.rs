//! Waiting for what the caller names, in place of a kind's own rule.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Verdict::{Failed, Progressing, Ready, Suspended};
use super::object::Condition;
use super::{Health, Object, Rules, WantedExpression, WantedField, flux, revision};

/// How a Job, a custom resource, Crossplane and a Deployment report that they are suspended.
const SUSPENSIONS: [(&str, &str); 4] =
    [("Suspended", "True"), ("Paused", "True"), ("Synced", "False"), ("Progressing", "Unknown")];

/// A condition's type and status, both matched in any letter case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WantedCondition {
    pub kind: String,
    pub status: String,
}

/// All of these must hold in one read. With a revision alone, the kind's rule must too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Criteria {
    pub conditions: Vec<WantedCondition>,
    pub fields: Vec<WantedField>,
    pub revision: Option<String>,
    #[serde(default)]
    pub expressions: Vec<WantedExpression>,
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
            return self.unmet_by_parents(object);
        };
        self.unmet_by(found)
    }

    /// A route has no conditions of its own, and a set for each of its gateways.
    fn unmet_by_parents(&self, object: Object) -> Option<Health> {
        let missing = || {
            Some(
                Progressing
                    .because("ConditionMissing", format!("{} is not reported yet", self.kind)),
            )
        };
        let parents = object.nested_conditions(&["/status/parents", "/status/ancestors"]);
        if parents.is_empty() {
            return missing();
        }
        parents.into_iter().find_map(|conditions| {
            let found =
                conditions.into_iter().find(|it| it.kind().eq_ignore_ascii_case(&self.kind));
            found.map_or_else(missing, |found| self.unmet_by(found))
        })
    }

    fn unmet_by(&self, found: Condition) -> Option<Health> {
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

impl Criteria {
    pub fn assess(&self, object: &Value, rules: &Rules) -> Health {
        let Self { conditions, fields, revision, expressions } = self;
        let has_fields = !fields.is_empty() || !expressions.is_empty();
        let (overall, object) = (rules.assess(object), Object(object));
        let is_suspended =
            overall.verdict == Suspended && !conditions.iter().any(WantedCondition::is_suspension);
        // A suspended object's conditions are leftovers. Its fields say what they say.
        if is_suspended && (!has_fields || !conditions.is_empty()) {
            return overall;
        }
        if let Some(other) =
            revision.as_ref().and_then(|wanted| revision::unmet(object, wanted, &overall))
        {
            return other;
        }
        if conditions.is_empty() && !has_fields {
            return overall;
        }
        let request = flux::unhandled_request(object)
            .filter(|it| it.reason == overall.reason && !conditions.is_empty());
        let unmet = conditions.iter().filter_map(|condition| condition.unmet(object));
        let unmet: Vec<Health> = request
            .into_iter()
            .chain(unmet)
            .chain(fields.iter().filter_map(|field| field.unmet(object)))
            .chain(expressions.iter().filter_map(|expression| expression.unmet(object)))
            .collect();
        let Some(first) = unmet.iter().min_by_key(|health| health.verdict != Failed) else {
            let held = conditions
                .iter()
                .map(ToString::to_string)
                .chain(fields.iter().map(ToString::to_string))
                .chain(expressions.iter().map(ToString::to_string));
            return Ready.because("ConditionsMet", Vec::from_iter(held).join(", "));
        };
        let mut messages: Vec<&str> = unmet.iter().map(|health| health.message.as_str()).collect();
        messages.dedup();
        let message = messages.join("; ");
        let is_about_its_run = !conditions.is_empty()
            || fields.iter().any(|field| field.is_status() && field.unmet(object).is_some())
            || expressions.iter().any(|it| it.is_status() && it.unmet(object).is_some());
        match overall.verdict {
            _ if first.verdict == Failed => first.clone(),
            Ready if is_about_its_run && has_completed(object) => Failed.because(
                "Completed",
                format!("it has run to completion, and will change no more: {message}"),
            ),
            // A suspension that is asked for and not yet reported is on its way.
            Ready | Progressing | Suspended => Progressing.because(&first.reason, message),
            _ if message.contains(&overall.message) => Health { message, ..overall },
            _ => Health { message: format!("{message}; {}", overall.message), ..overall },
        }
    }
}

fn has_completed(object: Object) -> bool {
    match (object.group(), object.kind()) {
        ("", "Pod") | ("argoproj.io", "Workflow") => object.text("/status/phase") == "Succeeded",
        ("batch", "Job") => object.true_condition("Complete").is_some(),
        _ => false,
    }
}
