//! Unix sockets, beside a TCP port.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::process::Signal;
use serde_json::json;

use super::Files;
use crate::support::{Server, assert_mentions, charmline, in_time};

#[tokio::test]
async fn a_socket_replaces_only_a_stale_one_and_goes_with_its_server() {
    let files = Files::new();
    let path = files.path("socket");
    let socket = format!("unix:{path}");
    let mut server = Server::start(&["--listen", &socket]).await;
    server.logs(&["every local process is an admin", &socket]).await;
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o660);

    let notes = files.write("notes", "keep me");
    for (taken, complaint) in [(&path, "another process is listening"), (&notes, "not a socket")] {
        let mut second = charmline();
        second.args(["serve", "--state-dir", &files.path("state"), "--listen"]);
        let output = in_time("a refusal", second.arg(format!("unix:{taken}")).output()).await;
        assert_mentions(&String::from_utf8_lossy(&output.unwrap().stderr), &[complaint]);
    }
    assert_eq!(fs::read_to_string(notes).unwrap(), "keep me");

    server.crash_and_restart().await;
    server.call("ListControllers", json!({})).await;
    server.cli_ok(&["controller", "list", "--server", &socket]).await;
    assert!(server.stop(Signal::TERM).await.success());
    assert!(!Path::new(&path).exists());
}
