//! Steps in sequence, their deadlines, and the chain for a new cluster.

use serde_json::{Value, json};
use tokio::time::Instant;
use tonic::Code;

use super::faulty_front::Front;
use super::site::{CLOUDS, Site};
use crate::support::merged;

const SYNCED: &str = "Synced=True ReconcileSuccess fine";

#[tokio::test]
async fn a_new_cluster_is_followed_through_each_step_on_every_cloud_and_in_both_forms() {
    let Some(site) = Site::new().await else { return };
    for (cloud, kind, group) in CLOUDS {
        for (form, api_version) in [
            ("a", format!("{group}.upbound.io/v1beta2")),
            ("b", format!("{group}.m.upbound.io/v1beta1")),
        ] {
            let name = format!("{cloud}-{form}-{}", site.namespace);
            let request =
                json!({"name": name.to_uppercase(), "cloud": cloud, "namespace": site.namespace});
            let mut wait = site.start("WaitForCluster", request).await;

            wait.until("step 1 of 4 (Kustomization ready): waiting").await;
            site.make_ready(&site.kustomization(&name).await).await;
            wait.until("step 2 of 4 (cluster synced): waiting").await;
            let cluster = site.crossplane_cluster(kind, &api_version, &name).await;
            site.report(&cluster, 1, &[SYNCED, "Ready=False Creating soon"]).await;
            wait.until("step 3 of 4 (cluster ready): waiting").await;
            site.report(&cluster, 1, &[SYNCED, "Ready=True Available up"]).await;
            wait.until(&format!(
                "step 4 of 4 (bootstrap ready): waiting for \
                kustomizations.kustomize.toolkit.fluxcd.io/{name}-bstrp-fluxctrl"
            ))
            .await;
            site.make_ready(&site.kustomization(&format!("{name}-bstrp-fluxctrl")).await).await;
            assert_eq!(wait.end().await.success()["wait"]["steps"].as_array().unwrap().len(), 4);
        }
    }
    let refusal = site.refusal("WaitForCluster", json!({"name": "c", "cloud": "openstack"})).await;
    refusal.is(Code::InvalidArgument, "INVALID_FIELD").mentions(&["aws, azure, gcp and kubevirt"]);
    site.start("WaitForCluster", json!({"name": "c", "cloud": "aws"}))
        .await
        .until("/c in managed-resources")
        .await;
}

#[tokio::test]
async fn current_osms_names_node_pool_and_kubevirt_chain_are_followed() {
    let Some(site) = Site::new().await else { return };
    let request =
        |name: &str, more| merged(json!({"name": name, "namespace": site.namespace}), more);
    site.make_ready(&site.kustomization("c").await).await;
    let mut on_aws = site
        .start(
            "WaitForCluster",
            request("c", json!({"cloud": "aws", "cluster_suffix": "-cluster"})),
        )
        .await;
    on_aws.until("/c-cluster").await;

    let cluster =
        site.crossplane_cluster("Cluster", "container.gcp.m.upbound.io/v1beta1", "c").await;
    site.report(&cluster, 1, &[SYNCED, "Ready=True Available up"]).await;
    let mut on_gcp = site
        .start("WaitForCluster", request("c", json!({"cloud": "gcp", "node_pool": true})))
        .await;
    on_gcp.until("step 4 of 5 (node pool ready): waiting for nodepools.container.gcp.upbound.io/nodepool-c").await;

    let mut wait = site.start("WaitForCluster", request("c", json!({"cloud": "KubeVirt"}))).await;
    for name in ["c-cni", "c-postinstall", "c-bstrp-fluxctrl"] {
        wait.until(&format!("waiting for kustomizations.kustomize.toolkit.fluxcd.io/{name}")).await;
        site.make_ready(&site.kustomization(name).await).await;
    }
    wait.end().await.success();
    let refusal = site
        .refusal("WaitForCluster", request("c", json!({"cloud": "aws", "node_pool": true})))
        .await;
    refusal.is(Code::InvalidArgument, "INVALID_FIELD").mentions(&["only for gcp"]);
}

