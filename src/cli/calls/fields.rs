//! A request's fields as arguments, and the arguments' values as the request.

use std::path::Path;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{Arg, ArgAction, ArgMatches};
use formats::yaml;
use prost_reflect::{FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};
use serde_json::{Map, Value, json};

use crate::cli::client::read_file;
use crate::cli::flags;

/// Shared flags set these, and the command follows pages by itself.
const SHARED: [&str; 5] = ["controller", "options", "wait", "page_size", "page_token"];

/// A field of the request, or of a message in it.
pub struct Field {
    /// As in `definition.type`.
    pub path: String,
    descriptor: FieldDescriptor,
}

pub fn of(message: &MessageDescriptor) -> Vec<Field> {
    let own = message.fields().filter(|field| !SHARED.contains(&field.name()));
    let flatten = |descriptor: FieldDescriptor| match descriptor.kind() {
        Kind::Message(inner)
            if inner.package_name() == "charmline.v1"
                && !descriptor.is_list()
                && !descriptor.is_map() =>
        {
            let prefixed =
                |it: Field| Field { path: format!("{}.{}", descriptor.name(), it.path), ..it };
            of(&inner).into_iter().map(prefixed).collect()
        }
        _ => vec![Field { path: descriptor.name().to_owned(), descriptor }],
    };
    own.flat_map(flatten).collect()
}

/// The first paragraph of the comment on a part of a file.
pub fn comment(file: &FileDescriptor, path: &[i32]) -> String {
    let mut locations =
        file.file_descriptor_proto().source_code_info.iter().flat_map(|it| &it.location);
    let text = locations.find(|it| it.path == path).map_or("", |it| it.leading_comments());
    let lines = text.lines().map(str::trim).take_while(|line| !line.is_empty());
    Vec::from_iter(lines).join(" ").trim_end_matches('.').replace('`', "")
}

impl Field {
    pub fn argument(&self, is_positional: bool) -> Arg {
        let Self { path, descriptor } = self;
        let name = descriptor.name();
        let mut help = comment(&descriptor.parent_file(), descriptor.path());
        let mut argument = Arg::new(name.to_owned()).value_name(name.to_uppercase());
        if !is_positional {
            argument = argument.long(name.replace('_', "-"));
        }
        match descriptor.kind() {
            _ if self.takes_pairs() => {
                help += ". KEY#file=PATH reads a value from a file";
                argument = argument.value_name("KEY=VALUE").action(ArgAction::Append);
            }
            Kind::Bool if !descriptor.supports_presence() => {
                argument = argument.action(ArgAction::SetTrue)
            }
            Kind::Bool => {
                argument = argument
                    .value_name("BOOL")
                    .num_args(0..=1)
                    .require_equals(true)
                    .default_missing_value("true");
            }
            Kind::Message(_) if descriptor.is_list() => {
                help += ". Write each as YAML or JSON";
                argument = argument.action(ArgAction::Append);
            }
            _ if descriptor.is_list() => {
                argument = argument
                    .action(ArgAction::Append)
                    .value_delimiter((!is_positional).then_some(','));
            }
            // Juju's users write constraints as several words.
            _ if is_positional && path == "constraints" => {
                argument = argument.action(ArgAction::Append)
            }
            _ => {}
        }
        argument.help(help)
    }

    /// Sets the field in protobuf's JSON, if it was given. This may read files.
    pub fn set(&self, request: &mut Value, matches: &ArgMatches) -> anyhow::Result<()> {
        let Self { path, descriptor } = self;
        let name = descriptor.name();
        let value = if descriptor.kind() == Kind::Bool && !descriptor.supports_presence() {
            matches.get_flag(name).into()
        } else {
            let Some(words) = matches.get_many::<String>(name) else { return Ok(()) };
            let words = Vec::from_iter(words.cloned());
            let value = match descriptor.is_list() {
                _ if self.takes_pairs() => self.pairs(&words).map(Value::Object),
                true => words.iter().map(|word| self.one(word)).collect(),
                false => self.one(&words.join(" ")),
            };
            value.with_context(|| name.replace('_', "-"))?
        };
        *path.split('.').fold(request, |parent, key| &mut parent[key]) = value;
        Ok(())
    }

    fn takes_pairs(&self) -> bool {
        let kind = self.descriptor.kind();
        self.descriptor.is_map() || kind.as_message().is_some_and(|it| it.name() == "Struct")
    }

    fn pairs(&self, words: &[String]) -> anyhow::Result<Map<String, Value>> {
        let kind = self.descriptor.kind();
        let entry = kind.as_message().filter(|_| self.descriptor.is_map());
        let is_binary = entry.is_some_and(|it| it.map_entry_value_field().kind() == Kind::Bytes);
        let read = |(key, value): (String, Value)| {
            let text = value.as_str().unwrap_or_default();
            let (key, bytes) = match key.strip_suffix("#file") {
                Some(key) => (
                    key,
                    read_file(Path::new(text)).with_context(|| format!("cannot read {text}"))?,
                ),
                None => (&*key, text.to_owned().into()),
            };
            let text = if is_binary {
                BASE64_STANDARD.encode(bytes)
            } else {
                String::from_utf8(bytes.into())
                    .ok()
                    .with_context(|| format!("the value of {key} is not UTF-8"))?
            };
            Ok((key.to_owned(), text.into()))
        };
        flags::pairs("pair", words)?.into_iter().map(read).collect()
    }

    fn one(&self, word: &str) -> anyhow::Result<Value> {
        Ok(match self.descriptor.kind() {
            Kind::String => word.into(),
            Kind::Bool => word.parse::<bool>().ok().context("write true or false")?.into(),
            Kind::Enum(choices) => {
                let suffix = format!("_{}", word.to_uppercase());
                let Some(choice) = choices.values().find(|it| it.name().ends_with(&suffix)) else {
                    bail!("{word:?} is not one of its states");
                };
                choice.name().into()
            }
            Kind::Message(message) if message.name() == "Duration" => {
                json!(format!(
                    "{}s",
                    flags::duration(word).map_err(anyhow::Error::msg)?.as_secs_f64()
                ))
            }
            Kind::Message(_) => yaml::parse_operator_file(word)?,
            _ => word.parse::<u64>().ok().context("write a whole number")?.into(),
        })
    }
}
