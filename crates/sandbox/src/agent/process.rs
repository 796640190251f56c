//! Runs a charm's program in a process group of its own, and leaves none of the group behind.

use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

const MAX_OUTPUT_BYTES: u64 = 4 << 20;
/// How long to keep reading after the exit, if something in the background holds the pipes.
const OUTPUT_GRACE: Duration = Duration::from_millis(100);
const BUSY_RETRIES: usize = 50;
const BUSY_PAUSE: Duration = Duration::from_millis(10);

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The program's background processes, which live for as long as this value is kept.
    pub survivors: Option<ProcessGroupGuard>,
}

/// Kills a process group when dropped.
///
/// It is a shell inside the group, waiting on a pipe from the sandbox. That keeps the group's id
/// from passing to a stranger, and ends the group even if the sandbox itself is killed.
pub struct ProcessGroupGuard {
    group: Pid,
    shell: Child,
}

/// Kills the group once `abort` completes, or if this future is dropped.
pub async fn run(mut command: Command, abort: impl Future<Output = ()>) -> io::Result<Finished> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = spawn(command.process_group(0).kill_on_drop(true)).await?;
    let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    let group = group.ok_or_else(|| io::Error::other("the process has no id"))?;
    // On some systems a group cannot be joined once its last process has exited.
    let warden = ProcessGroupGuard::post(group).ok();

    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let pipes = (child.stdout.take(), child.stderr.take());
    let exit = async {
        tokio::select! {
            status = child.wait() => return status,
            () = abort => drop(kill_process_group(group, Signal::KILL)),
        }
        child.wait().await
    };
    let output =
        async { tokio::join!(capture(pipes.0, &mut stdout), capture(pipes.1, &mut stderr)) };
    let status = with_output(exit, output).await?;

    if let Some(warden) = warden {
        warden.dismiss().await;
    }
    let survivors =
        test_kill_process_group(group).ok().and_then(|()| ProcessGroupGuard::post(group).ok());
    Ok(Finished { status, stdout, stderr, survivors })
}

/// A file that was just unpacked is busy until every child forked meanwhile has called `exec`.
async fn spawn(command: &mut Command) -> io::Result<Child> {
    for _ in 0..BUSY_RETRIES {
        match command.spawn() {
            Err(error) if error.kind() == ErrorKind::ExecutableFileBusy => {}
            spawned => return spawned,
        }
        tokio::time::sleep(BUSY_PAUSE).await;
    }
    command.spawn()
}

async fn with_output<T>(exit: impl Future<Output = T>, output: impl Future) -> T {
    tokio::pin!(exit, output);
    tokio::select! {
        _ = &mut output => exit.await,
        status = &mut exit => {
            let _ = tokio::time::timeout(OUTPUT_GRACE, output).await;
            status
        }
    }
}

/// Keeps the start of the output, and reads the rest so that the writer never blocks.
async fn capture(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let Some(pipe) = pipe else { return };
    let mut start = pipe.take(MAX_OUTPUT_BYTES);
    while start.read_buf(kept).await.is_ok_and(|count| count > 0) {}
    let _ = tokio::io::copy(&mut start.into_inner(), &mut tokio::io::sink()).await;
}

impl Finished {
    /// What went wrong, in Go's words.
    pub fn failure(&self) -> Option<String> {
        match (self.status.code(), self.status.signal()) {
            (Some(0), _) => None,
            (Some(code), _) => Some(format!("exit status {code}")),
            (None, Some(9)) => Some("signal: killed".to_owned()),
            (None, Some(15)) => Some("signal: terminated".to_owned()),
            (None, signal) => Some(format!("signal: {}", signal.unwrap_or_default())),
        }
    }
}

impl ProcessGroupGuard {
    fn post(group: Pid) -> io::Result<Self> {
        let shell = Command::new("/bin/sh")
            .args(["-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0"])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(group.as_raw_nonzero().get())
            .spawn()?;
        Ok(Self { group, shell })
    }

    /// Kills the warden's shell, and leaves the rest of the group running.
    async fn dismiss(mut self) {
        let _ = self.shell.kill().await;
    }
}

impl Drop for ProcessGroupGuard {
    fn drop(&mut self) {
        // Once the shell has been reaped, the id may be somebody else's.
        if self.shell.id().is_some() {
            let _ = kill_process_group(self.group, Signal::KILL);
        }
    }
}
