//! Runs Terraform or OpenTofu within an operation, with secrets redacted from its output.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, io, path};

use jiff::Timestamp;
use serde_json::Value;
use tools::program::{Exit, Output};
use tools::terraform::{Command, Message};
use tosca::Part;

use super::credentials::Environment;
use super::settings::SECTION;
use super::{NAME, Providers, Settings, Workspace, credentials};
use crate::engine::Update;
use crate::failure::{Failure, Reason};
use crate::proto;
use crate::proto::{LogLine, Progress};
use crate::redaction::Redactor;

const LOCK: &str = "terraform state";
const LOCK_PAUSE: Duration = Duration::from_millis(250);
const QUOTED_LINES: usize = 5;
/// The value of a variable whose name contains one of these words is redacted from the log.
const SECRET_WORDS: [&str; 4] = ["KEY", "SECRET", "PASSWORD", "TOKEN"];

/// The executable, with the credentials of the clouds that one application uses.
pub struct Tool {
    executable: PathBuf,
    environment: Environment,
    secrets: Redactor,
}

/// One run's output, with secrets redacted.
#[derive(Default)]
struct Transcript {
    errors: Vec<String>,
    last_lines: VecDeque<String>,
    plain_error: Option<String>,
    found_locked: bool,
}

impl Tool {
    pub async fn new(
        settings: &Settings,
        providers: &Providers,
        part: &Part,
    ) -> Result<Self, Failure> {
        // The operator may have withdrawn an endpoint since an earlier template named it.
        settings.permit_providers(providers)?;
        let mut environment = settings.environment.clone();
        for cloud in Vec::from_iter(providers.iter().map(|(cloud, _)| cloud)) {
            environment.extend(credentials::environment(settings, cloud).await?);
        }
        let is_secret = |name: &str| SECRET_WORDS.iter().any(|word| name.contains(word));
        let secrets =
            environment.iter().filter(|(name, _)| is_secret(name)).map(|(_, value)| value);
        let secrets =
            secrets.chain(part.private.values()).map(|secret| Value::from(secret.as_str()));
        let secrets = Redactor::among(&Vec::from_iter(secrets));
        let executable = settings.executable.clone();
        // Make the path absolute, since the tool runs in another folder.
        let is_path = executable.components().count() > 1;
        let executable =
            if is_path { path::absolute(executable).map_err(cannot_run)? } else { executable };
        Ok(Self { executable, environment, secrets })
    }

    /// Runs a command, retrying while another process holds the state's lock. The state is stored
    /// whether the command succeeds or fails.
    pub async fn run(
        &self,
        command: Command<'_>,
        workspace: &mut Workspace<'_>,
    ) -> Result<(), Failure> {
        let (operation, name) = (workspace.run.operation, command.name());
        operation.commit(Update::new().headline(format!("running {NAME} {name}"))).await;
        loop {
            let mut transcript = Transcript::default();
            let exit = self.follow(command, workspace, &mut transcript).await;
            if transcript.found_locked && exit.as_ref().is_ok_and(|exit| !exit.is_success()) {
                let waiting = lock("locked by another process; waiting", true);
                operation.commit(Update::new().progress([waiting])).await;
                tokio::time::sleep(LOCK_PAUSE).await;
                continue;
            }
            if matches!(command, Command::Apply) && exit.is_ok() {
                workspace.drop_incomplete();
            }
            workspace.save().await?;
            if operation.is_pending(LOCK) {
                operation.commit(Update::new().progress([lock("unlocked", false)])).await;
            }
            return match exit? {
                exit if exit.is_success() => Ok(()),
                exit => Err(Reason::ToolFailed
                    .because(format!("`{NAME} {name}` {exit}: {}", transcript.cause()))),
            };
        }
    }

    async fn follow(
        &self,
        command: Command<'_>,
        workspace: &mut Workspace<'_>,
        transcript: &mut Transcript,
    ) -> Result<Exit, Failure> {
        let Workspace { run, ref folder, ref turn, .. } = *workspace;
        let variables = self.variables(folder.path().into());
        let start = async { command.start(&self.executable, &variables, folder, turn) };
        let mut process = run.operation.shield(start).await.map_err(cannot_run)?;
        let scrub = |text: &str| run.subject.secrets.scrub(&self.secrets.scrub(text));
        loop {
            let lines = match process.next().await.map_err(cannot_run)? {
                Output::Lines(lines) => lines,
                Output::Ended(exit) => return Ok(exit),
            };
            run.operation.note_activity();
            let (mut update, mut changes) = (Update::new(), Vec::new());
            for mut message in lines.into_iter().map(Message::read) {
                if let Message::Resource { change, .. } = &mut message {
                    changes.extend(change.take());
                    if run.operation.is_pending(LOCK) {
                        update = update.progress([lock("unlocked", false)]);
                    }
                }
                update = transcript.add(update, message, &scrub);
            }
            if !changes.is_empty() {
                workspace.note(changes).await?;
            }
            run.operation.commit(update).await;
        }
    }

    /// The tool's environment. It gets its own `HOME`, so it cannot find the server's credentials.
    fn variables(&self, home: OsString) -> Vec<(&str, OsString)> {
        let mut variables = vec![
            ("HOME", home),
            ("TF_IN_AUTOMATION", "1".into()),
            ("CHECKPOINT_DISABLE", "1".into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ];
        variables.extend(env::var_os("PATH").map(|path| ("PATH", path)));
        variables
            .extend(self.environment.iter().map(|(name, value)| (name.as_str(), value.into())));
        variables
    }
}

impl Transcript {
    fn add(&mut self, update: Update, message: Message, scrub: &impl Fn(&str) -> String) -> Update {
        let text = match message {
            Message::Heartbeat => return update,
            Message::Locked => {
                self.found_locked = true;
                return update;
            }
            Message::Resource { address, text, pending, .. } => {
                let message = scrub(&text);
                return update.progress([Progress {
                    subject: address,
                    message,
                    pending,
                    detail: None,
                }]);
            }
            Message::Error(text) => {
                let text = scrub(&text);
                if self.errors.len() < QUOTED_LINES {
                    self.errors.push(text.clone());
                }
                text
            }
            Message::Text(text) => {
                let text = scrub(&text);
                // A command without `-json` has its errors among its other lines.
                if text.starts_with("Error: ") && self.plain_error.is_none() {
                    self.plain_error = Some(text.clone());
                }
                if self.last_lines.len() == QUOTED_LINES {
                    self.last_lines.pop_front();
                }
                self.last_lines.push_back(text.clone());
                text
            }
        };
        let time = Some(proto::timestamp(Timestamp::now()));
        update.log([LogLine { source: NAME.to_owned(), text, time }])
    }

    fn cause(self) -> String {
        let earlier = self.plain_error.filter(|error| !self.last_lines.contains(error));
        if self.errors.is_empty() {
            earlier.into_iter().chain(self.last_lines).collect()
        } else {
            self.errors
        }
        .join(" | ")
    }
}

fn lock(message: &str, pending: bool) -> Progress {
    Progress { subject: LOCK.to_owned(), message: message.to_owned(), pending, detail: None }
}

fn cannot_run(error: io::Error) -> Failure {
    Reason::ToolUnusable.because(format!(
        "the server cannot run Terraform: {error}; install OpenTofu, or set `{SECTION}.executable`"
    ))
}
