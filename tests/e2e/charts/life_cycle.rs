use serde_json::{Value, json};
use tonic::Code;

use super::*;
use crate::support::assert_mentions;

#[tokio::test]
async fn a_chart_is_installed_upgraded_rolled_back_and_removed_with_no_controller() {
    let Some(mut yard) = Yard::new().await else { return };
    yard.namespace += "-new";
    let service = object("v1", "Service", "web", json!({"spec": {"ports": [{"port": 80}]}}));
    let first = [deployment("web"), service, config_map("old", "1")];
    let mut install = yard.install(&first, json!({"labels": {"team": "shop"}})).await;
    install.until("waiting for deployments.apps/web").await;
    assert_mentions(
        &yard.status().await["outstanding"].to_string(),
        &["being installed", "Deployment/web"],
    );
    yard.roll_out("web").await;
    let installed = install.end().await.success()["install"].take();
    let instance = &installed["instance"];
    assert_eq!(
        (&instance["revision"], &instance["chart"]["version"]),
        (&json!(1), &json!("1.0.0"))
    );
    assert_eq!((&instance["cluster"], &instance["release"]), (&json!("default"), &json!("web")));
    assert_eq!(installed["changes"].as_array().unwrap().len(), 3);

    let status = yard.status().await;
    assert_eq!(
        (&status["ready"], &status["drift"], &status["drift_error"]),
        (&json!(true), &json!([]), &json!(""))
    );
    assert_eq!(texts(&status["objects"], "kind"), ["ConfigMap", "Service", "Deployment"]);
    yard.kube
        .create(&yard.path("services"), "other", json!({"spec": {"ports": [{"port": 1}]}}))
        .await;
    let services = yard.call("ListInstanceServices", json!({"name": "web"})).await;
    assert_eq!(texts(&services["services"], "name"), ["web"]);
    yard.succeed("SetInstanceLabels", json!({"name": "web", "labels": {"tier": "front"}})).await;
    let listed = yard.call("ListInstances", json!({"selector": "team=shop,tier=front"})).await;
    assert_eq!(listed["instances"][0]["readiness"]["ready"], true);
    assert_eq!(
        yard.call("ListInstances", json!({"selector": "!team"})).await["instances"],
        json!([])
    );

    let second = [first[0].clone(), config_map("new", "2")];
    let stale = json!({"name": "web", "expected_revision": 7});
    yard.refusal("Upgrade", stale).await.is(Code::Aborted, "REVISION_MISMATCH");
    let upgraded =
        yard.upgrade(&second, json!({"expected_revision": 1})).await.end().await.success();
    let changes = texts(&upgraded["upgrade"]["changes"], "description");
    assert_eq!(changes, ["add ConfigMap/new", "remove ConfigMap/old", "remove Service/web"]);
    assert_eq!(yard.names("configmaps").await, ["new"]);

    yard.succeed("Rollback", json!({"name": "web"})).await;
    assert_eq!(yard.names("configmaps").await, ["old"]);
    assert_eq!(yard.revisions().await, ["install applied", "upgrade applied", "rollback applied"]);
    yard.refusal("Rollback", json!({"name": "web", "revision": 9}))
        .await
        .mentions(&["it has: 1, 2, 3"]);

    assert_eq!(yard.succeed("Uninstall", json!({"name": "web"})).await["uninstall"]["gone"], true);
    for plural in ["configmaps", "deployments", "secrets"] {
        assert_eq!(yard.names(plural).await, [""; 0]);
    }
    yard.refusal("GetInstanceStatus", json!({"name": "web"}))
        .await
        .is(Code::NotFound, "INSTANCE_NOT_FOUND");
    eventually("Helm's folders to go", async || {
        yard.state_dir().join("helm").read_dir().unwrap().count() == 0
    })
    .await;
}

