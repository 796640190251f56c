//! Reading an object of unknown shape. A field of the wrong type counts as absent.

use std::fmt;

use serde_json::Value;

use super::{Health, Verdict};

/// An object, or a part of one. Fields are named by JSON pointers.
#[derive(Clone, Copy)]
pub struct Object<'a>(pub &'a Value);

impl<'a> Object<'a> {
    /// The API group, which is empty for the core group.
    pub fn group(self) -> &'a str {
        self.text("/apiVersion").split_once('/').map_or("", |(group, _)| group)
    }

    pub fn is_under(self, domain: &str) -> bool {
        self.group().strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    pub fn version(self) -> &'a str {
        self.text("/apiVersion").rsplit('/').next().unwrap_or_default()
    }

    pub fn kind(self) -> &'a str {
        self.text("/kind")
    }

    pub fn get(self, field: &str) -> &'a Value {
        self.0.pointer(field).unwrap_or(&Value::Null)
    }

    pub fn is_set(self, field: &str) -> bool {
        !self.get(field).is_null()
    }

    pub fn is_being_deleted(self) -> bool {
        self.is_set("/metadata/deletionTimestamp")
    }

    pub fn is_true(self, field: &str) -> bool {
        self.get(field) == true
    }

    pub fn text(self, field: &str) -> &'a str {
        self.get(field).as_str().unwrap_or_default()
    }

    /// Reads an integer, also from `"5"`, as some controllers store a generation, and from `5.0`.
    pub fn number(self, field: &str) -> Option<i64> {
        let number = self.get(field).as_f64().or_else(|| self.text(field).parse().ok())?;
        (number.fract() == 0.0).then_some(number as i64)
    }

    /// Kubernetes leaves out a count of zero.
    pub fn count(self, field: &str) -> i64 {
        self.number(field).unwrap_or(0)
    }

    pub fn items(self, field: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.get(field).as_array().into_iter().flatten().map(Self)
    }

    /// The `reason` of this part, if it is the single word that it should be.
    pub fn reason(self) -> Option<&'a str> {
        Some(self.text("/reason")).filter(|reason| {
            reason.starts_with(char::is_uppercase) && reason.chars().all(char::is_alphanumeric)
        })
    }

    pub fn conditions(self) -> impl Iterator<Item = Condition<'a>> {
        self.items("/status/conditions").map(move |fields| Condition { owner: self, fields })
    }

    /// The conditions of each entry of these lists.
    pub fn nested_conditions(self, lists: &[&str]) -> Vec<Vec<Condition<'a>>> {
        let of = |entry: Self| {
            entry.items("/conditions").map(|fields| Condition { owner: self, fields }).collect()
        };
        lists.iter().flat_map(|list| self.items(list)).map(of).collect()
    }

    pub fn condition(self, kind: &str) -> Option<Condition<'a>> {
        self.conditions().find(|condition| condition.kind().eq_ignore_ascii_case(kind))
    }

    pub fn true_condition(self, kind: &str) -> Option<Condition<'a>> {
        self.condition(kind).filter(|condition| condition.is_true())
    }

    pub fn false_condition(self, kind: &str) -> Option<Condition<'a>> {
        self.condition(kind).filter(|condition| condition.is_false())
    }

    pub fn observed_generation(self) -> Option<i64> {
        self.number("/status/observedGeneration")
    }

    /// The verdict to give instead of any other, if the status describes another generation.
    pub fn stale(self) -> Option<Health> {
        self.stale_at("the status", self.observed_generation()?)
    }

    fn stale_at(self, part: &str, observed: i64) -> Option<Health> {
        const GENERATION: &str = "/metadata/generation";
        let current = self.get(GENERATION);
        if current.is_null() || self.number(GENERATION) == Some(observed) {
            return None;
        }
        Some(Verdict::Progressing.because(
            "StaleStatus",
            format!("{part} describes generation {observed}, but the object is at {current}"),
        ))
    }
}

/// An entry of `status.conditions`, or of a list of conditions deeper in the status.
#[derive(Clone, Copy)]
pub struct Condition<'a> {
    owner: Object<'a>,
    fields: Object<'a>,
}

impl<'a> Condition<'a> {
    pub fn kind(self) -> &'a str {
        self.fields.text("/type")
    }

    pub fn status(self) -> &'a str {
        match self.fields.get("/status") {
            Value::String(status) => status,
            // What YAML makes of a status that a person wrote without quotes.
            Value::Bool(true) => "True",
            Value::Bool(false) => "False",
            _ => "Unknown",
        }
    }

    pub fn is(self, status: &str) -> bool {
        self.status().eq_ignore_ascii_case(status)
    }

    pub fn is_true(self) -> bool {
        self.is("True")
    }

    pub fn is_false(self) -> bool {
        self.is("False")
    }

    pub fn reason(self) -> &'a str {
        self.fields.text("/reason")
    }

    pub fn message(self) -> &'a str {
        self.fields.text("/message")
    }

    /// The verdict to give instead of any other, if this describes another generation.
    ///
    /// The condition's own `observedGeneration` comes first, as Flux does not advance the status's
    /// while it retries a failure. Only `Ready=True` must be current by both.
    pub fn stale(self) -> Option<Health> {
        let by_stamp = |stamp| self.owner.stale_at(self.kind(), stamp);
        let claims_ready = self.kind() == "Ready" && self.is_true();
        match self.stamp() {
            Some(stamp) if claims_ready => by_stamp(stamp).or_else(|| self.owner.stale()),
            Some(stamp) => by_stamp(stamp),
            None => self.owner.stale(),
        }
    }

    /// Crossplane's providers stamp only `Synced`, which they write along with the others.
    fn stamp(self) -> Option<i64> {
        let own = |condition: Self| condition.fields.number("/observedGeneration");
        own(self).or_else(|| own(self.owner.condition("Synced")?))
    }

    /// `verdict` in this condition's words, unless it is stale.
    pub fn means(self, verdict: Verdict) -> Health {
        self.stale().unwrap_or_else(|| self.explains(verdict))
    }

    /// `verdict` in this condition's words, whatever its age.
    pub fn explains(self, verdict: Verdict) -> Health {
        let reason = self.fields.reason().map(str::to_owned).unwrap_or_else(|| {
            let negation = if self.is_true() { "" } else { "Not" };
            negation.chars().chain(self.kind().chars().filter(|c| c.is_alphanumeric())).collect()
        });
        let message = match self.message() {
            "" => format!("{} is {}", self.kind(), self.status()),
            message => message.to_owned(),
        };
        Health { verdict, reason, message }
    }
}

/// As in `Synced is False (ReconcileError: no such role)`.
impl fmt::Display for Condition<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} is {}", self.kind(), self.status())?;
        match (self.reason(), self.message()) {
            ("", "") => Ok(()),
            (detail, "") | ("", detail) => write!(f, " ({detail})"),
            (reason, message) => write!(f, " ({reason}: {message})"),
        }
    }
}
