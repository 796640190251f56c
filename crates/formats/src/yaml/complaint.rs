//! What is wrong with a document, or odd in it. No complaint quotes a value, which may be a secret.

use std::fmt::{self, Display};

use serde::de::{self, Expected, Unexpected};

use super::limits::Limit;
use super::{Path, Step};
use crate::complaints;

#[derive(Debug, thiserror::Error)]
pub struct Complaint {
    /// Zero until it is known.
    pub line: u64,
    pub path: Vec<Step>,
    pub problem: Problem,
}

#[derive(Debug)]
pub enum Problem {
    /// The text is not YAML. The path is that of the last key before the fault.
    Syntax(String),
    PastLimit(Limit),
    /// The value has the wrong form. This continues a sentence, as in "must be a list".
    Form(String),
    /// The key is not one of those known, which is no reason to refuse the document.
    UnknownKey(&'static [&'static str]),
    /// The key is on this earlier line too, which is no reason to refuse the document.
    Repeated(u64),
}

impl Complaint {
    pub(super) fn of_form(problem: impl Display) -> Self {
        Self { line: 0, path: Vec::new(), problem: Problem::Form(problem.to_string()) }
    }

    /// The complaint without its line, and without the first steps of its path.
    pub fn beneath(&self, steps: usize) -> String {
        let path = self.path.get(steps..).unwrap_or_default();
        let subject = if path.is_empty() { "it".to_owned() } else { Path(path).to_string() };
        match &self.problem {
            Problem::Syntax(cause) if path.is_empty() => format!("this is not valid YAML: {cause}"),
            Problem::Syntax(cause) => {
                format!("this is not valid YAML, at or after {subject}: {cause}")
            }
            Problem::PastLimit(limit) => limit.to_string(),
            Problem::Form(problem) => format!("{subject} {problem}"),
            Problem::UnknownKey(_) => format!("{subject} means nothing to Juju, and has no effect"),
            Problem::Repeated(earlier) => {
                format!("{subject} is also given on line {earlier}; the later value counts")
            }
        }
    }
}

impl Display for Complaint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.beneath(0))
    }
}

impl de::Error for Complaint {
    fn custom<T: Display>(problem: T) -> Self {
        Self::of_form(problem)
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::of_form(format_args!("must be {expected}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(_: &str, known: &'static [&'static str]) -> Self {
        Self::of_form(format_args!("must be one of: {}", known.join(", ")))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        let unknown = complaints::unknown_key(key, known.iter().copied());
        Self::of_form(format_args!("has an {unknown}"))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::of_form(format_args!("needs `{key}`"))
    }

    fn duplicate_field(key: &'static str) -> Self {
        Self::of_form(format_args!("has `{key}` under two names; keep one"))
    }
}
