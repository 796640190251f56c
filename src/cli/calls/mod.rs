//! The commands that are made from the proto: one for each row of `table`.

mod fields;
mod table;

use std::sync::LazyLock;

use anyhow::Context;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use prost_reflect::{
    DescriptorPool, DynamicMessage, MethodDescriptor, ReflectMessage, SerializeOptions,
};
use serde_json::{Value, json};

use self::table::GROUPS;
pub use self::table::{CALLS, Call};
use super::client::Client;
use super::flags::{ClientFlags, ControllerFlag, OperationFlags, WaitFlags};
use super::output::{Format, grid, outline, say};
use crate::proto;

static POOL: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(proto::COMMENTED_DESCRIPTORS).unwrap_or_default());

/// Adds the commands. That takes some milliseconds, which other commands are spared.
pub fn add_to(root: Command) -> Command {
    let group = |&(name, alias, about): &(&'static str, &'static str, &'static str)| {
        Command::new(name)
            .alias(alias)
            .about(about)
            .subcommand_required(true)
            .arg_required_else_help(true)
    };
    CALLS.iter().fold(root.subcommands(GROUPS.iter().map(group)), |root, call| {
        match (call.command.split_once(' '), call.method()) {
            (_, None) => root,
            (Some((group, name)), Some(rpc)) => {
                root.mut_subcommand(group, |it| it.subcommand(call.build(name, &rpc)))
            }
            (None, Some(rpc)) => root.subcommand(call.build(call.command, &rpc)),
        }
    })
}

/// The call that a command line names, with its own arguments.
pub fn chosen(matches: &ArgMatches) -> Option<(&'static Call, ArgMatches)> {
    let (first, matches) = matches.subcommand()?;
    let (words, matches) = match matches.subcommand() {
        Some((second, matches)) => (format!("{first} {second}"), matches),
        None => (first.to_owned(), matches),
    };
    Some((CALLS.iter().find(|call| call.command == words)?, matches.clone()))
}

impl Call {
    fn method(&self) -> Option<MethodDescriptor> {
        POOL.services().find_map(|service| service.methods().find(|it| it.name() == self.rpc))
    }

    fn place_of(&self, path: &str) -> Option<(usize, bool)> {
        let mut places = self.positional.split_whitespace().enumerate();
        let (index, word) = places.find(|(_, word)| word.trim_end_matches('?') == path)?;
        Some((index + 1, !word.ends_with('?')))
    }

    /// Whether the units' names give their application, as in `resolve shop db/0`.
    fn infers_application(&self) -> bool {
        self.place_of("units").is_some()
    }

    fn build(&self, name: &'static str, rpc: &MethodDescriptor) -> Command {
        let request = rpc.input();
        let has = |field| request.get_field_by_name(field).is_some();
        let mut command = Command::new(name);
        for field in fields::of(&request) {
            command = match self.place_of(&field.path) {
                Some((index, required)) => {
                    command.arg(field.argument(true).index(index).required(required))
                }
                None if field.path == "application" && self.infers_application() => command,
                None => command.arg(field.argument(false)),
            };
        }
        let shared = [
            (has("wait"), WaitFlags::augment_args as fn(Command) -> Command),
            (has("options"), OperationFlags::augment_args),
            (has("controller"), ControllerFlag::augment_args),
            (true, ClientFlags::augment_args),
        ];
        let command =
            shared.into_iter().filter(|(wanted, _)| *wanted).fold(command, |it, (_, add)| add(it));
        let about = fields::comment(&rpc.parent_file(), rpc.path());
        command.about(imperative(about.split(". ").next().unwrap_or_default())).long_about(None)
    }

    pub async fn run(&self, matches: &ArgMatches) -> anyhow::Result<()> {
        let rpc = self.method().with_context(|| format!("there is no RPC {}", self.rpc))?;
        let mut request = self.request(&rpc, matches)?;
        let client = Client::connect(ClientFlags::from_arg_matches(matches)?).await?;
        if rpc.is_server_streaming() {
            let options = OperationFlags::from_arg_matches(matches)?.options(client.timeout);
            set_message(&mut request, "options", &options)?;
            return client.follow(options.detach, || client.start(&rpc, request.clone())).await;
        }
        let mut reply = DynamicMessage::new(rpc.output());
        loop {
            let page = client.query(client.call(&rpc, request.clone())).await?;
            prost::Message::merge(&mut reply, &*prost::Message::encode_to_vec(&page))?;
            match page.get_field_by_name("next_page_token").filter(|it| it.as_str() != Some("")) {
                Some(token) => request.try_set_field_by_name("page_token", token.into_owned())?,
                None => break,
            }
        }
        reply.clear_field_by_name("next_page_token");
        self.print(client.format, &reply)
    }