#[tokio::test]
async fn values_apply_in_order_and_are_kept_beneath_a_new_charts_defaults() {
    let Some(yard) = Yard::new().await else { return };
    let awkward = json!([
        "yes", "007", "1e3", "0x1F", "~", "", " a ", "a: b\n---\n- c\n", "{{ fail \"x\" }}", "é\u{85}\u{2028}\u{7f}\t",
        "2026-01-01", "1_000", "1:30", "<<", {"<<": "x", "y": "n", "1": 2.5},
    ]);
    let given = json!({
        "value_files": [{"yaml": "a: {b: 1, c: 1, d: 1, e: 1}"}, {"yaml": "a: {c: 2, d: 2, e: 2}"}],
        "values": {"a": {"d": 3, "e": 3}, "awkward": awkward},
        "value_paths": {"a.e": 4, "hosts[0].name": "x"},
    });
    yard.install(&[echo()], given).await.end().await.success();
    let mut expected = json!({"edition": "v1.0.0", "a": {"b": 1, "c": 2, "d": 3, "e": 4}, "awkward": awkward, "hosts": [{"name": "x"}]});
    assert_eq!(echoed(&yard).await, expected);

    yard.succeed("Upgrade", json!({"name": "web", "value_paths": {"a.b": 5}})).await;
    yard.upgrade(&[echo()], json!({"keep_parameters": true, "values": {"f": true}}))
        .await
        .end()
        .await
        .success();
    expected = merged(expected, json!({"edition": "v2.0.0", "a": {"b": 5}, "f": true}));
    assert_eq!(echoed(&yard).await, expected);
    let kept = yard.call("GetRevision", json!({"name": "web"})).await;
    assert_eq!((&kept["values"]["f"], kept["values"].get("edition")), (&json!(true), None));

    let dropped =
        yard.upgrade(&[echo()], json!({"values": {"edition": null, "f": 1}})).await.end().await;
    assert_mentions(&dropped.log().concat(), &["drops earlier values: a, awkward, hosts"]);
    assert_eq!(echoed(&yard).await, json!({"f": 1}));

    let broken = json!({"name": "web", "value_files": [{"yaml": "a: 1\nb: [hunter2\nc: 2", "path": "prod.yaml"}]});
    let refusal = yard.refusal("Upgrade", broken).await;
    assert!(!refusal.mentions(&["prod.yaml", "line"]).message.contains("hunter2"));
}

#[tokio::test]
async fn a_dry_run_lists_objects_and_fields_and_never_a_secrets_data() {
    let Some(mut yard) = Yard::new().await else { return };
    yard.namespace += "-new";
    let secret =
        |word: &str| object("v1", "Secret", "login", json!({"stringData": {"word": word}}));
    let first = [secret("first-word"), config_map("a", "one"), config_map("b", "")];
    let planned = yard.install(&first, json!({"dry_run": true})).await.end().await.success();
    assert_eq!(
        texts(&planned["install"]["changes"], "subject"),
        ["Secret/login", "ConfigMap/a", "ConfigMap/b"]
    );
    let namespace = format!("/api/v1/namespaces/{}", yard.namespace);
    assert!(yard.kube.request("GET", &namespace, &Value::Null).await.is_err());
    yard.install(&first, json!({})).await.end().await.success();

    let second = [secret("second-word"), config_map("a", "two"), hook("migrate", "pre-upgrade")];
    let ended =
        yard.upgrade(&second, json!({"dry_run": true, "show_values": true})).await.end().await;
    let changes = ended.success()["upgrade"]["changes"].take();
    let expected = [
        "run the pre-upgrade hook Job/migrate",
        "change Secret/login: data.word",
        "change ConfigMap/a: data.text",
        "remove ConfigMap/b",
    ];
    assert_eq!(texts(&changes, "description"), expected);
    assert_eq!(changes[1]["values"], json!([]));
    assert_eq!(
        changes[2]["values"],
        json!([{"key": "data.text", "old_value": "one", "new_value": "two"}])
    );
    let revision = yard.call("GetRevision", json!({"name": "web"})).await;
    assert_eq!(revision["objects"][0]["stringData"], json!({"word": null}));
    let told = json!([ended.events, revision]).to_string();
    assert!(
        ["first-word", "second-word", "Zmlyc3Q", "c2Vjb25k"].iter().all(|it| !told.contains(it))
    );
    assert_eq!((yard.helm_history().await.len(), yard.names("jobs").await.len()), (1, 0));
}

#[tokio::test]
async fn an_atomic_change_that_fails_is_undone() {
    let Some(yard) = Yard::new().await else { return };
    let doomed = [config_map("a", "bad"), job("work")];
    let install = yard.install(&doomed, json!({"atomic": true})).await;
    yard.end_job("work", false).await;
    install
        .end()
        .await
        .failure(Code::FailedPrecondition, "OBJECT_FAILED")
        .mentions(&["has been removed"]);
    assert_eq!(
        [yard.names("configmaps").await, yard.names("jobs").await, yard.names("secrets").await]
            .concat(),
        [""; 0]
    );

    yard.install(&[config_map("a", "first")], json!({})).await.end().await.success();
    yard.upgrade(&[config_map("a", "good")], json!({})).await.end().await.success();
    let upgrade = yard.upgrade(&doomed, json!({"atomic": true})).await;
    yard.end_job("work", false).await;
    let ended = upgrade.end().await;
    let failure = ended.failure(Code::FailedPrecondition, "OBJECT_FAILED");
    assert_eq!((&*failure.metadata["undone"], &*failure.metadata["ready"]), ("true", "true"));
    assert_eq!(yard.awaited("configmaps/a").await["data"]["text"], "good");
    assert_eq!((yard.names("jobs").await.len(), &yard.status().await["ready"]), (0, &json!(true)));
    assert_eq!(yard.revisions().await[2..], ["upgrade undone", "rollback applied"]);

    // What was undone is no change, so going back is going to the revision before the good one.
    yard.succeed("Rollback", json!({"name": "web"})).await;
    assert_eq!(yard.awaited("configmaps/a").await["data"]["text"], "first");
}

