//! Walks the command tree, so that no command or argument goes without help.

use clap::builder::StyledStr;
use clap::{Command, CommandFactory};

use super::calls::CALLS;
use super::{parse_any, whole_command};

/// Every command, with the words that call it.
fn commands() -> Vec<(String, Command)> {
    let mut unvisited = vec![("charmline".to_owned(), whole_command())];
    let mut visited = Vec::new();
    while let Some((path, command)) = unvisited.pop() {
        for child in command.get_subcommands() {
            unvisited.push((format!("{path} {}", child.get_name()), child.clone()));
        }
        visited.push((path, command));
    }
    visited
}

/// Whether help text has a description, and not just a `[default: ...]` note.
fn explains(help: Option<&StyledStr>) -> bool {
    help.is_some_and(|help| help.to_string().starts_with(char::is_alphabetic))
}

#[test]
fn every_command_and_argument_has_help() {
    let mut unexplained = Vec::new();
    for (path, command) in commands() {
        if !explains(command.get_about()) {
            unexplained.push(path.clone());
        }
        let arguments = command.get_arguments().filter(|argument| !explains(argument.get_help()));
        unexplained.extend(arguments.map(|argument| format!("{path}: {}", argument.get_id())));
    }
    assert!(unexplained.is_empty(), "{unexplained:#?}");
}

#[test]
fn every_example_in_the_help_parses() {
    let mut parsed = 0;
    for (_, command) in commands() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        for example in help.lines().filter(|line| line.starts_with("  charmline ")) {
            let words = shlex::split(example).unwrap().into_iter().take_while(|word| word != ">");
            if let Err(error) = parse_any(&Vec::from_iter(words.map(Into::into))) {
                panic!("{example}\n{error}");
            }
            parsed += 1;
        }
    }
    assert_ne!(parsed, 0);
}

#[test]
fn every_command_is_well_formed() {
    whole_command().debug_assert();
    let paths = Vec::from_iter(commands().into_iter().map(|(path, _)| path));
    for call in CALLS {
        assert!(paths.contains(&format!("charmline {}", call.command)), "{}", call.command);
    }
}

/// An RPC is reached by a row of the table, or by a call through its generated stub.
#[test]
fn every_rpc_has_a_command() {
    let (mut source, mut unvisited) = (String::new(), vec![std::path::PathBuf::from("src/cli")]);
    while let Some(path) = unvisited.pop() {
        match path.read_dir() {
            Ok(entries) => unvisited.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => source.extend(std::fs::read_to_string(path).unwrap().split_whitespace()),
        }
    }
    let capital = regex::Regex::new("([a-z])([A-Z])").unwrap();
    let mut unreached = Vec::new();
    for service in
        prost_reflect::DescriptorPool::decode(crate::proto::DESCRIPTORS).unwrap().services()
    {
        let stem = service.name().trim_end_matches("Service").trim_end_matches('y').to_lowercase();
        for rpc in service.methods() {
            let method = capital.replace_all(rpc.name(), "${1}_$2").to_lowercase();
            let call = regex::Regex::new(&format!(r"{stem}\w*(\(\))?\.{method}\(")).unwrap();
            if !call.is_match(&source) && CALLS.iter().all(|call| call.rpc != rpc.name()) {
                unreached.push(rpc.name().to_owned());
            }
        }
    }
    assert_eq!(unreached, [""; 0]);
}

#[test]
fn the_manual_has_the_servers_flags() {
    let mut table = "| Flag | Default | Meaning |\n|---|---|---|\n".to_owned();
    for flag in super::serve::Args::command().get_arguments().filter(|flag| !flag.is_hide_set()) {
        let help = flag.get_help().unwrap().to_string();
        let (meaning, described) = help.split_once(" [default: ").unwrap_or((&help, ""));
        let values = flag.get_default_values().iter().map(|it| format!("`{}`", it.display()));
        let default = String::from_iter(values) + described.trim_end_matches(']');
        table += &format!("| `--{}` | {default} | {meaning}. |\n", flag.get_long().unwrap());
    }
    testing::manual::assert_generated("docs/running/server.md", "flags", &table);
}
