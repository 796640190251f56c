use std::fs;
use std::path::Path;

use charmline_client::proto::operation_event::Body;
use charmline_client::proto::{
    ApplicationParameters, CreateModelRequest, GetInstanceStatusRequest, outcome,
};
use charmline_client::{Client, Code, Error, Settings, json};
use futures_util::TryStreamExt;

use crate::proxy::Proxy;
use crate::server::{LIMIT, Server, in_project, install_probe, no_settling, run};

#[tokio::test]
async fn an_instance_from_upload_to_uninstall() {
    let server = Server::start();
    let (client, folder) = (server.client().await, tempfile::tempdir().unwrap());
    install_probe(&client, &in_project("tests/charms/probe")).await;

    logs_arrive_while_the_action_runs(&client, folder.path()).await;
    a_failed_action_is_a_typed_error(&client).await;
    cancelling_stops_an_action(&client).await;
    two_cuts_leave_no_gap_or_repeat(&server, folder.path()).await;
    a_lost_answer_starts_nothing_twice(&server, folder.path()).await;
    a_detached_action_can_be_watched(&client).await;
    an_upgrade_can_be_rolled_back(&client).await;

    assert!(client.uninstall("lab").timeout(LIMIT).result().await.unwrap().gone);
}

/// Shell that waits for the test to make a file.
fn until_exists(gate: &Path) -> String {
    format!("until [ -e {} ]; do sleep 0.05; done", gate.display())
}

async fn logs_arrive_while_the_action_runs(client: &Client, folder: &Path) {
    let gate = folder.join("heard");
    let script = format!("action-log begun; {}; action-set answer=yes", until_exists(&gate));
    let mut action = run(client, &script).await.unwrap();
    let line = action.log_line().await.unwrap().unwrap();
    assert_eq!((&*line.source, &*line.text), ("probe/0", "begun"));
    fs::write(gate, "").unwrap();
    assert_eq!(action.result().await.unwrap().tasks[0].results()["answer"], "yes");
}

async fn a_failed_action_is_a_typed_error(client: &Client) {
    let action = run(client, "action-set got=far; action-fail 'no room'").await.unwrap();
    let id = action.id().to_owned();
    let error = action.result().await.unwrap_err();
    assert_eq!((error.code(), error.reason()), (Code::FailedPrecondition, Some("ACTION_FAILED")));
    assert_eq!(error.operation_id(), Some(&*id));
    let Some(outcome::Result::RunAction(partial)) = error.result() else {
        unreachable!("{error:?} has no tasks")
    };
    assert_eq!(partial.tasks[0].message, "no room");
    assert_eq!(partial.tasks[0].results()["got"], "far");
    assert_eq!(error.metadata()["task_ids"], partial.tasks[0].id);
}

async fn cancelling_stops_an_action(client: &Client) {
    let mut action = run(client, "action-log begun; sleep 600").await.unwrap();
    action.log_line().await.unwrap().unwrap();
    tokio::spawn(action.cancel()).await.unwrap().unwrap();
    assert_eq!(action.result().await.unwrap_err().code(), Code::Cancelled);
}

async fn two_cuts_leave_no_gap_or_repeat(server: &Server, folder: &Path) {
    let proxy = Proxy::new(&server.address, None);
    let client = Settings::new().address(proxy.on_tcp().await).connect().await.unwrap();
    let runs = folder.join("runs");
    let script = format!(
        "echo ran >>{}; action-log one; {}; action-log two; {}; action-log three",
        runs.display(),
        until_exists(&folder.join("one")),
        until_exists(&folder.join("two")),
    );

    let mut action = run(&client, &script).await.unwrap();
    let (mut sequences, mut lines) = (Vec::new(), Vec::new());
    while let Some(event) = action.event().await.unwrap() {
        sequences.push(event.sequence);
        if let Some(Body::Log(line)) = event.body {
            if line.text != "three" {
                proxy.cut();
                fs::write(folder.join(&line.text), "").unwrap();
            }
            lines.push(line.text);
        }
    }
    action.result().await.unwrap();
    assert_eq!(lines, ["one", "two", "three"]);
    assert_eq!(sequences, Vec::from_iter(1..=sequences.len() as u64));
    assert_eq!(proxy.connections(), 3);
    assert_eq!(fs::read_to_string(runs).unwrap(), "ran\n");
}

