//! Judging by CEL expressions: a caller's own, and the operator's rules for further kinds.

use std::fmt;
use std::str::FromStr;

use expressions::{Error, Expression};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Verdict::{Failed, Progressing, Ready};
use super::{Health, Object, field};

/// An expression whose variables are the object's top-level fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WantedExpression(Expression);

/// The operator's rules, which come before those that are built in.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Rules(Vec<Rule>);

/// An entry of Flux's `healthCheckExprs`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "a rule: a map with `apiVersion`, `kind` and `current`")]
struct Rule {
    /// Only its group counts, as the API server chooses the version.
    api_version: String,
    /// Empty for every kind of the group.
    #[serde(default)]
    kind: String,
    current: WantedExpression,
    in_progress: Option<WantedExpression>,
    failed: Option<WantedExpression>,
}

impl WantedExpression {
    pub const PREFIX: &str = "cel=";

    pub(super) fn is_status(&self) -> bool {
        self.0.variables().any(|name| name == "status")
    }

    /// Whether it reads a part of the object that may hold a password, such as a pod's `spec`.
    pub fn reads_settings(&self) -> bool {
        self.0
            .variables()
            .any(|name| !matches!(name, "apiVersion" | "kind" | "metadata" | "status"))
    }

    /// Why the expression does not hold for the object, or `None` if it does.
    pub(super) fn unmet(&self, object: Object) -> Option<Health> {
        if let Some(stale) = object.stale().filter(|_| self.is_status()) {
            return Some(stale);
        }
        match self.evaluate(object) {
            Ok(true) => None,
            Ok(false) => Some(self.is_false()),
            Err(error) => Some(self.fault(&error)),
        }
    }

    fn evaluate(&self, object: Object) -> Result<bool, Error> {
        object.0.as_object().map_or(Ok(false), |fields| self.0.evaluate(fields))
    }

    fn is_false(&self) -> Health {
        Progressing.because("ExpressionFalse", format!("{} is false", self.0))
    }

    fn fault(&self, error: &Error) -> Health {
        let verdict = if error.is_final() { Failed } else { Progressing };
        let reason = if let Error::Missing(_) = error { "FieldMissing" } else { "ExpressionError" };
        verdict.because(reason, format!("{}: {error}", self.0))
    }

    fn check(&self) -> Result<(), String> {
        self.0.variables().try_for_each(field::check_watched)
    }
}

impl FromStr for WantedExpression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wanted = Self(text.strip_prefix(Self::PREFIX).unwrap_or(text).parse()?);
        wanted.check().map(|()| wanted)
    }
}

impl fmt::Display for WantedExpression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", Self::PREFIX, self.0)
    }
}

impl Rules {
    /// Refuses a rule that could never apply, or never be met.
    pub fn check(&self) -> Result<(), String> {
        for (index, rule) in self.0.iter().enumerate() {
            let refuse = |problem: &str| format!("number {}: {problem}", index + 1);
            if rule.api_version != "v1" && !rule.api_version.contains('/') {
                return Err(refuse("write `apiVersion` as GROUP/VERSION"));
            }
            let is_same = |other: &Rule| other.group() == rule.group() && other.kind == rule.kind;
            if self.0[..index].iter().any(is_same) {
                return Err(refuse("an earlier rule has the same group and kind; keep one"));
            }
            let all = [Some(&rule.current), rule.in_progress.as_ref(), rule.failed.as_ref()];
            let checked = all.into_iter().flatten().try_for_each(WantedExpression::check);
            checked.map_err(|problem| refuse(&problem))?;
        }
        Ok(())
    }

    /// Judges an object by the operator's rule for its kind, or else by the built-in one.
    pub fn assess(&self, value: &Value) -> Health {
        let object = Object(value);
        let of_kind = |kind: &str| {
            let mut rules = self.0.iter();
            rules
                .find(|rule| rule.group() == object.group() && rule.kind.eq_ignore_ascii_case(kind))
        };
        match of_kind(object.kind()).or_else(|| of_kind("")) {
            Some(rule) if !object.is_being_deleted() => {
                object.stale().unwrap_or_else(|| rule.assess(object))
            }
            _ => super::assess(value),
        }
    }
}

impl Rule {
    fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// The order is Flux's. A sign of trouble whose field is not set is no sign.
    fn assess(&self, object: Object) -> Health {
        let signs =
            [(&self.in_progress, Progressing, "InProgress"), (&self.failed, Failed, "Failed")];
        for (sign, verdict, reason) in signs {
            let Some(sign) = sign else { continue };
            match sign.evaluate(object) {
                Ok(true) => return verdict.because(reason, explain(sign, object)),
                Ok(false) | Err(Error::Missing(_)) => {}
                Err(error) => return sign.fault(&error),
            }
        }
        let unmet = self.current.unmet(object);
        unmet.unwrap_or_else(|| Ready.because("Current", format!("{} is true", self.current.0)))
    }
}

/// Adds the object's own account, which says more than an expression can.
fn explain(sign: &WantedExpression, object: Object) -> String {
    let ready = object.false_condition("Ready").map(|condition| condition.message());
    match ready.unwrap_or(object.text("/status/message")) {
        "" => format!("{} is true", sign.0),
        message => format!("{message}; {} is true", sign.0),
    }
}
