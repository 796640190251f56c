//! Following, repeating and listing operations.

use futures::future::join_all;
use serde_json::{Value, json};
use tonic::Code;

use crate::support::{Gate, Grpc, Proxy, Rig, Server, charmline, eventually, merged, probe_bundle};

on_each_series!(a_cut_connection_loses_no_event_and_repeats_no_work);

async fn a_cut_connection_loses_no_event_and_repeats_no_work(series: &str) {
    let rig = Rig::new(series).await;
    rig.fault("limit-units", json!({"application": "web", "count": 0})).await;
    let bundle =
        "applications: {db: {charm: ./probe, num_units: 3}, web: {charm: nginx, num_units: 1}}";
    let request = json!({
        "name": "shop", "source": probe_bundle(bundle), "wait": {"settle": "0s"},
        "options": {"request_id": "r1"},
    });

    let proxy = Proxy::to(&rig.address).await;
    let mut first = Grpc::to(&proxy.address).start("Install", request.clone()).await;
    while first.sequence < 7 {
        first.next().await.unwrap();
    }
    proxy.cut();
    let mut seen = first.seen;

    let resumed = Grpc::to(&proxy.address).watch(&first.id, 7).await;
    let repeated = rig.start("Install", request).await;
    assert_eq!(repeated.id, first.id);
    rig.fault("limit-units", json!({"application": "web", "count": null})).await;

    let (resumed, repeated) = (resumed.end().await, repeated.end().await);
    resumed.success();
    seen.extend(resumed.events);
    assert_eq!(seen, repeated.events);
    let count = |request| rig.sent(request).len();
    assert_eq!(count("ModelManager.CreateModel"), 1);
    assert_eq!(count("Application.Deploy") + count("Application.DeployFromRepository"), 2);
}

#[tokio::test]
async fn a_request_id_names_one_request_whatever_its_limits() {
    let (rig, gate) = (Rig::with_shop("3.6").await, Gate::new());
    gate.open();
    let request =
        merged(Rig::script_request(&gate.pass()), json!({"options": {"request_id": "r1"}}));
    let twins = join_all((1..=8).map(|n| {
        rig.start(
            "RunAction",
            merged(request.clone(), json!({"options": {"timeout": format!("{n}00s")}})),
        )
    }));
    let twins = join_all(twins.await.into_iter().map(|twin| twin.end())).await;
    assert!(twins.iter().all(|twin| twin.id == twins[0].id && twin.success() == twins[0].outcome));
    assert_eq!(gate.arrivals(), 1);

    let different = merged(request.clone(), json!({"units": ["db/1"]}));
    let other_rpc = json!({"name": "shop", "options": {"request_id": "r1"}});
    for (rpc, request) in [("RunAction", different), ("Uninstall", other_rpc)] {
        rig.refusal(rpc, request)
            .await
            .is(Code::InvalidArgument, "REQUEST_ID_REUSED")
            .mentions(&[&twins[0].id]);
    }

    rig.fault("stop", json!({})).await;
    assert_eq!(rig.succeed("RunAction", request).await, twins[0].outcome);
}

#[tokio::test]
async fn a_detached_operation_can_be_polled_to_its_result() {
    let (rig, gate) = (Rig::with_shop("3.6").await, Gate::new());
    let mut detached = rig
        .script(
            &format!("{}; action-set done=yes", gate.pass()),
            json!({"options": {"detach": true}}),
        )
        .await;
    assert!(detached.drain().await.is_none());
    assert_eq!(detached.seen.len(), 1);

    let poll =
        async || rig.call("GetOperation", json!({"id": detached.id})).await["operation"].take();
    assert_eq!(poll().await["state"], "OPERATION_STATE_RUNNING");
    gate.open();
    eventually("the end", async || poll().await["state"] == "OPERATION_STATE_SUCCEEDED").await;
    let ended = poll().await;
    assert_eq!(ended["outcome"]["run_action"]["tasks"][0]["results"]["done"], "yes");
    assert_eq!(rig.call("CancelOperation", json!({"id": detached.id})).await["operation"], ended);
}

#[tokio::test]
async fn a_cursor_at_the_end_gets_the_status_and_one_beyond_is_refused() {
    let rig = Rig::with_shop("3.6").await;
    let failed = rig.script("false", json!({})).await.end().await;
    let last = failed.events.len() as u64;
    rig.watch(&failed.id, last)
        .await
        .drain()
        .await
        .unwrap()
        .is(Code::FailedPrecondition, "ACTION_FAILED");
    rig.refusal("WatchOperation", json!({"id": failed.id, "after_sequence": last + 1}))
        .await
        .is(Code::OutOfRange, "SEQUENCE_OUT_OF_RANGE");
    for rpc in ["GetOperation", "WatchOperation", "CancelOperation"] {
        rig.refusal(rpc, json!({"id": "nope"})).await.is(Code::NotFound, "OPERATION_NOT_FOUND");
    }
}

#[tokio::test]
async fn operations_are_listed_newest_first_by_page_and_state() {
    let rig = Rig::with_shop("3.6").await;
    let failed = rig.script("false", json!({})).await.end().await.id;
    let succeeded = rig.script("true", json!({})).await.end().await.id;
    let column = |page: &Value, key: &str| {
        page["operations"].as_array().unwrap().iter().map(|it| it[key].clone()).collect::<Value>()
    };

    let first = rig.call("ListOperations", json!({"page_size": 2})).await;
    assert_eq!(column(&first, "id"), json!([succeeded, failed]));
    let second = rig.call("ListOperations", json!({"page_token": first["next_page_token"]})).await;
    assert_eq!(
        (column(&second, "kind"), &second["next_page_token"]),
        (json!(["Install"]), &json!(""))
    );
    assert_eq!(
        column(&rig.call("ListOperations", json!({"state": "OPERATION_STATE_FAILED"})).await, "id"),
        json!([failed])
    );
}

#[tokio::test]
async fn the_server_is_healthy_without_a_controller_and_says_how_to_get_one() {
    let server = Server::start(&[]).await;
    for service in ["", "charmline.v1.ConnectorService"] {
        assert_eq!(
            server.call("grpc.health.v1.Health.Check", json!({"service": service})).await["status"],
            "SERVING"
        );
    }
    server
        .refusal("ListInstances", json!({}))
        .await
        .is(Code::NotFound, "CONTROLLER_NOT_FOUND")
        .mentions(&["--juju-data"]);
}

#[tokio::test]
async fn the_server_refuses_a_public_address_and_a_folder_in_use() {
    let server = Server::start(&[]).await;
    for (address, complaint) in
        [("0.0.0.0:0", "not a loopback address"), ("127.0.0.1:0", "another charmline server")]
    {
        let output = charmline()
            .args(["serve", "--listen", address, "--state-dir"])
            .arg(server.state_dir())
            .output()
            .await
            .unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(complaint),
            "{output:?}"
        );
    }
}
