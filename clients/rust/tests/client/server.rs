//! A sandbox server for one test.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use charmline_client::proto::{RunActionRequest, WaitOptions};
use charmline_client::values::to_duration;
use charmline_client::{Call, Client, Settings, json};

/// Ends an operation that a broken test leaves waiting.
pub const LIMIT: Duration = Duration::from_secs(120);

pub struct Server {
    process: Child,
    pub address: String,
}

impl Server {
    pub fn start() -> Self {
        Self::with_flags(&[])
    }

    pub fn with_flags(flags: &[String]) -> Self {
        let binary = std::env::var("CHARMLINE_BIN").expect("CHARMLINE_BIN names a built charmline");
        let mut process = Command::new(binary)
            .args(["serve", "--sandbox", "--listen", "127.0.0.1:0"])
            .args(["--heartbeat-interval", "100ms"])
            .args(flags)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut greeting = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut greeting).unwrap();
        let address = greeting.trim().strip_prefix("charmline is listening on ").unwrap().into();
        Self { process, address }
    }

    pub async fn client(&self) -> Client {
        Settings::new().address(&self.address).connect().await.unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // SIGTERM lets it remove its sandbox.
        Command::new("sh").args(["-c", &format!("kill {}", self.process.id())]).status().unwrap();
        self.process.wait().unwrap();
    }
}

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub fn no_settling() -> Option<WaitOptions> {
    Some(WaitOptions { settle: Some(to_duration(Duration::ZERO)), ..Default::default() })
}

pub async fn install_probe(client: &Client, folder: &Path) {
    let source = client.source(folder, &[]).await.unwrap();
    let install = client.install("lab", source).with(|request| request.wait = no_settling());
    assert_eq!(install.timeout(LIMIT).result().await.unwrap().instance.unwrap().name, "lab");
}

pub fn run(client: &Client, script: &str) -> Call<RunActionRequest> {
    client.run_action("lab", "probe", "run", json!({"script": script})).timeout(LIMIT)
}
