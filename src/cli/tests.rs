//! Walks the command tree, so that no command or argument goes without help.

use clap::builder::StyledStr;
use clap::{Command, CommandFactory, Parser};

use super::Cli;

/// Every command, with the words that call it.
fn commands() -> Vec<(String, Command)> {
    let mut unvisited = vec![("charmline".to_owned(), Cli::command())];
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
            if let Err(error) = Cli::try_parse_from(words) {
                panic!("{example}\n{error}");
            }
            parsed += 1;
        }
    }
    assert_ne!(parsed, 0);
}
