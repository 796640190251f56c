//! The generated methods, of each kind.

use std::io::Cursor;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use charmline_client::proto::{ApplicationTarget, JujuTarget, Target, WaitRequest, target};
use charmline_client::{Code, OperationRequest, json, values};
use tokio::io::AsyncReadExt;

use crate::server::{LIMIT, Server, in_project};

#[tokio::test]
async fn native_values_reach_each_kind_of_rpc() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let client = server.client().await;
    client.create_model("spare").controller("sandbox").result().await.unwrap();
    let retry = "automatically-retry-hooks";
    client.set_model_config("spare", json!({retry: false})).result().await.unwrap();
    let config = client.get_model_config("spare").await.unwrap().config.unwrap();
    assert_eq!(values::from_struct(&config)[retry], false);
    let absent = client.get_model_config("spare").controller("absent").await.unwrap_err();
    assert_eq!(absent.reason(), Some("CONTROLLER_NOT_FOUND"));

    let probe = client.source(in_project("tests/charms/probe"), &[]).await.unwrap();
    client
        .deploy_application("spare", "probe", probe)
        .settle(Duration::ZERO)
        .result()
        .await
        .unwrap();
    let ran = client.exec("spare", ["probe/0"], ["echo", "a  b"]).result().await.unwrap();
    assert_eq!(ran.tasks[0].stdout.trim(), "a  b");
    let mut statuses = client.watch_model_status("spare").await.unwrap();
    assert!(format!("{:?}", statuses.message().await.unwrap()).contains("probe/0"));

    let (content, path) = (b"charm".repeat(1 << 20), folder.path().join("copy"));
    let path = path.to_str().unwrap();
    client
        .upload_file("spare", "probe/0", path, Cursor::new(content.clone()), 5 << 20)
        .await
        .unwrap();
    let ((into, mut from), mut back) = (tokio::io::duplex(6 << 20), Vec::new());
    assert_eq!(client.download_file("spare", "probe/0", path, into).await.unwrap(), 5 << 20);
    from.read_to_end(&mut back).await.unwrap();
    assert!(back == content);

    for cores in 1..=120 {
        client.set_model_constraints("spare", format!("cores={cores}")).result().await.unwrap();
    }
    let whole = client.list_operations().controller("sandbox").await.unwrap();
    assert_eq!((whole.operations.len(), whole.next_page_token.as_str()), (124, ""));
}

#[test]
fn a_request_names_the_fields_that_an_old_server_would_ignore() {
    let application = ApplicationTarget { message: "up".into(), ..Default::default() };
    let juju = JujuTarget { applications: vec![application], ..Default::default() };
    let targets = vec![Target { kind: Some(target::Kind::Juju(juju)) }];
    assert_eq!(
        WaitRequest { targets, ..Default::default() }.features(),
        ["ApplicationTarget.message"]
    );
    assert_eq!(WaitRequest::default().features(), [""; 0]);
}

/// Runs itself again, since a test may not change the environment that others share.
#[tokio::test]
async fn a_token_file_is_read_again() {
    const RIGHT: &str = "0123456789abcdef0123456789abcdef";
    if let Ok(file) = env::var("CHARMLINE_TOKEN_FILE") {
        let client = charmline_client::connect().await.unwrap();
        assert_eq!(client.list_operations().await.unwrap_err().code(), Code::Unauthenticated);
        fs::write(file, format!("\u{feff}{RIGHT}\r\n")).unwrap();
        let admitted = async {
            let mut tries = tokio::time::interval(Duration::from_millis(250));
            while client.list_operations().await.is_err() {
                tries.tick().await;
            }
        };
        return tokio::time::timeout(LIMIT, admitted).await.unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let (config, token) = (folder.path().join("config.yaml"), folder.path().join("token"));
    let access = format!("access: {{callers: [{{name: it, role: viewer, token: '{RIGHT}'}}]}}");
    fs::write(&config, access).unwrap();
    fs::write(&token, "expired\n").unwrap();
    let server = Server::with_flags(&["--config".into(), config.to_str().unwrap().into()]);
    let mut again = Command::new(env::current_exe().unwrap());
    again.arg("a_token_file_is_read_again").env_remove("CHARMLINE_TOKEN");
    again.env("CHARMLINE_SERVER", &server.address).env("CHARMLINE_TOKEN_FILE", token);
    let report = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
}