#[tokio::test]
async fn a_503_does_not_end_the_chain_and_a_timeout_names_step_object_and_condition() {
    let Some(mut site) = Site::new().await else { return };
    let front = Front::before(&mut site).await;
    site.make_ready(&site.kustomization("c1").await).await;
    let cluster = site.crossplane_cluster("Cluster", "eks.aws.m.upbound.io/v1beta1", "c1").await;
    site.report(&cluster, 1, &[SYNCED, "Ready=False Creating control plane pending"]).await;
    let request = json!({"name": "c1", "cloud": "aws", "namespace": site.namespace});

    front.faults.lock().unavailable = 1;
    let mut wait =
        site.start("WaitForCluster", merged(request.clone(), json!({"step_timeout": "8s"}))).await;
    wait.until("503").await;
    let ended = wait.end().await;
    let expected = [
        "after 8s",
        "step 3 of 4 (cluster ready)",
        "clusters.eks.aws.m.upbound.io/c1",
        "Creating",
        "control plane pending",
    ];
    let failure = ended.failure(Code::DeadlineExceeded, "TIMEOUT").mentions(&expected);
    assert!(
        !failure.message.contains(['{', '}']) && failure.metadata["step"] == "3",
        "{failure:?}"
    );

    site.report(&cluster, 1, &[SYNCED, "Ready=True Available up"]).await;
    let steps = site
        .succeed("WaitForCluster", merged(request.clone(), json!({"skip_bootstrap": true})))
        .await["wait"]["steps"]
        .take();
    assert_eq!(steps.as_array().unwrap().len(), 3);
    site.make_ready(&site.kustomization("c1-flux").await).await;
    site.succeed("WaitForCluster", merged(request, json!({"bootstrap_suffix": "-flux"}))).await;
}

fn steps(site: &Site, names: &[&str]) -> Value {
    names
        .iter()
        .map(|name| {
            json!({
                "targets": [site.target(&format!("cm/{name}"), json!({}))], "timeout": "300s",
            })
        })
        .collect()
}

#[tokio::test]
async fn the_overall_deadline_does_not_restart_with_each_step() {
    let Some(site) = Site::new().await else { return };
    let began = Instant::now();
    let mut wait = site
        .start(
            "Wait",
            json!({"steps": steps(&site, &["a", "b", "c", "d"]), "options": {"timeout": "8s"}}),
        )
        .await;
    for name in ["a", "b"] {
        wait.heartbeats(20).await;
        site.make("v1", "ConfigMap", name, json!({})).await;
    }
    wait.end()
        .await
        .failure(Code::DeadlineExceeded, "TIMEOUT")
        .mentions(&["step 3 of 4", "configmaps/c"]);
    assert_eq!(
        began.elapsed().as_secs() / 4,
        2,
        "it should take 8 s, and with a restart 12 s or more"
    );
}

#[tokio::test]
async fn a_step_that_was_met_stays_met_after_a_crash() {
    let Some(mut site) = Site::new().await else { return };
    let first = site.make("v1", "ConfigMap", "a", json!({})).await;
    let mut wait = site.start("Wait", json!({"steps": steps(&site, &["a", "b"])})).await;
    wait.until("step 2 of 2: waiting").await;
    site.kube.delete(&first).await;
    site.server.crash_and_restart().await;
    site.make("v1", "ConfigMap", "b", json!({})).await;
    site.watch(&wait.id, wait.sequence).await.end().await.success();
}

#[tokio::test]
async fn a_steps_targets_must_be_ready_at_the_same_time() {
    let Some(site) = Site::new().await else { return };
    let first = site.make("v1", "ConfigMap", "a", json!({})).await;
    let mut wait = site
        .start(
            "Wait",
            json!({"targets": [site.target("cm/a", json!({})), site.target("cm/b", json!({}))]}),
        )
        .await;
    wait.until("VERDICT_READY").await;
    site.kube.delete(&first).await;
    wait.until("waiting for configmaps/a").await;
    site.make("v1", "ConfigMap", "b", json!({})).await;
    wait.until("VERDICT_READY").await;
    wait.heartbeats(3).await;
    site.make("v1", "ConfigMap", "a", json!({})).await;
    wait.end().await.success();
}
