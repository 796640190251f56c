//! Reaching a controller by a port-forward, through the real API server and a stand-in kubelet.

use serde_json::{Value, json};
use tonic::Code;

use super::kubelet::Kubelet;
use crate::support::kube::ControlPlane;
use crate::support::sandbox::Sandbox;
use crate::support::{Gate, Rig, Server, edited_store, merged};

/// A server whose store has this `proxy-config`, and an endpoint at which nothing answers.
async fn server_behind(sandbox: &Sandbox, proxy: Value) -> Server {
    let store = edited_store(sandbox, |controller, _| {
        let port = controller["api-endpoints"][0].as_str().unwrap().rsplit(':').next();
        controller["proxy-config"] = merged(json!({"config": {"remote-port": port}}), proxy);
        controller["api-endpoints"] = json!(["127.0.0.1:1"]);
    });
    Server::start(&["--juju-data", store.path().to_str().unwrap()]).await
}

#[tokio::test]
async fn calls_uploads_and_the_log_go_through_a_ready_pod_and_follow_its_replacement() {
    let Some(plane) = ControlPlane::shared().await else { return };
    let (kube, sandbox) = (plane.admin().await, Sandbox::start("3.6").await);
    let kubelet = Kubelet::start(&kube).await;
    let server = server_behind(&sandbox, kubelet.proxy_config(&kube).await).await;
    let rig = Rig { server, sandbox };
    kubelet.add_pod(&kube, "a-starting", "False").await;
    let refusal = rig.refusal("CheckController", json!({})).await;
    refusal.is(Code::Unavailable, "CONTROLLER_UNREACHABLE").mentions(&["port-forward", "is ready"]);

    let first = kubelet.add_pod(&kube, "b-first", "True").await;
    rig.install_shop().await;
    let line = rig.call("StreamModelLog", json!({"model": "shop"})).await;
    assert!(line["record"].is_object(), "{line}");

    let gate = Gate::new();
    let mut action = rig.script(&gate.pass(), json!({})).await;
    action.until("running").await;
    kube.delete(&first).await;
    kubelet.cut_connections().await;
    action.until("none of its pods is ready").await;
    kubelet.add_pod(&kube, "c-second", "True").await;
    gate.open();
    action.end().await.success();
    assert_eq!(gate.arrivals(), 1);

    let mut paths = kubelet.paths.lock().clone();
    paths.dedup();
    assert_eq!(
        paths,
        ["b-first", "c-second"].map(|pod| format!("/portForward/{}/{pod}", kubelet.namespace))
    );
}

#[tokio::test]
async fn a_port_forward_that_cannot_be_opened_says_why() {
    let Some(plane) = ControlPlane::shared().await else { return };
    let (kube, sandbox) = (plane.admin().await, Sandbox::start("3.6").await);
    let kubelet = Kubelet::start(&kube).await;
    let proxy = kubelet.proxy_config(&kube).await;
    kubelet.add_pod(&kube, "controller-0", "True").await;
    for (changes, cause) in [
        (json!({"config": {"remote-port": 1}}), "error forwarding port 1"),
        (json!({"config": {"service": "absent"}}), "not found"),
        (json!({"config": {"service-account-token": "stale"}}), "401"),
        (json!({"config": {"namespace": "a/b"}}), "`namespace` is not"),
        (json!({"type": "ssh"}), "the type is not"),
    ] {
        let server = server_behind(&sandbox, merged(proxy.clone(), changes)).await;
        server.refusal("CheckController", json!({})).await.mentions(&[cause]);
    }
}

#[tokio::test]
async fn a_controller_on_a_local_cluster_is_reached_by_a_port_forward_after_a_restart_too() {
    let mut ground = ground!();
    let kubelet = Kubelet::start(&ground.kube).await;
    ground.script(json!({"proxy": kubelet.proxy_config(&ground.kube).await}));
    let mut events = ground.bootstrap(json!({})).await;
    events.until("none of its pods is ready").await;
    ground.server.crash_and_restart().await;
    kubelet.add_pod(&ground.kube, "controller-0", "True").await;

    let made = ground.watch(&events.id, 0).await.end().await.success();
    let service = format!("{}/controller-service", kubelet.namespace);
    assert_eq!(made["bootstrap_controller"]["controller"]["forwarded_service"], service);
    assert_eq!(ground.runs().len(), 1);
    ground.install_shop().await;
}
