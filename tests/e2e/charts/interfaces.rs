//! How callers reach charts: the fields of the API, the command line, and a server without Helm.

use serde_json::json;
use tonic::Code;

use super::*;
use crate::support::{assert_mentions, probe_bundle};

#[tokio::test]
async fn each_back_end_refuses_the_others_fields_by_name_and_they_share_one_list() {
    let Some(yard) = Yard::with_flags(&["--sandbox"]).await else { return };
    let bundle = probe_bundle("applications: {db: {charm: ./probe, num_units: 1}}");
    let of_juju = json!({"name": "db", "source": bundle, "wait": {"skip": true}});
    yard.succeed("Install", of_juju.clone()).await;
    yard.install(&[echo()], json!({})).await.end().await.success();
    let new_chart = yard.request(chart("1.0.0", &[]), json!({"name": "new"}));
    let (new_bundle, web, db) = (
        merged(of_juju.clone(), json!({"name": "new"})),
        json!({"name": "web"}),
        json!({"name": "db"}),
    );
    let action = json!([{"application": "a", "action": "b"}]);
    for (rpc, request, field, value) in [
        ("Install", &new_chart, "controller", json!("sandbox")),
        ("Install", &new_chart, "model", json!("m")),
        ("Install", &new_chart, "cloud", json!("c")),
        ("Install", &new_chart, "region", json!("r")),
        ("Install", &new_chart, "credential", json!("c")),
        ("Install", &new_chart, "model_config", json!({"a": "b"})),
        ("Install", &new_chart, "trust", json!(true)),
        ("Install", &new_chart, "parameters", json!({"a": {"scale": 1}})),
        ("Install", &new_chart, "source.overlays", json!([{"yaml": "a: 1"}])),
        ("Install", &new_chart, "wait.accept", json!(["WORKLOAD_STATE_BLOCKED"])),
        ("Install", &new_chart, "wait.error_grace", json!("1s")),
        ("Install", &new_chart, "release", json!("a".repeat(54))),
        ("Upgrade", &web, "prune", json!(true)),
        ("Upgrade", &web, "converge", json!(true)),
        ("Upgrade", &web, "force", json!(true)),
        ("Upgrade", &web, "before", action),
        ("Upgrade", &web, "source", json!({"bundle_yaml": "applications: {}"})),
        ("Rollback", &web, "keep_applications", json!(true)),
        ("Install", &new_bundle, "namespace", json!("n")),
        ("Install", &new_bundle, "values", json!({"a": 1})),
        ("Upgrade", &db, "value_paths", json!({"a": 1})),
        ("Upgrade", &db, "chart_options", json!({"skip_schema_validation": true})),
        ("Rollback", &db, "recover", json!(true)),
    ] {
        let nested = field.rsplit('.').fold(value, |inner, key| json!({key: inner}));
        let refusal = yard.refusal(rpc, merged(request.clone(), nested)).await;
        assert_eq!(
            (&*refusal.reason, refusal.field.as_deref()),
            ("INVALID_FIELD", Some(field)),
            "{refusal:?}"
        );
    }
    let as_chart = json!({"name": "db", "source": chart("1.0.0", &[])});
    yard.refusal("Upgrade", as_chart.clone()).await.mentions(&["it is a Helm chart"]);
    yard.refusal("Install", as_chart).await.is(Code::AlreadyExists, "INSTANCE_EXISTS");
    yard.refusal("Install", merged(of_juju, web)).await.is(Code::AlreadyExists, "INSTANCE_EXISTS");

    let first = yard.call("ListInstances", json!({"page_size": 1})).await;
    let second = yard.call("ListInstances", json!({"page_token": first["next_page_token"]})).await;
    let on_cluster = yard.call("ListInstances", json!({"cluster": "default"})).await;
    assert_eq!(
        [first, second, on_cluster].map(|page| texts(&page["instances"], "name")),
        [["db"], ["web"], ["web"]]
    );
}

#[tokio::test]
async fn without_helm_the_server_says_what_to_install_and_still_reads_releases() {
    let Some(yard) = Yard::with_flags(&["--helm", "no-such-helm"]).await else { return };
    let request = yard.request(chart("1.0.0", &[echo()]), json!({}));
    let refusal = yard.refusal("Install", request.clone()).await;
    refusal.is(Code::FailedPrecondition, "TOOL_UNUSABLE").mentions(&[
        "Helm 4",
        "kubernetes-helm",
        "--helm",
    ]);
    let inspected =
        yard.call("Inspect", json!({"source": request["source"]})).await["chart"].take();
    assert_eq!(
        (&inspected["chart"]["app_version"], &inspected["values"]),
        (&json!("7"), &json!({"edition": "v1.0.0"}))
    );

    yard.helm(&["install", "web", folder("1.0.0", &[echo()]).path().to_str().unwrap()]).await;
    yard.succeed("Adopt", json!({"name": "web", "namespace": yard.namespace})).await;
    assert_eq!(yard.status().await["ready"], true);
}

#[tokio::test]
async fn the_command_line_drives_a_chart() {
    let Some(yard) = Yard::new().await else { return };
    let chart = folder("1.0.0", &[echo()]);
    let within = |name: &str| chart.path().join(name).to_str().unwrap().to_owned();
    std::fs::write(within(".helmignore"), "outside\nprod.yaml\n").unwrap();
    std::os::unix::fs::symlink("/etc/hostname", within("outside")).unwrap();
    std::fs::write(within("prod.yaml"), "\u{feff}size: large\r\n").unwrap();
    let (source, values) = (within(""), within("prod.yaml"));
    assert_mentions(&yard.cli_ok(&["inspect", &source]).await, &["app", "1.0.0", "# Defaults."]);
    let install = [
        "install",
        "web",
        &source,
        "-n",
        &yard.namespace,
        "-f",
        &values,
        "--set",
        "count=2",
        "--set-string",
        "id=2",
    ];
    assert_mentions(&yard.cli_ok(&install).await, &["Installed web in release", "as revision 1"]);
    yard.cli_ok(&["upgrade", "web", "--set", "a.on=true"]).await;
    assert_eq!(
        echoed(&yard).await,
        json!({"edition": "v1.0.0", "size": "large", "count": 2, "id": "2", "a": {"on": true}})
    );
    for (command, parts) in [
        (&["status", "web"][..], &["revision 2", "ready", "ConfigMap/values"][..]),
        (&["list"], &["web", "app-1.0.0"]),
        (&["history", "web"], &["2*", "upgrade (app-1.0.0)"]),
        (&["history", "web", "--values", "1"], &["size: large"]),
        (&["releases", "--namespace", &yard.namespace], &["web", "deployed"]),
        (&["rollback", "web", "--dry-run"], &["change ConfigMap/values: data.json"]),
        (&["uninstall", "web"], &["is gone"]),
    ] {
        assert_mentions(&yard.cli_ok(command).await, parts);
    }
}
