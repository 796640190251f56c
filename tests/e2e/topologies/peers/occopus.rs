use serde_json::{Value, json};
use tonic::Code::{FailedPrecondition, InvalidArgument};

use super::{Mishap, Site, merged, parsed, refusal, request, scaling};

const ATTACH: &str = "POST /infrastructures/charmline-one/attach";
const DETACH: &str = "POST /infrastructures/charmline-one/detach";
const DELETE: &str = "DELETE /infrastructures/charmline-one";

fn with_machine(site: &Site, changes: Value) -> Value {
    request("one", json!({"node_templates": {"one-vm": merged(site.machine(), changes)}}))
}

fn with_inputs(site: &Site, inputs: Value) -> Value {
    with_machine(site, json!({"interfaces": {"Occopus": {"create": {"inputs": inputs}}}}))
}

#[tokio::test]
async fn an_infrastructure_is_built_queried_rebuilt_and_deleted() {
    let site = Site::start().await;
    let Site { server, peers, .. } = &site;
    let deploy = server.start("DeployTopology", site.application("one", &[scaling("one", 3)]));
    let ended = deploy.await.end().await;
    ended.success();
    assert!(ended.log().contains(&"imported"));
    let built = parsed(&peers.state().file("built/charmline-one"));
    assert_eq!(built["nodes"][0]["scaling"], json!({"min": "1", "max": 3}));
    let machine = json!({
        "id": "one-vm-1",
        "node": "one-vm",
        "adaptor": "occopus",
        "raw_state": "ready",
        "addresses": ["127.0.0.1"],
    });
    assert_eq!(
        server.call("QueryTopology", json!({"name": "one"})).await["nodes"],
        json!([machine])
    );

    peers.calls();
    let context = json!({"cloud_config": "runcmd: ['echo $(id) ${HOME}']"});
    let changed = with_machine(&site, json!({"properties": {"context": context}}));
    server.succeed("UpdateTopology", changed).await;
    assert_eq!(
        peers.changes(),
        ["import", DETACH, "build --parallelize -i charmline-one", ATTACH, "POST /policy/stop"]
    );
    let definition = &parsed(&peers.state().file("definitions"))["node_def:one-vm"][0];
    let config = &definition["contextualisation"]["context_template"];
    assert_eq!(config, &json!({"runcmd": ["echo $(id) ${HOME}"]}));

    // An operator may have detached it, or an earlier update have failed.
    peers.state().attached.clear();
    server.succeed("UpdateTopology", site.application("one", &[])).await;
    assert!(peers.state().attached.contains("charmline-one"));

    peers.arrange(DELETE, Mishap::Answer(200, refusal("the cloud is away")));
    let ended = server.start("UndeployTopology", json!({"name": "one"})).await.end().await;
    ended.failure(FailedPrecondition, "ADAPTOR_FAILED").mentions(&["the cloud is away"]);
    site.undeploy("one").await;
    assert_eq!(peers.state().infrastructures(), [""; 0]);
}

#[tokio::test]
async fn a_command_that_fails_hangs_or_is_missing_is_named() {
    let script = |text: &str| json!(["/bin/sh", "-c", text]);
    for (settings, reason, causes) in [
        (
            json!({"build_command": script("echo no quota; exit 3")}),
            "TOOL_FAILED",
            ["status 3", "no quota"],
        ),
        (
            json!({"import_command": script("sleep 600"), "work_timeout_seconds": 1}),
            "TOOL_FAILED",
            ["import_command", "work_timeout_seconds"],
        ),
        (
            json!({"import_command": ["./no-such-program"]}),
            "TOOL_UNUSABLE",
            ["no-such-program", "occopus.import_command"],
        ),
    ] {
        let site = Site::with(json!({"occopus": settings})).await;
        let deploy = site.server.start("DeployTopology", site.application("one", &[]));
        deploy.await.end().await.failure(FailedPrecondition, reason).mentions(&causes);
        assert!(site.peers.changes().iter().all(|call| call == "import"));
    }
}

#[tokio::test]
async fn an_infrastructure_that_another_made_is_left_alone() {
    let site = Site::start().await;
    site.peers.state().add_infrastructure("charmline-one");
    let refused = site.server.refusal("DeployTopology", site.application("one", &[])).await;
    refused.is(FailedPrecondition, "TOPOLOGY_CONFLICT").mentions(&["charmline-one"]);
    assert_eq!(site.peers.changes(), [""; 0]);
}

#[tokio::test]
async fn a_template_steers_neither_occopus_nor_its_credentials() {
    let site = Site::start().await;
    let Site { server, peers, .. } = &site;
    let unlisted = format!("{}-2", peers.cloud());
    for inputs in [json!({"endpoint": unlisted}), json!({"resource": {"endpoint": unlisted}})] {
        let refused = server.refusal("DeployTopology", with_inputs(&site, inputs)).await;
        refused.is(FailedPrecondition, "TEMPLATE_NOT_ALLOWED").mentions(&["allowed_endpoints"]);
    }

    let outside = tempfile::NamedTempFile::new().unwrap();
    let with_context = |context| with_machine(&site, json!({"properties": {"context": context}}));
    for (request, cause) in [
        (with_context(json!({"path": outside.path()})), "context.path"),
        (with_context(json!({"path": "../init.yaml"})), "context.path"),
        (with_context(json!({"cloud_config": "runcmd: ['echo {{ 6 * 7 }}']"})), "Jinja"),
        (with_machine(&site, json!({"properties": {"key_name": "{% raw %}"}})), "Jinja"),
        (with_inputs(&site, json!({"health_check": {"urls": [unlisted]}})), "health_check.urls"),
    ] {
        let refused = server.refusal("DeployTopology", request).await;
        refused.is(InvalidArgument, "INVALID_TEMPLATE").mentions(&[cause]);
    }
    assert_eq!(peers.calls(), [""; 0]);
}
