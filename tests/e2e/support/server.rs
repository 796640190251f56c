//! A `charmline serve` process.

use std::fs::{self, File};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{Grpc, in_time};

pub fn charmline() -> Command {
    charmline_under(&[])
}

/// `wrapper` is a command that ends by running its arguments in its own place.
fn charmline_under(wrapper: &[String]) -> Command {
    // The variable lets a test be seen to fail on another build.
    let program = std::env::var("CHARMLINE_UNDER_TEST");
    let program = program.as_deref().unwrap_or(env!("CARGO_BIN_EXE_charmline"));
    let mut words = wrapper.iter().map(String::as_str).chain([program]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
        .env_remove("CHARMLINE_SERVER")
        .env_remove("CHARMLINE_TOKEN")
        .env_remove("CHARMLINE_CA_CERTIFICATE")
        .env_remove("CHARMLINE_CERTIFICATE")
        .env_remove("CHARMLINE_KEY")
        .env_remove("RUST_LOG")
        .env_remove("HTTPS_PROXY")
        .env_remove("https_proxy")
        .env_remove("CHARMLINE_CONFIG")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}

pub struct Server {
    pub address: String,
    process: Child,
    grpc: Grpc,
    launch: Launch,
}

struct Launch {
    folder: TempDir,
    wrapper: Vec<String>,
    flags: Vec<String>,
    environment: Vec<(&'static str, String)>,
}

impl Server {
    pub async fn start(flags: &[&str]) -> Self {
        Self::start_logging("charmline=debug", flags).await
    }

    pub async fn start_logging(log_filter: &str, flags: &[&str]) -> Self {
        Self::start_with(&[("RUST_LOG", log_filter)], flags).await
    }

    pub async fn start_with(environment: &[(&'static str, &str)], flags: &[&str]) -> Self {
        Self::launch(&[], environment, flags).await
    }

    pub async fn start_under(wrapper: &[&str], flags: &[&str]) -> Self {
        Self::launch(wrapper, &[("RUST_LOG", "charmline=debug")], flags).await
    }

    async fn launch(
        wrapper: &[&str],
        environment: &[(&'static str, &str)],
        flags: &[&str],
    ) -> Self {
        let wrapper = wrapper.iter().map(|&word| word.to_owned()).collect();
        let environment = environment.iter().map(|&(name, value)| (name, value.into())).collect();
        let flags = flags.iter().map(|&flag| flag.to_owned()).collect();
        let launch = Launch { folder: TempDir::new().unwrap(), wrapper, flags, environment };
        let (process, address) = launch.run().await;
        Self { grpc: Grpc::to(&address), address, process, launch }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().unwrap() as i32).unwrap()
    }

    /// One of the sizes in `/proc`, such as `VmRSS`, or `VmHWM` for its peak.
    pub fn mebibytes(&self, size: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(size)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub async fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        in_time("the server to exit", self.process.wait()).await.unwrap()
    }

    /// Starts a stopped server again, on the same state and a new port.
    pub async fn restart(&mut self) {
        (self.process, self.address) = self.launch.run().await;
        self.grpc = Grpc::to(&self.address);
    }

    /// They count from the next start.
    pub fn add_flags(&mut self, flags: &[&str]) {
        self.launch.flags.extend(flags.iter().map(|&flag| flag.to_owned()));
    }

    pub async fn crash_and_restart(&mut self) {
        self.stop(Signal::KILL).await;
        self.restart().await;
    }

    pub fn state_dir(&self) -> PathBuf {
        self.launch.path("state")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.launch.path("log")).unwrap()
    }

    /// Waits for the log, which a thread of its own writes, to have all these parts.
    pub async fn logs(&self, parts: &[&str]) {
        let has_all = async || parts.iter().all(|part| self.log().contains(part));
        super::eventually(&format!("{parts:?} to be logged"), has_all).await;
    }

    pub async fn cli(&self, arguments: &[&str]) -> Output {
        let mut command = charmline();
        command.args(arguments).env("CHARMLINE_SERVER", &self.address);
        in_time(arguments[0], command.output()).await.unwrap()
    }

    /// Runs a command that must succeed, and gives what it printed.
    pub async fn cli_ok(&self, arguments: &[&str]) -> String {
        let output = self.cli(arguments).await;
        assert!(
            output.status.success(),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a command that must fail, and gives its complaint.
    pub async fn cli_error(&self, arguments: &[&str]) -> String {
        let output = self.cli(arguments).await;
        assert_eq!(output.status.code(), Some(1), "{arguments:?}: {output:?}");
        String::from_utf8(output.stderr).unwrap()
    }
}

impl Launch {
    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    async fn run(&self) -> (Child, String) {
        let log = File::options().append(true).create(true).open(self.path("log")).unwrap();
        let mut command = charmline_under(&self.wrapper);
        command.arg("serve");
        if !self.flags.iter().any(|flag| flag == "--heartbeat-interval") {
            command.args(["--heartbeat-interval", "100ms"]);
        }
        // A survey would take the faults that a test has set for its own calls.
        command.env("CHARMLINE_INSTANCE_CHECK_INTERVAL", "1h");
        if !self.flags.iter().any(|flag| flag == "--state-dir") {
            command.arg("--state-dir").arg(self.path("state"));
        }
        command.args(["--listen", "127.0.0.1:0"]).args(&self.flags).envs(self.environment.clone());
        let mut process = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let line = in_time("the server to listen", lines.next_line()).await.unwrap();
        let line =
            line.unwrap_or_else(|| panic!("{}", fs::read_to_string(self.path("log")).unwrap()));
        (process, line.rsplit(' ').next().unwrap().to_owned())
    }
}

impl Deref for Server {
    type Target = Grpc;

    fn deref(&self) -> &Grpc {
        &self.grpc
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let log = self.log();
        if std::thread::panicking() {
            let lines: Vec<&str> = log.lines().collect();
            eprintln!(
                "the end of the server's log:\n{}",
                lines[lines.len().saturating_sub(20)..].join("\n")
            );
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}
