//! The only module that names a YAML library.
//!
//! Callers' YAML is read within a budget that stops alias bombs. Juju's own files go through
//! [`juju`]. Errors give a position and never quote the neighbouring lines, which may hold passwords.

mod complaint;
pub mod juju;
mod limits;
mod path;
mod tree;

use std::borrow::Cow;
use std::marker::PhantomData;

use serde::de::{DeserializeOwned, DeserializeSeed};
use serde::{Deserialize, Deserializer, Serialize};
use serde_saphyr::budget::BudgetBreach;

pub use self::complaint::{Complaint, Problem};
use self::limits::{Limit, MAX_ALIASES, MAX_DEPTH, MAX_DOCUMENTS, MAX_SCALAR_BYTES, MAX_VALUES};
pub use self::path::{Path, Step};
use super::complaints;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl From<Complaint> for Error {
    fn from(complaint: Complaint) -> Self {
        Self(complaint.to_string())
    }
}

/// Reads one document from a caller.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    serde_saphyr::from_str_with_options(text, options()).map_err(|error| describe(&error, text))
}

/// Like [`parse`], except that the last of two equal keys counts, as in Python.
pub fn parse_with_repeated_keys<T: DeserializeOwned>(text: &str) -> Option<T> {
    let mut options = options();
    options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::LastWins;
    serde_saphyr::from_str_with_options(text, options).ok()
}

/// Reads every document from a caller, skipping empty ones.
pub fn parse_all<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Error> {
    serde_saphyr::from_multiple_with_options(text, options())
        .map_err(|error| describe(&error, text))
}

/// Reads every document that a program wrote, such as a rendered chart. It may be far larger than
/// a caller's file, and the last of two equal keys counts. An error quotes none of the text.
pub fn parse_generated<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Error> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        budget: serde_saphyr::budget! {
            enforce_alias_anchor_ratio: false,
            max_depth: 2 * MAX_DEPTH,
            max_documents: 10 * MAX_DOCUMENTS,
            max_events: 20 * MAX_VALUES,
            max_nodes: 10 * MAX_VALUES,
            max_total_scalar_bytes: 8 * MAX_SCALAR_BYTES,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let line = error.location().map(|it| format!(" at line {}", it.line()));
        Error(format!("it is not the YAML that was expected{}", line.unwrap_or_default()))
    })
}

/// Reads a value with its line number. For an alias, that is the line of the alias.
pub fn with_line<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<(T, u64), D::Error> {
    let spanned = serde_saphyr::Spanned::deserialize(deserializer)?;
    Ok((spanned.value, spanned.referenced.line()))
}

/// Reads one of the operator's own files, such as Juju's client store.
pub fn parse_operator_file<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    parse_operator_file_with(PhantomData, text)
}

pub fn parse_operator_file_with<'a, S: DeserializeSeed<'a>>(
    seed: S,
    text: &'a str,
) -> Result<S::Value, Error> {
    let file = serde_yaml::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    seed.deserialize(file)
        .map_err(|error| with_hint(complaints::without_values(&error.to_string()), text))
}

/// Reads a boolean from an operator's file, whose YAML parser would read `yes` as text.
pub fn switch<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.map_or(Ok(false), |text| parse_switch(&text)).map_err(serde::de::Error::custom)
}

pub fn parse_switch(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("write true or false"),
    }
}

/// Writes YAML in which every string reads back as a string, in Go and Python too.
pub fn write<T: Serialize>(value: &T) -> Result<String, Error> {
    serde_saphyr::to_string(value).map_err(|e| Error(e.to_string()))
}

/// Decodes a file as editors save it: UTF-8, or UTF-16 with a byte order mark. The mark is dropped.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, encoding, true) => {
            let line = text
                .split(char::REPLACEMENT_CHARACTER)
                .next()
                .unwrap_or_default()
                .split('\n')
                .count();
            Err(Error(format!(
                "line {line} is not valid {}; save the file as UTF-8",
                encoding.name()
            )))
        }
    }
}

fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            // The default refuses 150 uses of one anchor, which real bundles reach.
            enforce_alias_anchor_ratio: false,
            max_depth: MAX_DEPTH,
            max_documents: MAX_DOCUMENTS,
            max_anchors: MAX_ALIASES,
            max_aliases: MAX_ALIASES,
            max_merge_keys: MAX_ALIASES,
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: MAX_SCALAR_BYTES,
        },
    }
}

fn describe(error: &serde_saphyr::Error, text: &str) -> Error {
    // The tree knows the key at which the syntax breaks, and the library does not.
    if let Err(complaint) = tree::read(text) {
        return complaint.into();
    }
    let reworded = match error.original_error() {
        serde_saphyr::Error::Budget { breach, .. } => passed_limit(breach).map(|it| it.to_string()),
        serde_saphyr::Error::AliasReplayLimitExceeded { .. } => Some(Limit::Values.to_string()),
        // The library's messages for these quote the value, which may be a key such as 12e4567.
        serde_saphyr::Error::NonFiniteFloat { .. } | serde_saphyr::Error::FloatUnderflow { .. } => {
            Some("a number is out of range; put it in quotes if it is text".to_owned())
        }
        _ => None,
    };
    match (reworded, error.location()) {
        (Some(problem), Some(place)) => Error(format!("line {}: {problem}", place.line())),
        (Some(problem), None) => Error(problem),
        (None, _) => {
            with_hint(error.render_with_formatter(&serde_saphyr::UserMessageFormatter), text)
        }
    }
}

fn passed_limit(breach: &BudgetBreach) -> Option<Limit> {
    Some(match breach {
        BudgetBreach::Depth { .. } => Limit::Depth,
        BudgetBreach::Documents { .. } => Limit::Documents,
        BudgetBreach::Anchors { .. }
        | BudgetBreach::Aliases { .. }
        | BudgetBreach::MergeKeys { .. } => Limit::Aliases,
        BudgetBreach::Nodes { .. } | BudgetBreach::RecordedAnchorEvents { .. } => Limit::Values,
        BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. } => Limit::Text,
        _ => return None,
    })
}

fn with_hint(message: String, text: &str) -> Error {
    Error(no_break_space(text).map_or(message.clone(), |hint| format!("{message}; {hint}")))
}

/// Text copied from a web page often has no-break spaces, which editors do not show.
fn no_break_space(text: &str) -> Option<String> {
    let line = text.lines().position(|line| line.contains('\u{a0}'))? + 1;
    Some(format!("line {line} has a no-break space, which YAML does not take for a space"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn reads_the_scalars_and_merges_of_yaml_1_1() {
        let text = "\u{feff}base: &base {trust: yes}\r\napp: {<<: *base, mode: 0644}\r\n";
        let value: Value = parse(text).unwrap();
        assert_eq!(value["app"], json!({"trust": true, "mode": 420}));
    }

    #[test]
    fn an_error_gives_its_line_and_quotes_no_neighbour() {
        let error = parse::<Value>("password: hunter2\nlist: [1, 2\nnext: 3\n").unwrap_err();
        assert!(error.to_string().contains("line"), "{error}");
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }

    #[test]
    fn written_text_stays_text() {
        let value = json!({"a": "yes", "b": "007", "c": "1_000", "d": "x: y\n- z", "e": "null"});
        assert_eq!(parse::<Value>(&write(&value).unwrap()).unwrap(), value);
    }

    #[test]
    fn decodes_utf16_and_names_the_line_of_a_bad_byte() {
        let utf16: Vec<u8> = "\u{feff}a: é".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(decode(&utf16).unwrap(), "a: é");
        assert!(decode(b"a: 1\nb: \xe9\n").unwrap_err().to_string().contains("line 2"));
    }
}
