//! Running the `juju` command as a part of an operation.
//!
//! The client store's secrets and the masked values are redacted before any line is logged.

use std::collections::VecDeque;
use std::io;

use jiff::Timestamp;
use juju::client_store;
use juju::client_store::ClientStore;
use serde_json::Value;
use tools::juju_cli::{JujuCli, Version, Workspace};
use tools::program::{Output, Running};

use crate::engine::{Operation, Update};
use crate::failure::{Failure, Reason};
use crate::proto;
use crate::proto::LogLine;
use crate::redaction::Redactor;

const SOURCE: &str = "juju";
/// Every logged line is stored, so this limit keeps endless output from filling the disk.
const MAX_LOGGED_LINES: usize = 5_000;
const QUOTED_LINES: usize = 5;

/// One run of `juju`, whose output becomes the operation's log.
pub struct Command<'a> {
    operation: &'a Operation,
    name: &'static str,
    running: Running,
    workspace: &'a Workspace,
    secrets: Vec<Value>,
    line_count: usize,
    last_lines: VecDeque<String>,
}

pub async fn cli_version(cli: &JujuCli) -> Result<Version, Failure> {
    if cli.is_confined().await {
        return Err(Reason::ToolUnusable.because(
            "the `juju` snap is confined, and cannot read the private folder that the server \
             gives it; start the server with --juju-cli /snap/juju/current/bin/juju",
        ));
    }
    cli.version().await.map_err(|error| {
        Reason::ToolUnusable.because(format!(
            "the server cannot run Juju's command line, {}: {error}; install it, or start the \
             server with --juju-cli",
            cli.executable().display()
        ))
    })
}

impl<'a> Command<'a> {
    pub fn new(
        operation: &'a Operation,
        name: &'static str,
        workspace: &'a Workspace,
        running: Running,
    ) -> Self {
        let (secrets, last_lines) = Default::default();
        Self { operation, name, running, workspace, secrets, line_count: 0, last_lines }
    }

    /// Keeps a value out of the log, along with its lines and, if it is JSON, its members.
    pub fn mask(&mut self, value: &Value) {
        let text = value.as_str().unwrap_or_default();
        let parts = text.lines().map(Value::from).chain(serde_json::from_str(text).ok());
        for secret in parts.chain([value.clone()]) {
            if !self.secrets.contains(&secret) {
                self.secrets.push(secret);
            }
        }
    }

    /// Follows the command until it exits. Before any line is logged, `note` gets the client store,
    /// and returns what should be journalled.
    pub async fn finish(mut self, note: impl Fn(&ClientStore) -> Update) -> Result<(), Failure> {
        loop {
            let output = self.running.next().await.map_err(cannot_run)?;
            // Juju may not have written the client store yet, and removes it after a failure.
            let store = read_store(self.workspace).await.unwrap_or_default();
            store.secrets().for_each(|secret| self.mask(&secret.into()));
            match output {
                Output::Lines(lines) => {
                    self.operation.note_activity();
                    self.operation.commit(self.log(note(&store), lines)).await;
                }
                Output::Ended(exit) => {
                    self.operation.commit(note(&store)).await;
                    let said = Vec::from(self.last_lines).join(" | ");
                    let message = format!("`juju {}` {exit}. Its last output: {said}", self.name);
                    return exit
                        .is_success()
                        .then_some(())
                        .ok_or(Reason::ToolFailed.because(message));
                }
            }
        }
    }

    fn log(&mut self, mut update: Update, lines: Vec<String>) -> Update {
        let redactor = Redactor::among(&self.secrets);
        let time = proto::timestamp(Timestamp::now());
        for line in lines {
            let text = redactor.scrub(&line);
            if self.last_lines.len() == QUOTED_LINES {
                self.last_lines.pop_front();
            }
            self.last_lines.push_back(text.clone());
            if self.line_count < MAX_LOGGED_LINES {
                update =
                    update.log([LogLine { source: SOURCE.to_owned(), text, time: Some(time) }]);
            } else if self.line_count == MAX_LOGGED_LINES {
                update = update.warn(format!("output beyond {MAX_LOGGED_LINES} lines is left out"));
            }
            self.line_count += 1;
        }
        update
    }
}

pub async fn read_store(workspace: &Workspace) -> Result<ClientStore, Failure> {
    let folder = workspace.juju_data().to_owned();
    let store = tokio::task::spawn_blocking(move || client_store::read(&folder)).await?;
    store.map_err(|_| Reason::ToolFailed.because("`juju` left no client store that can be read"))
}

pub fn cannot_run(error: io::Error) -> Failure {
    Reason::ToolUnusable.because(format!("the server cannot run Juju's command line: {error}"))
}
