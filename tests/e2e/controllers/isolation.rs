//! One call, or one controller, does not get in the way of another, and leaves nothing behind.

use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::json;
use tonic::Code;

use super::{controller, install, register};
use crate::support::sandbox::Sandbox;
use crate::support::{Gate, Rig, Server, eventually, merged};

async fn two_controllers(flags: &[&str]) -> (Server, [(&'static str, Sandbox); 2]) {
    let (server, east, west) =
        tokio::join!(Server::start(flags), Sandbox::start("2.9"), Sandbox::start("4.0"));
    let both = [("east", east), ("west", west)];
    for (name, sandbox) in &both {
        register(&server, sandbox, name).await;
    }
    (server, both)
}

#[tokio::test]
async fn concurrent_calls_keep_to_their_own_controller_and_close_nothing() {
    let (server, both) = two_controllers(&[]).await;
    let work = async |name: &str| {
        install(&server, json!({"controller": name})).await.end().await.success();
        let (gate, named) = (Gate::new(), json!({"controller": name}));
        let request = merged(Rig::script_request(&gate.pass()), named.clone());
        let mut long = server.start("RunAction", request).await;
        long.until("TASK_STATE_RUNNING").await;
        let status =
            || server.call("GetInstanceStatus", merged(json!({"name": "shop"}), named.clone()));
        let mut statuses = join_all((0..20).map(|_| status())).await;
        gate.open();
        let ended = long.end().await;
        assert!(!json!(ended.events).to_string().contains("unavailable"));
        ended.success();
        statuses.dedup_by_key(|status| status["model"]["juju_version"].clone());
        statuses
            .iter()
            .map(|it| it["model"]["juju_version"].as_str().unwrap()[..3].to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(tokio::join!(work("east"), work("west")), (vec!["2.9".into()], vec!["4.0".into()]));
    for (_, sandbox) in &both {
        assert!(sandbox.calls("Admin.Login").iter().all(|call| call["reply"]["error"].is_null()));
        assert_eq!(sandbox.calls("Action.EnqueueOperation").len(), 1);
    }
    assert_eq!(controller(&server, "").await["name"], "east", "the first stays the default");
}

#[tokio::test]
async fn a_slow_controller_stalls_nothing_else() {
    let (server, [(_, slow), _west]) = two_controllers(&["--juju-check-interval", "100ms"]).await;
    slow.control(json!({"command": "delay", "request": "Admin.Login", "millis": 600_000})).await;
    let stuck = join_all((0..50).map(|_| server.call("ListClouds", json!({"controller": "east"}))));
    let others = async {
        install(&server, json!({"controller": "west"})).await.end().await.success();
        let checked = async || controller(&server, "west").await["health"]["check_time"].take();
        let before = checked().await;
        eventually("another check", async || checked().await != before).await;
        server.call("ListControllers", json!({})).await;
    };
    tokio::select! {
        biased;
        _ = stuck => panic!("the slow controller answered"),
        () = others => {}
    }
}

#[tokio::test]
async fn five_hundred_calls_over_fifty_models_leave_nothing_running() {
    let rig = Rig::with_flags("3.6", &["--juju-idle-timeout", "1s"]).await;
    let ten_calls = async |number| {
        let name = format!("m{number}");
        let source = json!({"charmhub": {"name": "db"}});
        rig.succeed("Install", json!({"name": name, "source": source, "wait": {"settle": "0s"}}))
            .await;
        for _ in 0..3 {
            assert_eq!(rig.status(&name).await["ready"], true);
        }
        for application in ["db", "absent"] {
            let request = json!({"model": name, "application": application, "action": "absent"});
            assert_eq!(rig.refusal("RunAction", request).await.code, Code::NotFound);
        }
        let endless =
            json!({"juju": {"model": name, "applications": [{"name": "db", "units": 9}]}});
        let wait = json!({"steps": [{"targets": [endless]}]});
        for hang_up in [false, true] {
            let mut waiting = rig.start("Wait", wait.clone()).await;
            waiting.until("db/0").await;
            let (id, kept) = (waiting.id.clone(), Some(waiting).filter(|_| !hang_up));
            rig.call("CancelOperation", json!({"id": id})).await;
            if let Some(waiting) = kept {
                waiting.end().await.failure(Code::Cancelled, "CANCELLED");
            }
        }
    };
    stream::iter(0..50).for_each_concurrent(10, ten_calls).await;

    // A poller or a watcher that was left behind would keep its model's connection open.
    eventually("every connection to close", async || {
        rig.fault("stats", json!({})).await["connections_open"] == 0
    })
    .await;
    let running = rig.call("ListOperations", json!({"state": "OPERATION_STATE_RUNNING"})).await;
    assert_eq!(running["operations"], json!([]));
}
