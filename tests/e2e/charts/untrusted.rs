//! What a chart may try, and is kept from. Every address and file here is the test's own.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tonic::Code;

use super::crashes::helm_of;
use super::*;
use crate::access::{Files, caller};
use crate::support::{Web, assert_mentions};

#[tokio::test]
async fn a_chart_reads_no_file_fetches_no_url_and_runs_nothing() {
    let Some(yard) = Yard::new().await else { return };
    let (web, files) = (Web::plain().await, Files::new());
    let (url, file) = (
        web.file("/schema.json", "{}"),
        files.write("private.json", r#"{"const": "private-text"}"#),
    );
    for schema in
        [json!({"$ref": url}), json!({"$ref": format!("file://{file}")}), json!({"$schema": url})]
    {
        let source = chart_with(&[echo()], &[("values.schema.json", &schema.to_string())]);
        let refusal = yard.refusal("Install", yard.request(source.clone(), json!({}))).await;
        refusal
            .is(Code::InvalidArgument, "INVALID_SOURCE")
            .mentions(&["values.schema.json", "skip_schema_validation"]);
        let unchecked = json!({"dry_run": true, "chart_options": {"skip_schema_validation": true}});
        yard.succeed("Install", yard.request(source, unchecked)).await;
    }

    let linking = folder("1.0.0", &[config_map("a", "{{ .Files.Get \"link\" }}")]);
    std::os::unix::fs::symlink(&file, linking.path().join("link")).unwrap();
    let complaint = yard
        .cli_error(&["install", "web", linking.path().to_str().unwrap(), "-n", &yard.namespace])
        .await;
    assert_mentions(&complaint, &["link", "replace it with a copy"]);

    let fails = async |source, parts: &[&str]| {
        let ended = yard.start("Install", yard.request(source, json!({}))).await.end().await;
        ended.failure(Code::FailedPrecondition, "TOOL_FAILED").mentions(parts);
    };
    let needy = format!(
        "apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies: [{{name: db, version: 1.0.0, repository: '{}'}}]",
        web.url("/")
    );
    fails(json!({"archive": zip_of(&[("Chart.yaml", needy)])}), &["missing", "db"]).await;
    fails(chart("1.0.0", &[config_map("a", "{{ env \"HOME\" }}")]), &["\"env\" not defined"]).await;
    fails(chart_with(&[], &[("values.schema.json", r#"{"required": ["host"]}"#)]), &["host"]).await;

    let marker = files.path("ran");
    let plugin = format!(
        "name: amend\nversion: 1.0.0\ncommand: touch {marker}\nhooks: {{install: touch {marker}}}"
    );
    let prying = format!(
        "[{{{{ getHostByName \"localhost\" }}}}{{{{ .Files.Get \"../kubeconfig\" }}}}{{{{ .Files.Get \"{file}\" }}}}]"
    );
    let source = chart_with(
        &[config_map("a", &prying)],
        &[("plugin.yaml", &plugin), ("plugins/amend/plugin.yaml", &plugin)],
    );
    yard.succeed(
        "Install",
        yard.request(source, json!({"chart_options": {"object_labels": {"a": "b"}}})),
    )
    .await;
    assert_eq!(yard.awaited("configmaps/a").await["data"]["text"], "[]");
    assert!(web.visits().is_empty() && !std::path::Path::new(&marker).exists());
}

#[tokio::test]
async fn a_chart_cannot_exhaust_the_servers_memory() {
    let Some(yard) = Yard::new().await else { return };
    let before = yard.mebibytes("VmHWM");
    let ended =
        yard.install(&[json!("# {{ len (until 200000000) }}")], json!({})).await.end().await;
    ended
        .failure(Code::ResourceExhausted, "LIMIT_EXCEEDED")
        .mentions(&["512 MiB", "--helm-memory-mib"]);

    let large = "0".repeat(6 << 20);
    let refusal = yard
        .refusal("Install", yard.request(chart_with(&[], &[("large", &large)]), json!({})))
        .await;
    refusal.is(Code::InvalidArgument, "INVALID_SOURCE").mentions(&["large", "limit"]);
    assert!(yard.mebibytes("VmHWM") < before + 100);
    yard.install(&[echo()], json!({})).await.end().await.success();
}

#[tokio::test]
async fn values_and_credentials_reach_no_command_line_file_log_or_event() {
    let Some(yard) = Yard::new().await else { return };
    let word = "correct-horse-battery";
    let values = json!({"values": {"word": word}, "value_paths": {"again": word}});
    let quoting =
        [json!("{{ fail (printf \"bad %s or %s\" .Values.word (b64enc .Values.word)) }}")];
    let failed = yard.install(&quoting, values.clone()).await.end().await;
    failed
        .failure(Code::FailedPrecondition, "TOOL_FAILED")
        .mentions(&["bad [redacted] or [redacted]"]);

    let invalid = object(
        "v1",
        "ConfigMap",
        "a",
        json!({"metadata": {"labels": {"a": "{{ .Values.word }}!"}}}),
    );
    let mut install = yard.install(&[hook("first", "pre-install"), invalid], values).await;
    install.until("waiting for jobs.batch/first").await;
    let helm = helm_of(&yard).unwrap();
    let mut seen = Vec::from(
        ["cmdline", "environ", "cwd/kubeconfig"]
            .map(|it| std::fs::read_to_string(format!("/proc/{helm}/{it}")).unwrap()),
    );
    let gate: Value = seen[2].parse().unwrap();
    let gate = gate["clusters"][0]["cluster"]["server"].as_str().unwrap().to_owned();
    assert!(gate.starts_with("http://127.0.0.1:") && !seen[2].contains("user"));
    yard.end_job("first", true).await;
    let ended = install.end().await;
    ended.failure(Code::FailedPrecondition, "TOOL_FAILED").mentions(&["[redacted]!"]);
    let listed = yard.call("ListRevisions", json!({"name": "web"})).await;
    seen.extend([
        json!([failed.events, ended.events, listed, yard.status().await]).to_string(),
        yard.log(),
    ]);
    for text in &seen {
        assert!(!text.contains(word) && !text.contains(&BASE64_STANDARD.encode(word)), "{text}");
    }
    assert!(!seen[3..].concat().contains(gate.rsplit('/').next().unwrap()));
}

#[tokio::test]
async fn a_tenants_chart_makes_and_looks_up_nothing_outside_its_namespaces() {
    let Some(plane) = Yard::new().await else { return };
    let (own, other) = (&plane.namespace, plane.kube.namespace().await);
    let files = Files::new();
    let callers = [
        caller("tenant", "operator", json!({"namespaces": [own, "web*"]})),
        caller("admin", "admin", json!({})),
    ];
    let flags = ["--kubeconfig", plane.kube.kubeconfig.to_str().unwrap()];
    let server = files.serve(json!({"callers": callers}), &flags).await;
    let (tenant, admin) = (server.by("tenant"), server.by("admin"));
    let elsewhere = |object| merged(object, json!({"metadata": {"namespace": other}}));
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", own, json!({}));
    let looking = |what: &str| config_map("a", &format!("{{{{ len (lookup {what}) }}}}"));
    let definition = definition(&format!("{own}.example.com")).to_string();
    for source in [
        chart("1.0.0", &[elsewhere(config_map("a", ""))]),
        chart(
            "1.0.0",
            &[object("v1", "List", "all", json!({"items": [elsewhere(config_map("a", ""))]}))],
        ),
        chart("1.0.0", &[elsewhere(hook("a", "post-delete"))]),
        chart("1.0.0", std::slice::from_ref(&role)),
        chart("1.0.0", &[annotated(role, "helm.sh/hook", "pre-install")]),
        chart("1.0.0", &[object("v1", "Namespace", "web-extra", json!({}))]),
        chart_with(&[], &[("crds/a.yaml", &definition)]),
        chart_with(
            &[],
            &[("crds/a.yaml", &object("v1", "Namespace", "web-open", json!({})).to_string())],
        ),
        chart(
            "1.0.0",
            &[looking("\"apiextensions.k8s.io/v1\" \"CustomResourceDefinition\" \"\" \"\"")],
        ),
        chart("1.0.0", &[looking(&format!("\"v1\" \"Secret\" \"{other}\" \"absent\""))]),
        chart("1.0.0", &[looking("\"v1\" \"Secret\" \"\" \"\"")]),
        chart("1.0.0", &[looking("\"v1\" \"Namespace\" \"\" \"\"")]),
    ] {
        for dry_run in [true, false] {
            let request = plane.request(source.clone(), json!({"dry_run": dry_run}));
            tenant
                .start("Install", request)
                .await
                .end()
                .await
                .failure(Code::PermissionDenied, "OUTSIDE_LIMITS");
        }
    }
    assert_eq!([plane.names("secrets").await, plane.names("configmaps").await].concat(), [""; 0]);
    let unknown = chart("1.0.0", &[object("absent.example.com/v1", "Widget", "a", json!({}))]);
    let ended = tenant.start("Install", plane.request(unknown, json!({}))).await.end().await;
    ended.failure(Code::FailedPrecondition, "TOOL_FAILED").mentions(&["Widget"]);
    let within = looking(&format!("\"v1\" \"ServiceAccount\" \"{own}\" \"default\""));
    tenant.succeed("Install", plane.request(chart("1.0.0", &[within]), json!({}))).await;
    assert_ne!(plane.awaited("configmaps/a").await["data"]["text"], "0");

    // Another's instance, under a name that the tenant could use, is as if it were absent.
    let theirs =
        json!({"name": "web-theirs", "namespace": other, "source": chart("1.0.0", &[echo()])});
    admin.succeed("Install", theirs.clone()).await;
    for rpc in [
        "GetInstanceStatus",
        "ListRevisions",
        "GetRevision",
        "ListInstanceServices",
        "Upgrade",
        "Rollback",
        "Uninstall",
        "SetInstanceLabels",
    ] {
        let answer = async |name: &str| {
            format!("{:?}", tenant.refusal(rpc, json!({"name": name})).await).replace(name, "…")
        };
        assert_eq!(answer("web-theirs").await, answer("web-absent").await);
    }
    let adoption = json!({"name": "web-mine", "namespace": other, "release": "web-theirs"});
    for (rpc, request) in
        [("Install", theirs), ("Adopt", adoption), ("ListReleases", json!({"namespace": other}))]
    {
        tenant.refusal(rpc, request).await.is(Code::PermissionDenied, "OUTSIDE_LIMITS");
    }
    for (rpc, list) in [("ListInstances", "instances"), ("ListReleases", "releases")] {
        assert_eq!(texts(&tenant.call(rpc, json!({})).await[list], "name"), ["web"]);
    }

    // What an admin added outside is not the tenant's to remove.
    let wider = chart("2.0.0", &[elsewhere(config_map("far", ""))]);
    admin.succeed("Upgrade", json!({"name": "web", "source": wider})).await;
    for rpc in ["Rollback", "Uninstall"] {
        tenant
            .refusal(rpc, json!({"name": "web"}))
            .await
            .is(Code::PermissionDenied, "OUTSIDE_LIMITS");
    }
}
