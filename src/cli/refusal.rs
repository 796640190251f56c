//! The server's errors, with its fields named as the command's own arguments.

use std::ffi::OsString;

use clap::{Arg, Command};

/// The arguments that are not named after their fields.
const RENAMED: [(&str, &str); 12] = [
    ("bindings", "bind"),
    ("config", "options"),
    ("config", "settings"),
    ("expressions", "conditions"),
    ("parameters", "options"),
    ("placement", "to"),
    ("reset_keys", "reset"),
    ("skip", "no_wait"),
    ("targets", "target"),
    ("units", "count"),
    ("via_cidrs", "via"),
    ("endpoints", "first"),
];

#[derive(Debug, thiserror::Error)]
#[error("{message} [{reason}]")]
pub struct Refusal {
    pub message: String,
    pub reason: String,
    /// The path of the request's field that is at fault.
    pub field: Option<String>,
}

impl Refusal {
    /// Renames the field that the message begins with, and those that it quotes.
    pub fn name_arguments(&mut self, mut root: Command, typed: &[OsString]) {
        root.build();
        let command = typed
            .iter()
            .fold(&root, |command, word| command.find_subcommand(word).unwrap_or(command));
        if let Some(field) = &self.field
            && let Some(problem) = self.message.strip_prefix(&format!("{field}: "))
            && let Some(argument) = argument_for(command, field)
        {
            self.message = format!("{}: {problem}", spelling(argument));
        }
        let quoted = Vec::from_iter(self.message.split('`').skip(1).step_by(2).map(str::to_owned));
        for word in
            quoted.iter().filter(|word| word.chars().all(|it| it.is_ascii_lowercase() || it == '_'))
        {
            if let Some(flag) = argument_for(command, word).filter(|it| !it.is_positional()) {
                self.message = self.message.replace(&format!("`{word}`"), &spelling(flag));
            }
        }
    }
}

fn argument_for<'a>(command: &'a Command, field: &str) -> Option<&'a Arg> {
    field.rsplit('.').find_map(|name| {
        let renamed =
            RENAMED.iter().filter(|(field, _)| *field == name).map(|(_, id)| id.to_string());
        let mut ids = [name.to_owned(), format!("{name}s")].into_iter().chain(renamed);
        ids.find_map(|id| {
            let long = id.replace('_', "-");
            command.get_arguments().find(|it| *it.get_id() == id || it.get_long() == Some(&long))
        })
    })
}

fn spelling(argument: &Arg) -> String {
    let value = argument.get_value_names().and_then(|names| names.first()).map(ToString::to_string);
    let positional = || value.unwrap_or_else(|| argument.get_id().as_str().to_uppercase());
    argument.get_long().map_or_else(positional, |long| format!("--{long}"))
}
