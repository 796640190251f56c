//! What a scalar means to Juju.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Number;

use crate::yaml::tree::Scalar;

pub enum Meaning<'a> {
    Null,
    Switch(bool),
    Number(Number),
    /// An infinity or a NaN, which JSON cannot carry to a controller.
    NotFinite,
    Text(Cow<'a, str>),
}

pub fn meaning(Scalar { text, is_plain, tag }: &Scalar) -> Result<Meaning<'_>, &'static str> {
    match (tag.as_deref(), of_plain(text)) {
        (None, meaning) if *is_plain => Ok(meaning),
        (Some("float"), Meaning::Number(number)) => Ok(float(number.as_f64(), text)),
        (Some("int"), Meaning::Number(number)) if !number.is_f64() => Ok(Meaning::Number(number)),
        (Some("null"), meaning @ Meaning::Null)
        | (Some("bool"), meaning @ Meaning::Switch(_))
        | (Some("float"), meaning @ Meaning::NotFinite) => Ok(meaning),
        (Some("null" | "bool" | "int" | "float"), _) => {
            Err("is not what its tag says; remove the tag")
        }
        (Some("binary"), _) => {
            let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok();
            let decoded = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
            decoded.map(|text| Meaning::Text(text.into())).ok_or("must be base64 of UTF-8 text")
        }
        _ => Ok(Meaning::Text(text.into())),
    }
}

fn of_plain(text: &str) -> Meaning<'_> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Meaning::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Meaning::Switch(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Meaning::Switch(false)
        }
        ".nan" | ".NaN" | ".NAN" => Meaning::NotFinite,
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => Meaning::NotFinite,
        _ if text.starts_with('.') && has_only_inner_underscores(text) => {
            float(text.replace('_', "").parse().ok(), text)
        }
        _ if text.starts_with(|first: char| first.is_ascii_digit() || "+-".contains(first)) => {
            let bare = text.replace('_', "");
            let decimal = || float(bare.parse().ok().filter(|_| is_float(&bare)), text);
            integer(&bare).map_or_else(decimal, Meaning::Number)
        }
        _ => Meaning::Text(text.into()),
    }
}

/// A number that is out of range stays text.
fn float(number: Option<f64>, text: &str) -> Meaning<'_> {
    number.and_then(Number::from_f64).map_or(Meaning::Text(text.into()), Meaning::Number)
}

fn integer(text: &str) -> Option<Number> {
    let body = unsigned(text);
    let (radix, digits) = match body.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &body[2..]),
        [b'0', b'o' | b'O', ..] => (8, &body[2..]),
        [b'0', b'b' | b'B', ..] => (2, &body[2..]),
        [b'0', ..] => (8, body),
        _ => (10, body),
    };
    // Only a binary number may have its sign after the prefix.
    if digits != unsigned(digits) {
        return i64::from_str_radix(text.strip_prefix("0b")?, 2).ok().map(Number::from);
    }
    let sign = &text[..text.len() - body.len()];
    let signed = i64::from_str_radix(&format!("{sign}{digits}"), radix).ok().map(Number::from);
    signed.or_else(|| {
        u64::from_str_radix(digits, radix).ok().filter(|_| sign.is_empty()).map(Number::from)
    })
}

/// Juju's floats have no leading zero, no bare point, and a sign on their exponent. That keeps a
/// commit such as 4821e07 as text.
fn is_float(text: &str) -> bool {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let (mantissa, exponent) =
        unsigned(text).split_once(['e', 'E']).unwrap_or((unsigned(text), "+0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    (matches!(whole, "" | "0") || is_digits(whole) && !whole.starts_with('0'))
        && is_digits(fraction)
        && exponent.strip_prefix(['+', '-']).is_some_and(is_digits)
}

fn has_only_inner_underscores(text: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    text.match_indices('_')
        .all(|(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit))
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}