async fn a_lost_answer_starts_nothing_twice(server: &Server, folder: &Path) {
    let proxy = Proxy::new(&server.address, None);
    let client = Settings::new().address(proxy.on_tcp().await).connect().await.unwrap();
    let runs = folder.join("resent");
    proxy.lose_next_answer();
    run(&client, &format!("echo ran >>{}", runs.display())).result().await.unwrap();
    assert_eq!(proxy.connections(), 2);
    assert_eq!(fs::read_to_string(runs).unwrap(), "ran\n");
}

async fn a_detached_action_can_be_watched(client: &Client) {
    let start = || run(client, "action-log hello").request_id("greeting").detach();
    let mut detached = start().await.unwrap();
    let id = detached.id().to_owned();
    assert!(matches!(detached.event().await.unwrap().unwrap().body, Some(Body::Started(_))));
    assert_eq!(detached.event().await.unwrap(), None);
    assert!(detached.result().await.unwrap_err().message().contains("detached"));
    assert_eq!(start().await.unwrap().id(), id);

    let events: Vec<_> = client.watch(&id, 1).await.unwrap().try_collect().await.unwrap();
    assert_eq!(events[0].sequence, 2);
    let last = events.last().unwrap().sequence;
    let ended = client.watch(&id, last).await.unwrap().result().await.unwrap();
    assert!(matches!(ended, outcome::Result::RunAction(_)));
    let beyond = client.watch(&id, last + 1).await.unwrap().result().await.unwrap_err();
    assert_eq!(beyond.reason(), Some("SEQUENCE_OUT_OF_RANGE"));
}

async fn an_upgrade_can_be_rolled_back(client: &Client) {
    let upgrade = client.upgrade("lab", None).timeout(LIMIT).with(|request| {
        let parameters = ApplicationParameters { scale: Some(2), config: None };
        request.parameters.insert("probe".into(), parameters);
        request.wait = no_settling();
    });
    assert_eq!(upgrade.result().await.unwrap().instance.unwrap().revision, 2);
    let rollback = client.rollback("lab", 1).with(|request| request.wait = no_settling());
    assert_eq!(rollback.timeout(LIMIT).result().await.unwrap().instance.unwrap().revision, 3);
}

#[tokio::test]
async fn any_operation_can_be_followed() {
    let server = Server::start();
    let request = CreateModelRequest { model: "spare".into(), ..Default::default() };
    let created = server.client().await.follow(request).timeout(LIMIT).result().await.unwrap();
    assert_eq!(created.model.unwrap().name, "spare");
}

#[tokio::test]
async fn a_refusal_has_a_reason_and_no_operation() {
    let server = Server::start();
    let client = server.client().await;
    let source = client.source(in_project("tests/charms/probe"), &[]).await.unwrap();
    let error = client.install("Not a name", source).await.unwrap_err();
    assert_eq!((error.code(), error.reason()), (Code::InvalidArgument, Some("INVALID_FIELD")));
    assert_eq!((error.field(), error.operation_id()), (Some("name"), None));

    let request = GetInstanceStatusRequest { name: "absent".into(), ..Default::default() };
    let error = Error::from(client.connector().get_instance_status(request).await.unwrap_err());
    assert_eq!(error.reason(), Some("INSTANCE_NOT_FOUND"));

    let error = client.run_action("lab", "probe", "run", json!([1])).await.unwrap_err();
    assert_eq!((error.code(), error.reason()), (Code::InvalidArgument, None));
}

#[tokio::test]
async fn a_server_that_stays_away_is_given_up() {
    let server = Server::start();
    let folder = tempfile::tempdir().unwrap();
    let (proxy, socket) = (Proxy::new(&server.address, None), folder.path().join("socket"));
    let client = Settings::new().address(proxy.on_unix(&socket)).connect().await.unwrap();
    fs::remove_file(socket).unwrap();
    proxy.lose_next_answer();
    let error = client.uninstall("lab").await.unwrap_err();
    assert_eq!(error.code(), Code::Unavailable);
    assert!(error.message().contains("whether the operation started"), "{error}");
}