#[tokio::test]
async fn a_chart_that_does_not_render_changes_nothing_and_a_failed_install_can_be_tried_again() {
    let Some(yard) = Yard::new().await else { return };
    let unrenderable = [json!("{{ required \"set a host\" .Values.host }}")];
    let ended = yard.install(&unrenderable, json!({})).await.end().await;
    ended
        .failure(Code::FailedPrecondition, "TOOL_FAILED")
        .mentions(&["set a host", "No release was made"]);
    assert_eq!(yard.call("ListInstances", json!({})).await["instances"], json!([]));

    let seed =
        annotated(config_map("seed", "{{ .Release.IsInstall }}"), "helm.sh/hook", "post-install");
    let install = yard.install(&[job("work"), seed.clone()], json!({})).await;
    yard.end_job("work", false).await;
    install.end().await.failure(Code::FailedPrecondition, "OBJECT_FAILED");
    assert_eq!(
        (yard.helm_history().await, yard.find("configmaps/seed").await),
        (vec!["failed".into()], None)
    );
    yard.upgrade(&[seed], json!({})).await.end().await.success();
    assert_eq!(yard.awaited("configmaps/seed").await["data"]["text"], "true");
    assert_eq!(yard.names("jobs").await, [""; 0]);

    let ended = yard.upgrade(&unrenderable, json!({})).await.end().await;
    ended.failure(Code::FailedPrecondition, "TOOL_FAILED").mentions(&["was not changed"]);
    assert_eq!(yard.status().await["ready"], true);
}

#[tokio::test]
async fn the_last_good_revision_outlives_any_number_of_failed_ones() {
    let Some(yard) = Yard::new().await else { return };
    yard.install(&[config_map("a", "good")], json!({})).await.end().await.success();
    let invalid = merged(config_map("hook", ""), json!({"data": {"no key": ""}}));
    let objects = [config_map("a", "bad"), annotated(invalid, "helm.sh/hook", "pre-upgrade")];
    for _ in 0..31 {
        assert!(yard.upgrade(&objects, json!({})).await.end().await.outcome["error"].is_object());
    }
    let objects = [config_map("a", "next"), hook("never", "pre-install")];
    yard.upgrade(&objects, json!({})).await.end().await.success();
    yard.succeed("Rollback", json!({"name": "web"})).await;
    assert_eq!(yard.awaited("configmaps/a").await["data"]["text"], "good");
}

#[tokio::test]
async fn a_definition_is_made_once_and_never_overwritten() {
    let Some(yard) = Yard::new().await else { return };
    let group = format!("{}.example.com", yard.namespace);
    let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/things.{group}");
    let source = |edition: &str| {
        let definition = annotated(definition(&group), "edition", edition).to_string();
        let thing = object(&format!("{group}/v1"), "Thing", edition, json!({}));
        chart_with(&[thing], &[("crds/thing.yaml", &definition)])
    };
    for name in ["first", "second"] {
        let more = json!({"name": name, "chart_options": {"no_wait_for": ["thing"]}});
        yard.succeed("Install", yard.request(source(name), more)).await;
        assert_eq!(yard.call("GetInstanceStatus", json!({"name": name})).await["ready"], true);
    }
    assert_eq!(yard.kube.get(&path).await["metadata"]["annotations"]["edition"], "first");
}

#[tokio::test]
async fn labels_and_a_node_selector_reach_every_pod_and_outlast_an_upgrade() {
    let Some(yard) = Yard::new().await else { return };
    let options = json!({"object_labels": {"owner": "007"}, "node_selector": {"zone": "true"}});
    let more = json!({"chart_options": options, "wait": {"skip": true}});
    let install =
        yard.install(&[deployment("web"), echo(), hook("check", "post-install")], more).await;
    yard.end_job("check", true).await;
    install.end().await.success();
    yard.succeed("Upgrade", json!({"name": "web", "values": {"a": 1}, "wait": {"skip": true}}))
        .await;
    for object in ["deployments/web", "jobs/check"] {
        let object = yard.awaited(object).await;
        let pod = &object["spec"]["template"];
        assert_eq!(
            [&object, pod].map(|it| it["metadata"]["labels"]["owner"].as_str()),
            [Some("007"); 2]
        );
        assert_eq!(pod["spec"]["nodeSelector"], json!({"zone": "true"}));
    }
}

#[tokio::test]
async fn only_the_last_ten_revisions_are_kept() {
    let Some(yard) = Yard::new().await else { return };
    yard.install(&[echo()], json!({})).await.end().await.success();
    for count in 0..11 {
        yard.succeed("Upgrade", json!({"name": "web", "values": {"count": count}})).await;
    }
    let listed = yard.call("ListRevisions", json!({"name": "web"})).await;
    assert_eq!(
        (yard.helm_history().await.len(), &listed["revisions"][0]["number"]),
        (10, &json!(3))
    );
}
