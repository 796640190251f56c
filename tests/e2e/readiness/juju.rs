//! Waiting for Juju applications, alone and with Kubernetes objects.

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::Instant;
use tonic::Code;

use super::site::Site;
use crate::support::sandbox::Sandbox;
use crate::support::{Rig, assert_mentions, merged};

on_each_series!(enough_ready_units_are_enough_only_if_the_caller_says_so);

fn target(application: Value) -> Value {
    json!({"juju": {"model": "shop", "applications": [application], "wait": {"settle": "0.2s"}}})
}

async fn enough_ready_units_are_enough_only_if_the_caller_says_so(series: &str) {
    let rig = Rig::with_shop(series).await;
    rig.script("status-set waiting 'no peer'", json!({"units": ["db/1"]}))
        .await
        .end()
        .await
        .success();
    rig.succeed("Wait", json!({"targets": [target(json!({"name": "db", "min_ready_units": 1}))]}))
        .await;
    rig.cli_ok(&[
        "wait",
        "--model",
        "shop",
        "--app",
        "db",
        "--accept",
        "active,waiting",
        "--units",
        "2",
        "--settle",
        "0s",
    ])
    .await;

    let all = json!({"targets": [target(json!({"name": "db"}))]});
    let ended = rig
        .start("Wait", merged(all.clone(), json!({"options": {"timeout": "3s"}})))
        .await
        .end()
        .await;
    ended.failure(Code::DeadlineExceeded, "TIMEOUT").mentions(&["db/1: waiting (no peer)"]);
    let check = rig.call("Check", all).await;
    assert_eq!(
        (&check["ready"], &check["outstanding"]),
        (&json!(false), &json!(["shop:db: 1 of 2 units ready"]))
    );

    for (application, shortfall) in [
        (json!({"name": "db", "units": 1}), "2 of 1 units"),
        (json!({"name": "web"}), "web: absent"),
    ] {
        assert_mentions(
            &rig.call("Check", json!({"targets": [target(application)]})).await["outstanding"]
                .to_string(),
            &[shortfall],
        );
    }
    let elsewhere = merged(target(json!({"name": "db"})), json!({"juju": {"model": "sho"}}));
    rig.refusal("Wait", json!({"targets": [elsewhere]}))
        .await
        .is(Code::NotFound, "MODEL_NOT_FOUND");
}

#[tokio::test]
async fn a_step_mixes_both_sorts_and_a_controllers_outage_touches_only_its_own() {
    let Some(mut site) = Site::new().await else { return };
    let sandbox = Sandbox::start("4.0").await;
    let kubeconfig = site.kube.kubeconfig_json();
    site.serve_with(&kubeconfig, &["--juju-data", sandbox.juju_data().to_str().unwrap()]).await;
    site.succeed(
        "Install",
        json!({"name": "shop", "source": {"charmhub": {"name": "db"}}, "wait": {"settle": "0s"}}),
    )
    .await;
    let mut mixed = site
        .start(
            "Wait",
            json!({"targets": [target(json!({"name": "db"})), site.target("cm/a", json!({}))]}),
        )
        .await;
    mixed.until("shop:db/0").await;

    sandbox.control(json!({"command": "stop"})).await;
    mixed.until("unavailable").await;
    let mut alone = site.wait("cm/a", json!({})).await;
    alone.until("NotFound").await;
    site.make("v1", "ConfigMap", "a", json!({})).await;
    alone.end().await.success();

    mixed.until("VERDICT_READY").await;
    mixed.heartbeats(3).await;
    sandbox.control(json!({"command": "start"})).await;
    mixed.end().await.success();
}

#[tokio::test]
async fn a_hundred_waits_on_a_busy_model_share_one_reading_a_second() {
    let rig = Rig::with_shop("3.6").await;
    let churn = "n=0; while status-set maintenance \"step $n\"; do n=$((n + 1)); sleep 0.05; done";
    let action = rig.script(churn, json!({})).await;
    let request = json!({"targets": [target(json!({"name": "db"}))]});
    let mut waits = join_all((0..100).map(|_| rig.start("Wait", request.clone()))).await;
    join_all(waits.iter_mut().map(|wait| wait.until("(step "))).await;

    let readings = || rig.sent("Client.FullStatus").len() as u64;
    let (began, before) = (Instant::now(), readings());
    for _ in 0..12 {
        waits[0].until("(step ").await;
    }
    // A slow machine makes fewer. The margin is for the survey of instances.
    assert!(readings() - before <= began.elapsed().as_secs() + 3);
    rig.call("CancelOperation", json!({"id": action.id})).await;
}
