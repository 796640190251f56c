//! The flags that hook tools take, and the forms in which they print.

use std::collections::{BTreeMap, HashMap};

use formats::yaml;
use serde_json::Value;

use crate::error::{Error, Result};

const WITH_VALUE: [&str; 14] = [
    "description",
    "endpoints",
    "expire",
    "file",
    "format",
    "label",
    "labels",
    "log-level",
    "owner",
    "relation",
    "revision",
    "rotate",
    "s",
    "unit",
];
const SWITCHES: [&str; 13] = [
    "all",
    "app",
    "application",
    "bind-address",
    "debug",
    "egress-subnets",
    "include-data",
    "ingress-address",
    "now",
    "peek",
    "primary-address",
    "refresh",
    "strict",
];

#[derive(Debug, Default)]
pub struct Arguments {
    pub words: Vec<String>,
    flags: HashMap<String, String>,
    /// The content of the files that they name.
    pub files: BTreeMap<String, Vec<u8>>,
}

impl Arguments {
    pub fn parse(arguments: Vec<String>) -> Result<Self> {
        let mut parsed = Self::default();
        let mut arguments = arguments.into_iter();
        while let Some(argument) = arguments.next() {
            if argument == "--" {
                parsed.words.extend(arguments.by_ref());
            } else if argument.starts_with('-') && argument != "-" {
                let flag = argument.trim_start_matches('-');
                let (name, value) =
                    flag.split_once('=').map_or((flag, None), |(n, v)| (n, Some(v)));
                let name = long_form(name);
                let value = match value {
                    _ if !WITH_VALUE.contains(&name) && !SWITCHES.contains(&name) => {
                        return Err(Error::new(format!(
                            "option provided but not defined: {argument}"
                        )));
                    }
                    Some(value) => value.to_owned(),
                    None if SWITCHES.contains(&name) => "true".to_owned(),
                    None => arguments.next().unwrap_or_default(),
                };
                parsed.flags.insert(name.to_owned(), value);
            } else {
                parsed.words.push(argument);
            }
        }
        Ok(parsed)
    }

    pub fn flag(&self, name: &str) -> Option<&str> {
        self.flags.get(name).map(String::as_str)
    }

    pub fn is_on(&self, switch: &str) -> bool {
        self.flag(switch).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn first(&self) -> Option<&str> {
        self.words.first().map(String::as_str)
    }

    /// The settings of `--file`, then those of the `KEY=VALUE` words after the first `skipped`.
    pub fn settings(&self, skipped: usize) -> Result<Vec<(String, String)>> {
        let file = self.flag("file").and_then(|path| self.files.get(path));
        let text = file.map(|content| String::from_utf8_lossy(content)).unwrap_or_default();
        let parsed = serde_json::from_str(&text)
            .or_else(|_| yaml::juju::parse::<Option<BTreeMap<String, Value>>>(&text));
        let parsed = parsed.map_err(|error| Error::new(error.to_string()))?.into_iter().flatten();
        let plain = |value: Value| {
            if let Value::String(text) = value {
                text
            } else if value.is_null() {
                String::new()
            } else {
                value.to_string()
            }
        };
        let words = self.words.iter().skip(skipped).map(|word| pair(word));
        parsed.map(|(key, value)| Ok((key, plain(value)))).chain(words).collect()
    }

    /// Prints as `--format` says. The default suits a shell script.
    pub fn print(&self, value: &Value) -> Result<String> {
        match (self.flag("format").unwrap_or("smart"), value) {
            ("json", _) => Ok(format!("{value}\n")),
            ("smart", Value::Null) => Ok(String::new()),
            ("smart", Value::Bool(yes)) => Ok(if *yes { "True\n" } else { "False\n" }.to_owned()),
            ("smart", Value::String(text)) => Ok(format!("{text}\n")),
            ("smart", Value::Array(items)) if items.iter().all(Value::is_string) => {
                Ok(items.iter().filter_map(Value::as_str).flat_map(|item| [item, "\n"]).collect())
            }
            ("smart" | "yaml", _) => yaml::write(value).map_err(|e| Error::new(e.to_string())),
            (format, _) => Err(Error::new(format!("unknown format {format:?}"))),
        }
    }
}

pub fn pair(word: &str) -> Result<(String, String)> {
    let pair = word.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()));
    pair.ok_or_else(|| Error::new(format!("expected \"key=value\", got {word:?}")))
}

fn long_form(name: &str) -> &str {
    match name {
        "a" => "all",
        "l" => "log-level",
        "r" => "relation",
        name => name,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(line: &str) -> Result<Arguments> {
        Arguments::parse(line.split_whitespace().map(str::to_owned).collect())
    }

    #[test]
    fn flags_may_come_anywhere_before_a_double_dash() {
        let arguments = parse("--application=False active -r db:1 -- --app").unwrap();
        assert_eq!(arguments.words, ["active", "--app"]);
        assert_eq!(arguments.flag("relation"), Some("db:1"));
        assert!(!arguments.is_on("application") && !arguments.is_on("app"));
        assert!(parse("--nonsense").is_err());
    }

    #[test]
    fn the_default_form_is_plain_text() {
        let print = |value| parse("").unwrap().print(&value).unwrap();
        assert_eq!(print(json!(true)), "True\n");
        assert_eq!(print(json!(3)), "3\n");
        assert_eq!(print(json!(["a/0", "a/1"])), "a/0\na/1\n");
        assert_eq!(print(Value::Null), "");
    }
}
