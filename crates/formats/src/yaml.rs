//! The only module that names a YAML library.
//!
//! Callers' YAML is read as Juju's Go parser reads it (merge keys, `yes`, `0644`), within a budget
//! that stops alias bombs. Errors give a position and never quote the neighbouring lines, which
//! may hold passwords.

use std::borrow::Cow;
use std::marker::PhantomData;

use serde::de::{DeserializeOwned, DeserializeSeed};
use serde::{Deserialize, Deserializer, Serialize};
use serde_saphyr::budget::BudgetBreach;

use super::complaints;

const MAX_DEPTH: usize = 64;
const MAX_DOCUMENTS: usize = 1024;
/// The limit for anchors, for aliases and for merge keys, each counted separately.
const MAX_ALIASES: usize = 50_000;
/// This limit and the next count an alias's content each time that the alias is used.
const MAX_VALUES: usize = 250_000;
const MAX_SCALAR_BYTES: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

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
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let reworded = match error.original_error() {
        serde_saphyr::Error::Budget { breach, .. } => past_limit(breach),
        serde_saphyr::Error::AliasReplayLimitExceeded { .. } => Some(too_many_values()),
        // The scanner reads ahead, and so meets a long run of brackets before the budget does.
        _ if message.contains("recursion limit exceeded") => Some(too_deep()),
        // The library's messages for these quote the value, which may be a key such as 12e4567.
        serde_saphyr::Error::NonFiniteFloat { .. } | serde_saphyr::Error::FloatUnderflow { .. } => {
            Some("a number is out of range; put it in quotes if it is text".to_owned())
        }
        _ => None,
    };
    match (reworded, error.location()) {
        (Some(problem), Some(place)) => Error(format!("{problem}, at line {}", place.line())),
        (Some(problem), None) => Error(problem),
        (None, _) => with_hint(message, text),
    }
}

fn past_limit(breach: &BudgetBreach) -> Option<String> {
    Some(match breach {
        BudgetBreach::Depth { .. } => too_deep(),
        BudgetBreach::Documents { .. } => {
            format!("it has more than the limit of {MAX_DOCUMENTS} documents")
        }
        BudgetBreach::Anchors { .. }
        | BudgetBreach::Aliases { .. }
        | BudgetBreach::MergeKeys { .. } => {
            format!("it has more than the limit of {MAX_ALIASES} anchors, aliases or merge keys")
        }
        BudgetBreach::Nodes { .. } | BudgetBreach::RecordedAnchorEvents { .. } => too_many_values(),
        BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. } => {
            let limit = MAX_SCALAR_BYTES >> 20;
            format!("with aliases expanded, it has more than the limit of {limit} MiB of text")
        }
        _ => return None,
    })
}

fn too_deep() -> String {
    format!("it is nested deeper than the limit of {MAX_DEPTH} levels")
}

fn too_many_values() -> String {
    format!("with aliases expanded, it has more than the limit of {MAX_VALUES} values")
}

fn with_hint(message: String, text: &str) -> Error {
    // Text copied from a web page often has no-break spaces, which editors do not show.
    match text.lines().position(|line| line.contains('\u{a0}')) {
        Some(index) => Error(format!(
            "{message}; line {} has a no-break space, which YAML does not take for a space",
            index + 1
        )),
        None => Error(message),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn reads_scalars_and_merges_as_go_does() {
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
