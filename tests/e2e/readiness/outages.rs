//! Watches that end, and API servers that go away.

use serde_json::json;
use tonic::Code;

use super::faulty_front::Front;
use super::site::Site;
use crate::support::eventually;
use crate::support::kube::ControlPlane;

#[tokio::test]
async fn a_change_made_while_a_watch_expired_or_closed_is_seen() {
    let Some(mut site) = Site::new().await else { return };
    let front = Front::before(&mut site).await;
    let expired = json!({
        "type": "ERROR",
        "object": {"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410},
    });
    for (name, last_event) in [("expired", Some(expired)), ("closed", None)] {
        let apps = site.kustomization(name).await;
        let mut wait = site.wait(&format!("kustomization/{name}"), json!({})).await;
        eventually("the watch", async || front.watches() == 1).await;

        front.faults.lock().mute_watches = true;
        site.make_ready(&apps).await;
        wait.heartbeats(3).await;
        front.faults.lock().mute_watches = false;
        front.end_watches(last_event);
        let ended = wait.end().await;
        ended.success();
        assert!(
            !json!(ended.events).to_string().contains("unavailable"),
            "an ordinary end of a watch is no outage"
        );
        eventually("the watch to end", async || front.watches() == 0).await;
    }
}

#[tokio::test]
async fn a_wait_survives_a_restart_of_the_api_server_and_needs_no_known_version() {
    let Some(plane) = ControlPlane::private().await else { return };
    let site = Site::on(&plane).await;
    site.define("kustomize.toolkit.fluxcd.io", "v3", "Kustomization", true).await;
    site.define("eks.aws.upbound.io", "v9", "Cluster", false).await;
    site.make_ready(
        &site.make("kustomize.toolkit.fluxcd.io/v3", "Kustomization", "c1", json!({})).await,
    )
    .await;
    let cluster = site.crossplane_cluster("Cluster", "eks.aws.upbound.io/v9", "c1").await;

    let request =
        json!({"name": "c1", "cloud": "aws", "namespace": site.namespace, "skip_bootstrap": true});
    let mut before = site.start("WaitForCluster", request.clone()).await;
    let mut deletion = site.wait("clusters.eks.aws.upbound.io/c1", json!({"deleted": true})).await;
    before.until("step 2 of 3 (cluster synced): waiting").await;

    let meanwhile = async {
        before.until("unavailable").await;
        let check = json!({"targets": [site.target("cm/a", json!({}))]});
        site.refusal("Check", check).await.is(Code::Unavailable, "CLUSTER_UNREACHABLE");
        site.start("WaitForCluster", request).await
    };
    let (during, ()) = tokio::join!(meanwhile, plane.restart_api_server(4));
    site.report(&cluster, 1, &["Synced=True ReconcileSuccess fine", "Ready=True Available up"])
        .await;
    before.end().await.success();
    during.end().await.success();

    deletion.until("available again").await;
    deletion.heartbeats(3).await;
    site.kube.delete(&cluster).await;
    deletion.end().await.success();
}