    fn request(
        &self,
        rpc: &MethodDescriptor,
        matches: &ArgMatches,
    ) -> anyhow::Result<DynamicMessage> {
        let (descriptor, mut fields) = (rpc.input(), json!({}));
        let is_inferred = |path: &str| path == "application" && self.infers_application();
        for field in fields::of(&descriptor).iter().filter(|it| !is_inferred(&it.path)) {
            field.set(&mut fields, matches)?;
        }
        if let Some(first) =
            fields["units"][0].as_str().filter(|_| self.infers_application()).map(str::to_owned)
        {
            fields["application"] = first.split('/').next().into();
            if fields["units"] == json!([fields["application"]]) {
                fields["units"] = json!([]);
            }
        }
        if descriptor.get_field_by_name("controller").is_some() {
            fields["controller"] = ControllerFlag::from_arg_matches(matches)?.controller.into();
        }
        let mut request = DynamicMessage::deserialize(descriptor, fields)?;
        if request.descriptor().get_field_by_name("wait").is_some() {
            set_message(&mut request, "wait", &WaitFlags::from_arg_matches(matches)?.options())?;
        }
        Ok(request)
    }

    fn print(&self, format: Format, reply: &DynamicMessage) -> anyhow::Result<()> {
        if format == Format::Json {
            return say(serde_json::to_string(reply)?);
        }
        let options =
            SerializeOptions::new().use_proto_field_name(true).stringify_64_bit_integers(false);
        let options = options.skip_default_fields(self.columns.is_empty());
        let reply = reply.serialize_with_options(serde_json::value::Serializer, &options)?;
        if self.columns.is_empty() {
            return say(outline(&reply));
        }
        let items = reply.as_object().into_iter().flatten().find_map(|(_, value)| value.as_array());
        let columns = Vec::from_iter(self.columns.split(' '));
        let row = |item: &Value| {
            Vec::from_iter(
                columns.iter().map(|path| cell(path.split('.').fold(item, |it, key| &it[key]))),
            )
        };
        let heading = columns
            .iter()
            .map(|path| path.rsplit('.').next().unwrap_or(path).replace("raw_", "").to_uppercase());
        say(grid(
            std::iter::once(heading.collect())
                .chain(items.into_iter().flatten().map(row))
                .collect(),
        ))
    }
}

fn set_message(
    request: &mut DynamicMessage,
    field: &str,
    value: &impl prost::Name,
) -> anyhow::Result<()> {
    let kind = request.descriptor().get_field_by_name(field).map(|field| field.kind());
    let descriptor = kind
        .and_then(|it| it.as_message().cloned())
        .with_context(|| format!("there is no {field}"))?;
    let message = DynamicMessage::decode(descriptor, &*value.encode_to_vec())?;
    Ok(request.try_set_field_by_name(field, prost_reflect::Value::Message(message))?)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().lines().next().unwrap_or_default().to_owned(),
        Value::Array(items) => Vec::from_iter(items.iter().map(cell)).join(" "),
        Value::Object(pairs) => {
            Vec::from_iter(pairs.iter().map(|(key, it)| format!("{key}={}", cell(it)))).join(" ")
        }
        other => other.to_string(),
    }
}

/// Turns "Lists a model's storage" into "List a model's storage", as other commands' help has it.
fn imperative(sentence: &str) -> String {
    let verb = |phrase: &str| {
        let (verb, rest) = phrase.split_once(' ').unwrap_or((phrase, ""));
        let stem = verb.strip_suffix("ches").map(|stem| format!("{stem}ch"));
        format!("{} {rest}", stem.as_deref().or(verb.strip_suffix('s')).unwrap_or(verb))
    };
    let choices = |clause: &str| Vec::from_iter(clause.split(", or ").map(verb)).join(", or ");
    Vec::from_iter(sentence.split(", and ").map(choices)).join(", and ")
}
