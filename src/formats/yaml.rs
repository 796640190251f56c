//! The only module that names a YAML library.
//!
//! Callers' YAML is read as Juju's Go parser reads it (merge keys, `yes`, `0644`), within a budget
//! that stops alias bombs. Errors give a position and never quote the neighbouring lines, which
//! may hold passwords.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

const MAX_SCALAR_BYTES: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Reads one document from a caller.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    serde_saphyr::from_str_with_options(text, options()).map_err(|error| describe(&error, text))
}

/// Reads every document from a caller, skipping empty ones.
pub fn parse_all<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Error> {
    serde_saphyr::from_multiple_with_options(text, options())
        .map_err(|error| describe(&error, text))
}

/// Reads a value with the line that it stands on, or that its alias does.
pub fn with_line<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<(T, u64), D::Error> {
    let spanned = serde_saphyr::Spanned::deserialize(deserializer)?;
    Ok((spanned.value, spanned.referenced.line()))
}

/// Reads one of the operator's own files, such as Juju's client store.
pub fn parse_operator_file<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    serde_yaml::from_str(text.trim_start_matches('\u{feff}')).map_err(|e| Error(e.to_string()))
}

/// Writes YAML in which every string reads back as a string, in Go and Python too.
pub fn write<T: Serialize>(value: &T) -> Result<String, Error> {
    serde_saphyr::to_string(value).map_err(|e| Error(e.to_string()))
}

/// Decodes a file as editors save it: UTF-8, or UTF-16 with a byte order mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks::<2>();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        match String::from_utf16(&units) {
            Ok(text) if odd.is_empty() => Ok(Cow::Owned(text)),
            _ => Err(Error("the file is not valid UTF-16; save it as UTF-8".to_owned())),
        }
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => str::from_utf8(bytes).map(Cow::Borrowed).map_err(|error| {
            let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
            Error(format!("line {line} is not valid UTF-8; save the file as UTF-8"))
        }),
    }
}

fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            // The default refuses 150 uses of one anchor, which real bundles reach.
            enforce_alias_anchor_ratio: false,
            max_total_scalar_bytes: MAX_SCALAR_BYTES,
        },
    }
}

fn describe(error: &serde_saphyr::Error, text: &str) -> Error {
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    // Text copied from a web page has these, and no editor shows them.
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
