//! What others have changed, and what an update would change.

use serde_json::{Value, json};

use super::{Site, container, node, of, raw};
use crate::support::{assert_mentions, merged};

fn shop(image: &str, more: Value) -> Value {
    let web = container(json!({"image": image, "ports": [{"port": 80}]}), json!({}));
    merged(of("shop", merged(json!({"web": web}), more)), json!({"skip_wait": true}))
}

fn listed(changes: &Value) -> Vec<String> {
    let line = |change: &Value| {
        let effect = change["effect"].as_str().unwrap().trim_start_matches("CHANGE_EFFECT_");
        format!("{effect} {} {}", change["object"].as_str().unwrap(), change["fields"])
    };
    let mut lines = Vec::from_iter(changes.as_array().unwrap().iter().map(line));
    lines.sort();
    lines
}

#[tokio::test]
async fn drift_is_shown_and_an_update_mends_it() {
    let Some(site) = Site::new(|_| json!({})).await else { return };
    let Site { server, kube, .. } = &site;
    let (web, service) = (site.path("deployments/web"), site.path("services/web"));
    let secret = raw("v1", "Secret", json!({"stringData": {"password": "s3cret"}}));
    let config = node("Container.Config.ConfigMap", json!({"data": {"a": "b"}}), json!({}));
    let request = shop("web:1", json!({"login": secret, "prices": config}));
    let drift = async || {
        let found = server.call("GetTopology", json!({"name": "shop", "with_drift": true})).await;
        assert_eq!(found["topology"]["drift_error"], "");
        listed(&found["topology"]["drift"])
    };
    let update =
        async || server.succeed("UpdateTopology", request.clone()).await["update_topology"].take();
    server.succeed("DeployTopology", request.clone()).await;
    kube.patch(&web, json!({"metadata": {"labels": {"team": "a"}}, "spec": {"replicas": 4}})).await;
    assert_eq!(drift().await, [""; 0]);
    assert_eq!(update().await["changed_adaptors"], json!([]));

    kube.delete(&service).await;
    kube.patch(&site.path("secrets/login"), json!({"data": {"password": "b3RoZXI="}})).await;
    let mut containers = kube.get(&web).await["spec"]["template"]["spec"]["containers"].take();
    containers[0]["image"] = "web:hotfix".into();
    kube.patch(&web, json!({"spec": {"template": {"spec": {"containers": containers}}}})).await;
    let expected = [
        "ADD Service web []",
        r#"UPDATE Deployment web ["spec.template.spec.containers[0].image"]"#,
        r#"UPDATE Secret login ["data.password"]"#,
    ];
    assert_eq!(drift().await, expected);
    let status = server.cli_ok(&["topology", "status", "shop"]).await;
    assert_mentions(&status, &["deployed, and has drifted", "+ Service web"]);

    assert_eq!(listed(&update().await["changes"]), expected);
    assert!(site.has(&service).await && drift().await.is_empty());
    assert_eq!(kube.get(&web).await["spec"]["replicas"], 4);
}

#[tokio::test]
async fn a_dry_run_lists_the_objects_and_changes_none() {
    let Some(site) = Site::new(|_| json!({})).await else { return };
    let config = |name: &str| json!({name: node("Container.Config.ConfigMap", json!({"data": {"a": "b"}}), json!({}))});
    let dry = |request| merged(request, json!({"dry_run": true}));
    let planned = site.server.succeed("DeployTopology", dry(shop("web:1", json!({})))).await;
    assert_eq!(
        listed(&planned["deploy_topology"]["changes"]),
        ["ADD Deployment web []", "ADD Service web []"]
    );

    site.server.succeed("DeployTopology", shop("web:1", config("old"))).await;
    let before = site.kube.get(&site.path("deployments/web")).await;
    let planned = site.server.succeed("UpdateTopology", dry(shop("web:2", config("new")))).await;
    let changes = listed(&planned["update_topology"]["changes"]);
    assert_eq!(changes[..2], ["ADD ConfigMap new []", "REMOVE ConfigMap old []"]);
    assert_mentions(&changes[2], &["UPDATE Deployment web", "containers[0].image"]);
    assert_eq!(site.kube.get(&site.path("deployments/web")).await, before);
    assert!(
        site.has(&site.path("configmaps/old")).await
            && !site.has(&site.path("configmaps/new")).await
    );
}
