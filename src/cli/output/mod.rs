//! Printing: plain lines and tables for people, protobuf JSON for programs.

mod diagnosis;
mod events;
mod results;

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Context;
use console::{Alignment, measure_text_width, pad_str};
use prost_reflect::{DynamicMessage, SerializeOptions};
use serde_json::{Map, Value};

pub use self::diagnosis::describe_diagnosis;
pub use self::events::EventPrinter;
pub use self::results::{describe_result, diff, object_changes, place};
use crate::proto;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Id,
}

impl Format {
    /// Prints a reply as JSON, or as formatted by `text`.
    pub fn print<M: prost::Name>(
        self,
        reply: &M,
        text: impl FnOnce(&M) -> String,
    ) -> anyhow::Result<()> {
        match self {
            Self::Text | Self::Id => say(text(reply)),
            Self::Json => say(json(reply)?),
        }
    }

    /// Like [`Self::print`], with the empty lists and zeros that protobuf JSON usually leaves out.
    pub fn print_whole<M: prost::Name>(
        self,
        reply: &M,
        text: impl FnOnce(&M) -> String,
    ) -> anyhow::Result<()> {
        if self != Self::Json {
            return say(text(reply));
        }
        let options = SerializeOptions::new().skip_default_fields(false);
        say(dynamic(reply)?.serialize_with_options(serde_json::value::Serializer, &options)?)
    }
}

/// Prints a line. Unlike `println!` it does not panic on a closed pipe, and it escapes control
/// characters, with which a charm's message could control the terminal.
pub fn say(line: impl Display) -> anyhow::Result<()> {
    writeln!(io::stdout(), "{}", escape_controls(&line.to_string()))
        .context("cannot write to standard output")
}

pub fn complain(line: impl Display) {
    writeln!(io::stderr(), "{}", escape_controls(&line.to_string())).ok();
}

/// Escapes control characters in JSON's notation, so that JSON output keeps its meaning.
pub fn escape_controls(text: &str) -> String {
    let mut defused = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            defused += &format!("\\u{:04x}", u32::from(character));
        } else {
            defused.push(character);
        }
    }
    defused
}

fn json<M: prost::Name>(message: &M) -> anyhow::Result<String> {
    Ok(serde_json::to_string(&dynamic(message)?)?)
}

fn dynamic<M: prost::Name>(message: &M) -> anyhow::Result<DynamicMessage> {
    proto::dynamic(message).with_context(|| format!("{} has no descriptor", M::full_name()))
}

pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    grid(std::iter::once(heading.map(str::to_owned)).chain(rows).map(Vec::from).collect())
}

/// Nested fields, one on each line. A reply with one plain field is just its value.
pub fn outline(reply: &Value) -> String {
    match Vec::from_iter(reply.as_object().into_iter().flat_map(Map::values))[..] {
        [] => String::new(),
        [Value::String(only)] => only.clone(),
        _ => serde_saphyr::to_string(reply).unwrap_or_default().trim_end().to_owned(),
    }
}

/// Aligns rows of equal length.
pub fn grid(rows: Vec<Vec<String>>) -> String {
    let width =
        |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths = Vec::from_iter((0..rows.first().map_or(0, Vec::len)).map(width));
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(widths.iter().copied())
            .map(|(cell, width)| pad_str(cell, width, Alignment::Left, None).into_owned());
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Formats a `label: value` line for each value that is not empty.
pub fn facts(facts: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    let lines = known.map(|(label, value)| format!("{:<17}{value}", format!("{label}:")));
    lines.collect::<Vec<_>>().join("\n")
}

pub fn time(time: Option<prost_types::Timestamp>) -> String {
    time.and_then(proto::from_timestamp).map(|time| format!("{time:.0}")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_beside_wide_characters() {
        let rows = [["数据库", "up"], ["db", "down"]].map(|row| row.map(str::to_owned));
        assert_eq!(table(["NAME", "STATE"], rows), "NAME    STATE\n数据库  up\ndb      down");
    }
}
