//! TOSCA's constraint clauses.

use std::cmp::Ordering;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use regex::bytes::RegexBuilder;

use super::report::Report;
use super::tree::{Item, Shape};

const MAX_PATTERN_BYTES: usize = 64 << 10;

#[rustfmt::skip]
const UNITS: &[(&str, &[(&str, f64)])] = &[
    ("scalar-unit.size", &[
        ("B", 1.0), ("kB", 1e3), ("MB", 1e6), ("GB", 1e9), ("TB", 1e12), ("KiB", 1024.0),
        ("MiB", 1_048_576.0), ("GiB", 1_073_741_824.0), ("TiB", 1_099_511_627_776.0),
    ]),
    ("scalar-unit.time", &[
        ("d", 86400.0), ("h", 3600.0), ("m", 60.0), ("s", 1.0), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9),
    ]),
    ("scalar-unit.frequency", &[("Hz", 1.0), ("kHz", 1e3), ("MHz", 1e6), ("GHz", 1e9)]),
];

/// Checks a value of the right type against the `constraints` of its definition.
pub fn check(item: &Item, what: &str, primitive: &str, definition: &Item, report: &Report) {
    for (operator, operand) in report.named_list(definition, "constraints") {
        // A pattern has to be compiled, and a list of values compared one by one.
        let passes = if operator == "pattern" { 256 } else { operand.items().len().max(1) };
        if !report.afford(item, item.weight().saturating_mul(passes) + operand.weight()) {
            return;
        }
        match holds(item, primitive, operator, operand) {
            Some(true) => {}
            Some(false) => {
                let constraint = format!("{operator}: {}", operand.spelled());
                report.refuse(item, format!("{what} breaks the constraint `{constraint}`"));
            }
            None => {
                let message = format!("`{operator}` is not a valid constraint on this {primitive}");
                report.refuse(operand, message);
            }
        }
    }
}

/// A number, a time or a quantity with its unit, on a scale that allows comparing.
pub fn magnitude(item: &Item, primitive: &str) -> Option<f64> {
    if primitive == "timestamp" {
        let text = item.text()?;
        let in_utc = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        return Some(text.parse::<Timestamp>().ok().or_else(in_utc)?.as_duration().as_secs_f64());
    }
    let Some((_, units)) = UNITS.iter().find(|(name, _)| *name == primitive) else {
        return item.scalar()?.as_f64();
    };
    let text = item.text()?.trim();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let (_, factor) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    Some(number.trim().parse::<f64>().ok()? * factor)
}

/// Whether a value satisfies one constraint clause. Returns `None` if the clause is invalid.
fn holds(item: &Item, primitive: &str, operator: &str, operand: &Item) -> Option<bool> {
    let order = |other: &Item| compare(item, other, primitive);
    let equals =
        |other: &Item| order(other).map_or_else(|| item.value() == other.value(), Ordering::is_eq);
    Some(match (operator, operand.items()) {
        ("equal", _) => equals(operand),
        ("valid_values", values @ [_, ..]) => values.iter().any(equals),
        ("greater_than", _) => order(operand)?.is_gt(),
        ("greater_or_equal", _) => order(operand)?.is_ge(),
        ("less_than", _) => order(operand)?.is_lt(),
        ("less_or_equal", _) => order(operand)?.is_le(),
        ("in_range", [least, most]) => {
            let (low, high) =
                if let [low, high] = item.items() { (low, high) } else { (item, item) };
            let is_open = most.text() == Some("UNBOUNDED");
            compare(low, least, primitive)?.is_ge()
                && (is_open || compare(high, most, primitive)?.is_le())
        }
        ("length", _) => length(item) == operand.number()?,
        ("min_length", _) => length(item) >= operand.number()?,
        ("max_length", _) => length(item) <= operand.number()?,
        ("pattern", _) => {
            let mut pattern = RegexBuilder::new(&format!("^(?:{})$", operand.text()?));
            let pattern = pattern.unicode(false).size_limit(MAX_PATTERN_BYTES).build().ok()?;
            pattern.is_match(item.spelled().as_bytes())
        }
        _ => return None,
    })
}

fn compare(left: &Item, right: &Item, primitive: &str) -> Option<Ordering> {
    let parts = |version: &Item| -> Vec<u64> {
        version.spelled().split(['.', '-']).map_while(|part| part.parse().ok()).collect()
    };
    match primitive {
        "version" => Some(parts(left).cmp(&parts(right))),
        "string" | "secret" => Some(left.spelled().cmp(&right.spelled())),
        _ => magnitude(left, primitive)?.partial_cmp(&magnitude(right, primitive)?),
    }
}

fn length(item: &Item) -> u64 {
    let length = match &item.shape {
        Shape::List(items) => items.len(),
        Shape::Map(map) => map.len(),
        _ => item.spelled().chars().count(),
    };
    length as u64
}
