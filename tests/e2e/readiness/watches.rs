//! How watches are shared, and what an account must be allowed.

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tonic::Code;

use super::faulty_front::Front;
use super::site::Site;
use crate::support::{eventually, merged};

/// By the API server's own count. Its garbage collector watches whole clusters, and is left out.
async fn watches_on(site: &Site, group: &str) -> u32 {
    let metrics = site.kube.request("GET", "/metrics", &Value::Null).await.unwrap();
    let ours = metrics.lines().filter(|line| {
        line.starts_with("apiserver_longrunning_requests{")
            && line.contains(group)
            && !line.contains(r#"scope="cluster""#)
    });
    ours.map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum()
}

#[tokio::test]
async fn a_thousand_waits_share_two_watches_which_end_with_the_last() {
    const WAITS: usize = 1000;
    let Some(site) = Site::new().await else { return };
    let (site, group) = (&site, &site.group());
    site.define(group, "v1", "Widget", true).await;

    let start = |number: usize| async move {
        let target = match number % 10 {
            0 => site.target(
                &format!("widgets.{group}"),
                json!({"selector": format!("number={number}")}),
            ),
            _ => site.target(&format!("widgets.{group}/w{number}"), json!({})),
        };
        let mut wait = site.start("Wait", json!({"targets": [target]})).await;
        wait.until("NotFound").await;
        wait.id
    };
    let ids: Vec<String> = stream::iter(0..WAITS).map(start).buffered(8).collect().await;
    assert!((1..=2).contains(&watches_on(site, group).await));

    let finish = |(number, id): (usize, String)| async move {
        let labels = json!({"metadata": {"labels": {"number": number.to_string()}}});
        site.make_ready(
            &site.make(&format!("{group}/v1"), "Widget", &format!("w{number}"), labels).await,
        )
        .await;
        site.watch(&id, 0).await.end().await.success();
    };
    stream::iter(ids.into_iter().enumerate()).for_each_concurrent(32, finish).await;
    eventually("the watches to end", async || watches_on(site, group).await == 0).await;
}

#[tokio::test]
async fn a_lagging_watch_cannot_show_a_new_waiter_old_status() {
    let Some(mut site) = Site::new().await else { return };
    let front = Front::before(&mut site).await;
    let apps = site.kustomization("apps").await;
    site.make_ready(&apps).await;
    let mut earlier = site.wait("kustomization/apps", json!({"conditions": ["Healthy"]})).await;
    earlier.until("VERDICT_PROGRESSING").await;
    eventually("the watch", async || front.watches() == 1).await;

    front.faults.lock().mute_watches = true;
    site.kube.patch(&apps, json!({"spec": {"interval": "2m"}})).await;
    let mut wait = site.wait("kustomization/apps", json!({})).await;
    wait.until("generation 1").await;
    wait.heartbeats(5).await;
    assert_eq!(front.watches(), 1);

    front.faults.lock().mute_watches = false;
    site.report(&apps, 2, &["Ready=True Succeeded applied"]).await;
    wait.end().await.success();
}

/// Serves the site as an account that has these verbs on the config maps `a` and `b` alone.
async fn restrict(site: &mut Site, verbs: &[&str]) {
    let account = site.make("v1", "ServiceAccount", "narrow", json!({})).await;
    let rule = json!({
        "apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["a", "b"], "verbs": verbs,
    });
    site.make("rbac.authorization.k8s.io/v1", "Role", "narrow", json!({"rules": [rule]})).await;
    let subject = json!({"kind": "ServiceAccount", "name": "narrow", "namespace": site.namespace});
    let binding = json!({"roleRef": {"kind": "Role", "name": "narrow"}, "subjects": [subject]});
    site.make("rbac.authorization.k8s.io/v1", "RoleBinding", "narrow", binding).await;

    let token = site.kube.request("POST", &format!("{account}/token"), &json!({})).await.unwrap();
    let mut kubeconfig = site.kube.kubeconfig_json();
    kubeconfig["users"][0]["user"] =
        json!({"token": serde_json::from_str::<Value>(&token).unwrap()["status"]["token"]});
    site.serve_with(&kubeconfig, &[]).await;
    let check = json!({"targets": [site.target("cm/a", json!({}))]});
    eventually("the role to apply", async || {
        site.try_call("Check", vec![check.clone()]).await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn an_account_that_may_read_only_named_objects_can_wait_and_a_denial_is_not_absence() {
    for verbs in [&["get", "list", "watch"][..], &["get", "list"], &["get"]] {
        let Some(mut site) = Site::new().await else { return };
        restrict(&mut site, verbs).await;
        let mut waits = [site.wait("cm/a", json!({})).await, site.wait("cm/b", json!({})).await];
        for wait in &mut waits {
            wait.until("NotFound").await;
            wait.heartbeats(3).await;
        }
        for (name, wait) in ["b", "a"].into_iter().zip(waits.into_iter().rev()) {
            site.make("v1", "ConfigMap", name, json!({})).await;
            wait.end().await.success();
        }

        for changes in [json!({}), json!({"deleted": true})] {
            site.wait("cm/c", changes)
                .await
                .end()
                .await
                .failure(Code::PermissionDenied, "CLUSTER_FORBIDDEN")
                .mentions(&["configmaps"]);
        }
        let selection =
            merged(site.target("cm", json!({})), json!({"kubernetes": {"selector": "a=b"}}));
        site.refusal("Check", json!({"targets": [selection]}))
            .await
            .is(Code::PermissionDenied, "CLUSTER_FORBIDDEN");
    }
}

#[tokio::test]
async fn a_server_without_aggregated_discovery_resolves_the_same_spellings() {
    let Some(mut site) = Site::new().await else { return };
    let front = Front::before(&mut site).await;
    front.faults.lock().old_discovery = true;
    for (spelling, api_version) in [
        ("cm", "v1"),
        ("deploy", "apps/v1"),
        ("clusters.eks.aws.upbound.io", "eks.aws.upbound.io/v1beta2"),
    ] {
        assert_eq!(
            site.check(&format!("{spelling}/x"), json!({})).await["objects"][0]["api_version"],
            api_version
        );
    }
}
