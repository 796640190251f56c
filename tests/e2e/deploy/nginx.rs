//! Long streams behind a real nginx, set up as `deploy/proxies/nginx.conf` has it.

use std::fs;
use std::net::Ipv4Addr;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};
use tokio::time::Instant;

use crate::support::{
    Gate, Grpc, Rig, assert_mentions, charmline, eventually, has_program, in_time,
};

const IDLE_TIMEOUT: Duration = Duration::from_secs(3);

struct Nginx {
    address: String,
    folder: TempDir,
    process: Option<Child>,
}

impl Nginx {
    async fn before(upstream: &str) -> Self {
        // A loopback address of its own, where no other test can take the port during a restart.
        let [.., b, c] = *uuid::Uuid::new_v4().as_bytes();
        let free = TcpListener::bind((Ipv4Addr::new(127, 1, b, c), 0)).await.unwrap();
        let address = free.local_addr().unwrap().to_string();
        drop(free);

        let server = include_str!("../../../deploy/proxies/nginx.conf")
            .replace("127.0.0.1:8443", &address)
            .replace("127.0.0.1:50051", upstream)
            .replace("grpc_read_timeout 60s", &format!("grpc_read_timeout {IDLE_TIMEOUT:?}"));
        let temporary = ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"];
        let temporary = temporary.map(|name| format!("{name}_temp_path {name};")).concat();
        // `user` is ignored unless nginx is root, for which the default group may not exist.
        let config = format!(
            "daemon off; master_process off; user root; pid pid; error_log log; events {{}}
            http {{ access_log off; {temporary}\n{server} }}"
        );
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("nginx.conf"), config).unwrap();
        let mut nginx = Self { address, folder, process: None };
        nginx.start().await;
        nginx
    }

    async fn start(&mut self) {
        let mut command = Command::new("nginx");
        command.args(["-c", "nginx.conf", "-e", "log", "-p"]).arg(self.folder.path());
        let mut process = command.kill_on_drop(true).spawn().unwrap();
        eventually("nginx to listen", async || {
            assert!(process.try_wait().unwrap().is_none(), "{}", self.log());
            TcpStream::connect(&self.address).await.is_ok()
        })
        .await;
        self.process = Some(process);
    }

    async fn kill(&mut self) {
        self.process.take().unwrap().kill().await.unwrap();
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }
}

#[tokio::test]
async fn a_quiet_operation_outlasts_the_idle_timeout_on_heartbeats() {
    if !has_program("nginx") {
        return;
    }
    let (rig, gate) = (Rig::with_shop("3.6").await, Gate::new());
    let nginx = Nginx::before(&rig.address).await;
    let request = Rig::script_request(&gate.pass());
    let mut action = Grpc::to(&nginx.address).start("RunAction", request).await;

    let mut quiet_since = Instant::now();
    while quiet_since.elapsed() < 2 * IDLE_TIMEOUT {
        if action.next().await.unwrap().unwrap()["heartbeat"].is_null() {
            quiet_since = Instant::now();
        }
    }
    gate.open();
    action.end().await.success();
}

#[tokio::test]
async fn without_heartbeats_the_stream_is_cut_and_the_work_goes_on() {
    if !has_program("nginx") {
        return;
    }
    let (rig, gate) = (Rig::with_flags("3.6", &["--heartbeat-interval", "1h"]).await, Gate::new());
    rig.install_shop().await;
    let nginx = Nginx::before(&rig.address).await;
    let id = rig.script(&gate.pass(), json!({})).await.id;

    let mut action = Grpc::to(&nginx.address).watch(&id, 0).await;
    action.drain().await.expect("a cut");
    assert_mentions(&nginx.log(), &["upstream timed out"]);

    gate.open();
    rig.watch(&id, action.sequence).await.end().await.success();
}

#[tokio::test]
async fn a_command_outlasts_a_restart_of_the_proxy_with_no_gap_or_repeat() {
    if !has_program("nginx") {
        return;
    }
    let (rig, gates) = (Rig::with_shop("3.6").await, [Gate::new(), Gate::new()]);
    let mut nginx = Nginx::before(&rig.address).await;
    let script = format!(
        "script=action-log before; {}; action-log meanwhile; {}; action-log after",
        gates[0].pass(),
        gates[1].pass()
    );
    let mut command = charmline();
    command.args(["run", "shop", "db", "run", &script, "-o", "json", "--server", &nginx.address]);
    let mut command = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(command.stdout.take().unwrap()).lines();
    let mut events: Vec<Value> = Vec::new();
    // Gives the operation's id, unless the output ends before this log line.
    let mut read_up_to = async |text: &str| loop {
        let line = in_time(text, lines.next_line()).await.unwrap()?;
        let event: Value = serde_json::from_str(&line).expect(&line);
        events.push(event.clone());
        if event["log"]["text"] == text {
            return Some(event["operationId"].as_str().unwrap().to_owned());
        }
    };

    let id = read_up_to("before").await.unwrap();
    nginx.kill().await;
    gates[0].open();
    let mut direct = rig.watch(&id, 0).await;
    direct.until("\"text\":\"meanwhile\"").await;
    nginx.start().await;
    read_up_to("meanwhile").await.unwrap();
    gates[1].open();
    assert_eq!(read_up_to("the end of the output").await, None);
    assert!(command.wait().await.unwrap().success());

    let logged: Vec<_> = events.iter().filter_map(|event| event["log"]["text"].as_str()).collect();
    assert_eq!(logged, ["before", "meanwhile", "after"]);
    let printed =
        events.iter().map(|it| it["sequence"].as_str().unwrap().parse::<usize>().unwrap());
    assert!(printed.eq(1..=direct.end().await.events.len()), "{events:#?}");
    assert_eq!(gates[0].arrivals(), 1);
}
