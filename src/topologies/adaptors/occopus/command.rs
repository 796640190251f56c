//! Running the operator's import and build commands. A template's text reaches them only in files.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{env, fs, io, path};

use jiff::Timestamp;
use serde::Deserialize;
use tempfile::TempDir;
use tokio::time::timeout;
use tools::program::{Exit, Output, Program, Running};
use tosca::Part;
use tosca::occopus::{INFRASTRUCTURE_FILE, NODES_FILE};

use super::{NAME, Settings};
use crate::engine::Update;
use crate::failure::{Failure, Reason};
use crate::proto;
use crate::proto::LogLine;
use crate::topologies::adaptors::Run;

const INHERITED: [&str; 2] = ["PATH", "HOME"];
/// Logged lines are stored, so this limit keeps endless output from filling the disk.
const MAX_LOGGED_LINES: usize = 5_000;
const QUOTED_LINES: usize = 5;

#[derive(Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct CommandLine {
    executable: PathBuf,
    arguments: Vec<String>,
}

/// A private folder with one part's files. Dropping it removes them.
pub struct Workspace<'a> {
    settings: &'a Settings,
    folder: TempDir,
}

impl TryFrom<Vec<String>> for CommandLine {
    type Error = String;

    fn try_from(words: Vec<String>) -> Result<Self, String> {
        let (program, arguments) =
            words.split_first().ok_or("a command is a list that begins with its program")?;
        let mut executable = PathBuf::from(program);
        // Make the path absolute, since the program runs in another folder.
        if program.contains('/') {
            executable = path::absolute(executable).map_err(|error| error.to_string())?;
        }
        Ok(Self { executable, arguments: arguments.to_vec() })
    }
}

impl<'a> Workspace<'a> {
    pub async fn with(settings: &'a Settings, part: &Part) -> Result<Self, Failure> {
        let parent = settings.folder.clone().unwrap_or_else(env::temp_dir);
        let files = part.files.clone();
        let write = move || -> io::Result<TempDir> {
            let folder = tempfile::Builder::new()
                .prefix("charmline-occopus-")
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(path::absolute(parent)?)?;
            files.iter().try_for_each(|(name, text)| fs::write(folder.path().join(name), text))?;
            Ok(folder)
        };
        let folder = tokio::task::spawn_blocking(write).await?.map_err(|error| {
            Reason::ToolUnusable.because(format!(
                "the server cannot write Occopus's files: {error}; check \
                 `topologies.adaptors.occopus.folder`"
            ))
        })?;
        Ok(Self { settings, folder })
    }

    pub async fn import(&self, run: &Run<'_>) -> Result<(), Failure> {
        let command = &self.settings.import_command;
        self.run(run, "import_command", command, &[&self.path_of(NODES_FILE)]).await
    }

    pub async fn build(&self, run: &Run<'_>, id: &str) -> Result<(), Failure> {
        let (command, file) = (&self.settings.build_command, self.path_of(INFRASTRUCTURE_FILE));
        self.run(run, "build_command", command, &[&file, "-i", id]).await
    }

    fn path_of(&self, file: &str) -> String {
        self.folder.path().join(file).display().to_string()
    }

    async fn run(
        &self,
        run: &Run<'_>,
        setting: &str,
        command: &CommandLine,
        added: &[&str],
    ) -> Result<(), Failure> {
        let cannot_run = |error: io::Error| {
            Reason::ToolUnusable.because(format!(
                "the server cannot run {}: {error}; check `topologies.adaptors.occopus.{setting}`",
                command.executable.display()
            ))
        };
        let running = self.start(command, added).map_err(cannot_run)?;
        let (limit, mut last_lines) = (self.settings.work_limit(), VecDeque::new());
        let ending = match timeout(limit, follow(run, running, &mut last_lines)).await {
            Ok(Ok(exit)) if exit.is_success() => return Ok(()),
            Ok(Ok(exit)) => exit.to_string(),
            Ok(Err(error)) => return Err(cannot_run(error)),
            Err(_) => format!("was stopped after {limit:?} (`work_timeout_seconds`)"),
        };
        let said = Vec::from(last_lines).join(" | ");
        Err(Reason::ToolFailed
            .because(format!("Occopus's `{setting}` {ending}. Its last output: {said}")))
    }

    fn start(&self, command: &CommandLine, added: &[&str]) -> io::Result<Running> {
        let own = command.arguments.iter().map(String::as_str);
        let arguments: Vec<&str> = own.chain(added.iter().copied()).collect();
        let inherited = INHERITED.into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
        let set =
            self.settings.environment.iter().map(|(name, value)| (name.as_str(), value.into()));
        let mut environment: Vec<(&str, OsString)> = inherited.collect();
        environment.extend(set);
        let (executable, folder) = (&command.executable, self.folder.path());
        Program { executable, arguments: &arguments, environment: &environment, folder }.start()
    }
}

/// Copies a program's output, with secrets redacted, to the operation's log.
async fn follow(
    run: &Run<'_>,
    mut running: Running,
    last_lines: &mut VecDeque<String>,
) -> io::Result<Exit> {
    let mut count = 0;
    loop {
        let lines = match running.next().await? {
            Output::Lines(lines) => lines,
            Output::Ended(exit) => return Ok(exit),
        };
        let (mut update, time) = (Update::new(), Some(proto::timestamp(Timestamp::now())));
        for line in lines {
            let text = run.subject.secrets.scrub(&line);
            if last_lines.len() == QUOTED_LINES {
                last_lines.pop_front();
            }
            last_lines.push_back(text.clone());
            if count < MAX_LOGGED_LINES {
                update = update.log([LogLine { source: NAME.to_owned(), text, time }]);
            } else if count == MAX_LOGGED_LINES {
                update = update.warn(format!("output beyond {MAX_LOGGED_LINES} lines is left out"));
            }
            count += 1;
        }
        run.operation.note_activity();
        run.operation.commit(update).await;
    }
}
