//! A `charmline sandbox` process, whose traffic is checked against Juju's schema when it ends.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::schema;

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Sandbox {
    process: Child,
    series: String,
    pub ssh_port: String,
    juju_data: PathBuf,
    record: PathBuf,
    _folder: TempDir,
}

impl Sandbox {
    /// `series` is `2.9`, `3.6` or `4.0`.
    pub async fn start(series: &str) -> Sandbox {
        let folder = TempDir::new().unwrap();
        let (juju_data, record) = (folder.path().join("juju"), folder.path().join("calls.jsonl"));
        let mut process = Command::new(env!("CARGO_BIN_EXE_charmline"))
            .args(["sandbox", "--series", series, "--juju-data"])
            .arg(&juju_data)
            .arg("--record")
            .arg(&record)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let stdout = BufReader::new(process.stdout.take().unwrap());
        let mut sandbox = Sandbox {
            process,
            series: series.to_owned(),
            ssh_port: String::new(),
            juju_data,
            record,
            _folder: folder,
        };

        let last_line = tokio::task::spawn_blocking(|| stdout.lines().nth(1));
        let last_line = tokio::time::timeout(PATIENCE, last_line).await.unwrap().unwrap();
        let last_line = last_line.expect("the sandbox exited before it listened").unwrap();
        last_line.rsplit(' ').next().unwrap().clone_into(&mut sandbox.ssh_port);
        sandbox
    }

    pub fn juju_data(&self) -> &Path {
        &self.juju_data
    }

    /// Each `{"request": .., "reply": ..}` so far for a method, such as `Action.Actions`.
    pub fn calls(&self, request: &str) -> Vec<Value> {
        self.all_calls().into_iter().filter(|call| schema::method_of(call) == request).collect()
    }

    /// The latest reply to a method that passes a test. It parses no more of the record than it must.
    pub fn latest_reply(&self, method: &str, is_it: impl Fn(&Value) -> bool) -> Value {
        let record = std::fs::read_to_string(&self.record).unwrap();
        let calls = record.rsplit('\n').filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let calls = calls.filter(|call| schema::method_of(call) == method);
        calls.map(|mut call| call["reply"]["response"].take()).find(is_it).unwrap()
    }

    /// Sends one of the commands in `docs/developing/sandbox.md`, and panics if it is refused.
    pub async fn control(&self, command: Value) -> Value {
        let mut socket = UnixStream::connect(self.juju_data.join("sandbox.sock")).await.unwrap();
        socket.write_all(format!("{command}\n").as_bytes()).await.unwrap();
        let mut lines = tokio::io::BufReader::new(socket).lines();
        let line = tokio::time::timeout(PATIENCE, lines.next_line()).await;
        let line = line.unwrap_or_else(|_| panic!("no answer to {command}")).unwrap().unwrap();
        let reply: Value = serde_json::from_str(&line).unwrap();
        assert!(reply.get("error").is_none(), "{command} was refused: {reply}");
        reply
    }

    fn all_calls(&self) -> Vec<Value> {
        let record = std::fs::read(&self.record).unwrap();
        // The last line may still be on its way.
        let lines = record.split_inclusive(|byte| *byte == b'\n').filter(|it| it.ends_with(b"\n"));
        lines.map(|line| serde_json::from_slice(line).unwrap()).collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.process), Signal::TERM);
        let exit = self.process.wait();
        if std::thread::panicking() {
            return;
        }
        assert!(exit.as_ref().is_ok_and(|exit| exit.success()), "the sandbox ended with {exit:?}");
        if let Some(problems) = schema::check(&self.series, &self.all_calls()) {
            assert!(problems.is_empty(), "traffic departs from Juju's schema: {problems:#?}");
        }
    }
}
