//! Waiting for a field, named as for `kubectl wait --for=jsonpath=`.

use std::fmt;
use std::str::FromStr;

use formats::shorten;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Verdict::{Failed, Progressing};
use super::{Health, Object};

const MAX_BYTES: usize = 1024;
const SHOWN_BYTES: usize = 100;
const FORM: &str =
    "write jsonpath={.status.phase}=Running, or leave out the value to wait for the field to exist";

/// It is stored as it was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct WantedField {
    written: String,
    path: String,
    steps: Vec<Step>,
    value: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Key(String),
    /// A negative index counts from the end.
    Index(isize),
    All,
    Filter {
        keys: Vec<Step>,
        is_equal: bool,
        value: String,
    },
}

impl WantedField {
    pub const PREFIX: &str = "jsonpath=";

    pub(super) fn is_status(&self) -> bool {
        matches!(self.steps.first(), Some(Step::Key(key)) if key == "status")
    }

    /// The first value that the path selects, if that is in a current status.
    pub fn found_in(&self, object: &Value) -> Option<String> {
        let is_shown = self.is_status() && Object(object).stale().is_none();
        match select(object, &self.steps).first().filter(|_| is_shown)? {
            Value::Array(_) | Value::Object(_) => None,
            Value::String(text) => Some(shorten(text, MAX_BYTES)),
            other => Some(other.to_string()),
        }
    }

    /// Why the object does not have this field as wanted, or `None` if it does.
    pub(super) fn unmet(&self, object: Object) -> Option<Health> {
        let Self { path, steps, value, .. } = self;
        let is_status = self.is_status();
        if let Some(stale) = object.stale().filter(|_| is_status) {
            return Some(stale);
        }
        let found = select(object.0, steps);
        let Some(other) =
            found.iter().find(|it| value.as_ref().is_some_and(|value| !is(it, value)))
        else {
            return found
                .is_empty()
                .then(|| Progressing.because("FieldMissing", format!("{path} is not set yet")));
        };
        Some(match other {
            Value::Array(_) | Value::Object(_) => Failed.because(
                "NotComparable",
                format!("{path} is a list or a map; name a single value"),
            ),
            // Outside the status, a value may be a password.
            _ if is_status => Progressing.because(
                "FieldDiffers",
                format!("{path} is {}", shorten(&other.to_string(), SHOWN_BYTES)),
            ),
            _ => Progressing.because("FieldDiffers", format!("{path} has another value")),
        })
    }
}

fn select<'a>(root: &'a Value, steps: &[Step]) -> Vec<&'a Value> {
    steps.iter().fold(vec![root], |values, step| {
        let found = values.into_iter().flat_map(|value| step.children(value));
        found.filter(|value| !value.is_null()).collect()
    })
}

fn is(found: &Value, wanted: &str) -> bool {
    found
        .as_str()
        .map_or_else(|| wanted.parse::<Value>().is_ok_and(|it| it == *found), |text| text == wanted)
}

impl Step {
    fn children<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        let items = value.as_array().map_or(&[][..], Vec::as_slice);
        match self {
            Self::Key(key) => vec![&value[key]],
            Self::Index(index) => {
                let start = if *index < 0 { items.len() } else { 0 };
                Vec::from_iter(start.checked_add_signed(*index).and_then(|at| items.get(at)))
            }
            Self::All => items
                .iter()
                .chain(value.as_object().into_iter().flat_map(|it| it.values()))
                .collect(),
            Self::Filter { keys, is_equal, value } => {
                let passes =
                    |item: &&Value| select(item, keys).iter().any(|it| is(it, value) == *is_equal);
                items.iter().filter(passes).collect()
            }
        }
    }

    fn in_brackets(text: &str) -> Option<Self> {
        if let Some(test) = text.strip_prefix("?(@").and_then(|rest| rest.strip_suffix(')')) {
            let (keys, value) = test.split_once("==").or(test.split_once("!="))?;
            let is_equal = test[keys.len()..].starts_with("==");
            return Some(Self::Filter {
                keys: steps(keys.trim())?,
                is_equal,
                value: unquoted(value.trim()).to_owned(),
            });
        }
        match unquoted(text) {
            key if key != text => Some(Self::Key(key.replace("\\.", "."))),
            "*" => Some(Self::All),
            index => index.parse().ok().map(Self::Index),
        }
    }
}

fn steps(mut path: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !path.is_empty() {
        if let Some(bracketed) = path.strip_prefix('[') {
            let (inside, rest) = bracketed.split_once(']')?;
            steps.push(Step::in_brackets(inside)?);
            path = rest;
            continue;
        }
        let name = path.strip_prefix('.').unwrap_or(path);
        let mut ends = name.match_indices(['.', '[']).map(|(at, _)| at);
        let (key, rest) =
            name.split_at(ends.find(|at| !name[..*at].ends_with('\\')).unwrap_or(name.len()));
        steps.push(match key {
            _ if key.is_empty() || key.contains([' ', '{', '}', ']']) => return None,
            "*" => Step::All,
            _ => Step::Key(key.replace('\\', "")),
        });
        path = rest;
    }
    Some(steps)
}

fn unquoted(text: &str) -> &str {
    let within = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    within('\'').or(within('"')).unwrap_or(text)
}

impl FromStr for WantedField {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let written = text.to_owned();
            let text = text.strip_prefix(Self::PREFIX).filter(|text| text.len() <= MAX_BYTES)?;
            // The value follows the first `=` that is not in a filter.
            let is_outside =
                |at: &usize| text[..*at].matches('[').count() == text[..*at].matches(']').count();
            let end = text.match_indices('=').map(|(at, _)| at).find(is_outside);
            let (path, value) =
                end.map_or((text, None), |at| (&text[..at], Some(unquoted(&text[at + 1..]))));
            let path = unquoted(path);
            let path = path.strip_prefix('{').and_then(|it| it.strip_suffix('}')).unwrap_or(path);
            let steps = steps(path.trim_start_matches('$'))
                .filter(|steps| !steps.is_empty() && value != Some(""))?;
            Some(Self { written, path: path.to_owned(), steps, value: value.map(str::to_owned) })
        };
        let field = parse()
            .ok_or_else(|| format!("{:?} cannot be read; {FORM}", shorten(text, SHOWN_BYTES)))?;
        if let Some(Step::Key(key)) = field.steps.first() {
            check_watched(key)?;
        }
        Ok(field)
    }
}

/// Refuses a top-level field that is dropped before an object is judged.
pub(super) fn check_watched(key: &str) -> Result<(), String> {
    if matches!(key, "data" | "binaryData") {
        return Err(format!(
            "`{key}` may be secret, and is not watched; wait for the object to exist, or for a label"
        ));
    }
    Ok(())
}

impl fmt::Display for WantedField {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl TryFrom<String> for WantedField {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<WantedField> for String {
    fn from(field: WantedField) -> Self {
        field.written
    }
}
