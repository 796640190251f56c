//! The service around the adaptors: imports, validation, the command line, and crashes.

use std::fs;

use serde_json::{Value, json};
use tonic::Code;

use super::{request, server_with};
use crate::support::kube::ControlPlane;
use crate::support::{Page, Server, Web, assert_mentions, merged};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/topology/adt.yaml");

fn importing(url: &str) -> Value {
    let template = json!({"tosca_definitions_version": "tosca_simple_yaml_1_3", "imports": [url], "topology_template": {"node_templates": {}}});
    json!({"template": {"yaml": template.to_string()}})
}

#[tokio::test]
async fn imports_come_only_from_the_map_and_allowed_prefixes_and_are_cached() {
    let (web, folder) = (Web::plain().await, tempfile::tempdir().unwrap());
    let types = include_str!("../../../examples/topology/types.yaml");
    let map = folder.path().join("urls.json");
    fs::write(&map, json!({web.url("/mapped.yaml"): "local.yaml"}).to_string()).unwrap();
    fs::write(folder.path().join("local.yaml"), types).unwrap();
    let (server, _file) =
        server_with(json!({"import_map": map, "import_prefixes": [web.url("/types")]}), &[]).await;

    let allowed = web.file("/types/a.yaml", types);
    for url in [&allowed, &allowed, &web.url("/mapped.yaml")] {
        server.call("TranslateTopology", importing(url)).await;
    }
    let outside = web.file("/private/a.yaml", types);
    for url in [&outside, &web.serve("/types/moved.yaml", Page::Redirect(outside.clone()))] {
        let refusal = server.refusal("TranslateTopology", importing(url)).await;
        refusal
            .is(Code::InvalidArgument, "INVALID_TEMPLATE")
            .mentions(&["topologies.import_prefixes", &web.url("/private/")]);
    }
    assert_eq!(
        Vec::from_iter(web.visits().into_iter().map(|it| it.target)),
        ["/types/a.yaml", "/types/moved.yaml"]
    );
    let local = folder.path().join("local.yaml").display().to_string();
    for path in [format!("file://{local}"), local] {
        server
            .refusal("TranslateTopology", importing(&path))
            .await
            .is(Code::InvalidArgument, "INVALID_TEMPLATE");
    }
}

#[tokio::test]
async fn validation_reports_all_findings_together() {
    let server = Server::start(&[]).await;
    let nodes = json!({"node_templates": {"a": {"type": "no.Such"}, "b": {"type": "nor.This"}}});
    let verdict = server.call("ValidateTopology", request("app", nodes)).await;
    assert_eq!(verdict["valid"], false);
    assert_mentions(&verdict["errors"].to_string(), &["no.Such", "nor.This"]);
    assert_mentions(
        &server.cli_ok(&["topology", "validate", EXAMPLE, "--offline"]).await,
        &["is valid"],
    );
}

#[tokio::test]
async fn the_example_is_deployed_through_a_crash_and_removed_from_the_command_line() {
    let Some(plane) = ControlPlane::shared().await else { return };
    let kube = plane.admin().await;
    let namespace = kube.namespace().await;
    let mut config = kube.kubeconfig_json();
    config["contexts"][0]["context"] =
        merged(config["contexts"][0]["context"].take(), json!({"namespace": namespace}));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config.to_string()).unwrap();
    let mut server = Server::start(&["--kubeconfig", file.path().to_str().unwrap()]).await;
    let deployments = async || {
        kube.get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments")).await["items"]
            .as_array()
            .unwrap()
            .len()
    };

    assert_mentions(
        &server.cli_ok(&["topology", "deploy", "shop", EXAMPLE, "--dry-run"]).await,
        &["would", "kubernetes"],
    );
    assert_eq!(
        (deployments().await, server.call("ListTopologies", json!({})).await["topologies"].take()),
        (0, json!([]))
    );

    // With no kubelet it never gets ready, so the cancel must undo it, in another process.
    let started =
        server.cli_ok(&["topology", "deploy", "shop", EXAMPLE, "--detach", "-o", "json"]).await;
    let id = serde_json::from_str::<Value>(&started).unwrap()["operationId"]
        .as_str()
        .unwrap()
        .to_owned();
    server.watch(&id, 0).await.until("VERDICT_PROGRESSING").await;
    server.crash_and_restart().await;
    assert_ne!(deployments().await, 0);
    server.call("CancelOperation", json!({"id": id})).await;
    server
        .watch(&id, 0)
        .await
        .end()
        .await
        .failure(Code::Cancelled, "CANCELLED")
        .mentions(&["has been removed"]);
    assert_eq!(deployments().await, 0);

    server.cli_ok(&["topology", "deploy", "shop", EXAMPLE, "--no-wait"]).await;
    assert_mentions(
        &server.cli_error(&["topology", "deploy", "shop", EXAMPLE]).await,
        &["TOPOLOGY_EXISTS"],
    );
    assert_mentions(
        &server.cli_ok(&["topology", "update", "shop", EXAMPLE]).await,
        &["No changes."],
    );
    assert_mentions(
        &server.cli_ok(&["topology", "status", "shop"]).await,
        &["deployed", "kubernetes", "OUTPUT"],
    );
    assert_mentions(&server.cli_ok(&["topology", "query", "shop"]).await, &["/TCP"]);
    assert_mentions(&server.cli_ok(&["topology", "list"]).await, &["shop"]);
    server.cli_ok(&["topology", "undeploy", "shop"]).await;
    assert_eq!(deployments().await, 0);
}

#[tokio::test]
async fn a_viewer_gets_a_topologys_state_without_its_outputs() {
    let caller =
        |role: &str| json!({"name": role, "role": role, "token": format!("the-{role}s-token")});
    let config = tempfile::NamedTempFile::new().unwrap();
    let access = json!({"access": {"callers": [caller("viewer"), caller("operator")]}});
    fs::write(&config, access.to_string()).unwrap();
    let server = Server::start(&["--config", config.path().to_str().unwrap()]).await;
    let [viewer, operator] = ["viewer", "operator"]
        .map(|role| server.with_header("authorization", &format!("Bearer the-{role}s-token")));
    let topology = json!({"node_templates": {}, "outputs": {"word": {"value": "hush"}}});
    operator.succeed("DeployTopology", request("app", topology)).await;

    let name = json!({"name": "app"});
    let seen = operator.call("GetTopology", name.clone()).await.to_string();
    assert_mentions(&seen, &["hush"]);
    let seen = viewer.call("GetTopology", name).await.to_string();
    assert!(seen.contains("app") && !seen.contains("hush"), "{seen}");
}
