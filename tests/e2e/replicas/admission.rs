//! A request that is or may be admitted is never called refused.

use serde_json::json;
use tonic::Code;

use super::{Fleet, install_shop};
use crate::support::{Gate, Postgres, Proxy, Rig, Server, Trap, merged};

struct Scene {
    server: Server,
    database: Proxy,
    gate: Gate,
    _fleet: Fleet,
}

/// A server that loses its database as it commits the admission of the next action.
async fn scene(delivers_answer: bool) -> Option<Scene> {
    let mut fleet = Fleet::new(Postgres::shared()?).await;
    let (database, gate) = (fleet.proxy().await, Gate::new());
    let server = fleet.replica(&[]).await;
    install_shop(&server, 1).await;
    gate.open();
    let is_the_request = |sent: &[u8]| {
        sent.ends_with(b"COMMIT\0") && String::from_utf8_lossy(sent).contains("RunAction")
    };
    database.set(Trap { is_the_request, delivers_answer });
    Some(Scene { server, database, gate, _fleet: fleet })
}

#[tokio::test]
async fn a_store_that_fails_just_after_the_commit_does_not_hide_the_operation() {
    let Some(Scene { server, database, gate, _fleet }) = scene(true).await else { return };
    let mut action = server.start("RunAction", Rig::script_request(&gate.pass())).await;
    action.until("started").await;
    server.logs(&[&format!("outcome=\"accepted\" operation=\"{}\"", action.id)]).await;
    database.restore();
    server.watch(&action.id, 1).await.end().await.success();
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_is_reported_as_a_doubt_with_the_operations_id() {
    for (request_id, code, reason) in
        [("once", Code::Unavailable, "ADMISSION_UNKNOWN"), ("", Code::Unknown, "OUTCOME_UNKNOWN")]
    {
        let Some(Scene { server, database, gate, _fleet }) = scene(false).await else { return };
        let request = merged(
            Rig::script_request(&gate.pass()),
            json!({"options": {"request_id": request_id}}),
        );
        let doubt = server.refusal("RunAction", request).await;
        let id = &doubt.is(code, reason).metadata["operation_id"];
        server.logs(&[&format!("outcome=\"unknown\" operation=\"{id}\"")]).await;
        database.restore();
        server.watch(id, 0).await.end().await.success();
        assert_eq!(gate.arrivals(), 1);
    }
}

#[tokio::test]
async fn the_command_line_sends_a_request_in_doubt_again_and_the_action_runs_once() {
    let Some(Scene { server, database, gate, _fleet }) = scene(false).await else { return };
    let script = format!("script={}", gate.pass());
    let outage = async {
        // The first try ends in doubt, and the second finds the store still down.
        server.logs(&["ADMISSION_UNKNOWN", "reason=\"STORE_UNAVAILABLE\""]).await;
        database.restore();
    };
    let command = ["run", "shop", "db", "run", &script];
    tokio::join!(server.cli_ok(&command), outage);
    assert_eq!(gate.arrivals(), 1);
}
