//! Running a program on this host, so that nothing it starts outlives the work or the server.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{fmt, io};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::{Instant, timeout_at};

use super::lines::Lines;

/// A shell script that kills its process group once its input closes, which happens
/// however the server ends.
const WARDEN: &str = "read -r line; kill -s KILL 0";
/// How long output is read after the exit. A daemon that left the group may hold the pipe for ever.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

/// A program to run. No shell interprets its arguments.
pub struct Program<'a> {
    pub executable: &'a Path,
    pub arguments: &'a [&'a str],
    /// The whole environment: no variable is inherited.
    pub environment: &'a [(&'a str, OsString)],
    pub folder: &'a Path,
}

/// Dropping this kills the program, and all that it started.
pub struct Running {
    child: Child,
    group: Group,
    /// Standard output and standard error in one, so that they keep their order.
    output: Option<pipe::Receiver>,
    lines: Lines,
    /// The exit status, and the deadline for reading the remaining output.
    exit: Option<(Exit, Instant)>,
}

#[derive(Debug, PartialEq)]
pub enum Output {
    Lines(Vec<String>),
    Ended(Exit),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exit(ExitStatus);

struct Group {
    id: Pid,
    /// The warden leads the group and is never reaped, so the group's id cannot be reused.
    _warden: Child,
}

impl Program<'_> {
    /// Starts it with no standard input.
    pub fn start(&self) -> io::Result<Running> {
        self.spawn(Stdio::null())
    }

    /// For input that must reach neither the command line nor the disk.
    pub fn start_with_input(&self, input: Vec<u8>) -> io::Result<Running> {
        let mut running = self.spawn(Stdio::piped())?;
        if let Some(mut pipe) = running.child.stdin.take() {
            // The write ends, at the latest, when the program does.
            tokio::spawn(async move { pipe.write_all(&input).await });
        }
        Ok(running)
    }

    fn spawn(&self, input: Stdio) -> io::Result<Running> {
        let group = Group::new()?;
        let (reader, writer) = io::pipe()?;
        let child = Command::new(self.executable)
            .args(self.arguments)
            .env_clear()
            .envs(self.environment.iter().cloned())
            .current_dir(self.folder)
            .stdin(input)
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(group.id.as_raw_pid())
            .kill_on_drop(true)
            .spawn()?;
        let output = Some(pipe::Receiver::from_owned_fd(reader.into())?);
        Ok(Running { child, group, output, lines: Lines::default(), exit: None })
    }
}

impl Running {
    /// Asks the program to stop, as Ctrl-C would. What it started is left for it to stop.
    pub fn interrupt(&self) {
        if let Some(id) = self.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            // Signalling fails only if the program has ended.
            kill_process(id, Signal::INT).ok();
        }
    }

    /// Waits for output or the exit, with no timeout. A program that writes faster than this is
    /// called blocks on its pipe.
    pub async fn next(&mut self) -> io::Result<Output> {
        let mut buffer = vec![0; 16 << 10];
        loop {
            let count = match (&mut self.output, self.exit) {
                (None, Some((exit, _))) => return Ok(Output::Ended(exit)),
                (Some(_), Some((_, limit))) if limit <= Instant::now() => 0,
                (Some(output), Some((_, limit))) => {
                    timeout_at(limit, output.read(&mut buffer)).await.unwrap_or(Ok(0))?
                }
                (output, None) => tokio::select! {
                    Some(count) = async { Some(output.as_mut()?.read(&mut buffer).await) } => count?,
                    status = self.child.wait() => {
                        self.exit = Some((Exit(status?), Instant::now() + DRAIN_LIMIT));
                        self.group.kill();
                        continue;
                    }
                },
            };
            if count == 0 {
                self.output = None;
            }
            let lines = self.lines.add(if count == 0 { b"\n" } else { &buffer[..count] });
            if !lines.is_empty() {
                return Ok(Output::Lines(lines));
            }
        }
    }
}

impl Exit {
    /// A program that a signal killed has not succeeded.
    pub fn is_success(self) -> bool {
        self.0.success()
    }

    pub fn was_killed(self) -> bool {
        self.0.signal().is_some()
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.code() {
            Some(code) => write!(f, "ended with status {code}"),
            None => write!(f, "was killed by signal {}", self.0.signal().unwrap_or_default()),
        }
    }
}

impl Group {
    fn new() -> io::Result<Self> {
        let warden = Command::new("/bin/sh")
            .args(["-c", WARDEN])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map_err(|error| io::Error::other(format!("cannot start /bin/sh: {error}")))?;
        let id = warden.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Self { id: id.ok_or(io::ErrorKind::NotFound)?, _warden: warden })
    }

    fn kill(&self) {
        // Signalling fails only if the group is empty.
        kill_process_group(self.id, Signal::KILL).ok();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn run(script: &str) -> (Vec<String>, Exit) {
        let program = Program {
            executable: Path::new("/bin/sh"),
            arguments: &["-c", script],
            environment: &[("PATH", "/usr/bin:/bin".into())],
            folder: Path::new("/"),
        };
        let (mut running, mut all) = (program.start().unwrap(), Vec::new());
        loop {
            match running.next().await.unwrap() {
                Output::Lines(lines) => all.extend(lines),
                Output::Ended(exit) => return (all, exit),
            }
        }
    }

    #[tokio::test]
    async fn both_streams_come_in_order_and_a_straggler_does_not_hold_up_the_end() {
        let (lines, exit) = run("sleep 600 & echo one; echo two >&2; printf \"three$HOME\"").await;
        assert_eq!(lines, ["one", "two", "three"]);
        assert!(exit.is_success());
    }

    #[tokio::test]
    async fn death_by_a_signal_is_no_success() {
        let (_, exit) = run("exec >&- 2>&-; kill -s TERM $$").await;
        assert!(!exit.is_success());
        assert_eq!(exit.to_string(), "was killed by signal 15");
    }
}
