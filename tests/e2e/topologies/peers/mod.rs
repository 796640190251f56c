//! The Occopus, Policy Keeper and security adaptors, against stand-ins for those services.

mod occopus;
mod policy_keeper;
mod security;
pub mod stand_ins;

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tonic::Code::FailedPrecondition;

use self::stand_ins::{Mishap, StandIns, refusal};
use super::{request, server_with};
use crate::support::{Server, merged};

struct Site {
    server: Server,
    peers: StandIns,
    _config: NamedTempFile,
}

impl Site {
    async fn start() -> Self {
        Self::with(json!({})).await
    }

    async fn with(adaptors: Value) -> Self {
        let peers = StandIns::start().await;
        let adaptors = merged(peers.settings(), adaptors);
        let (server, _config) = server_with(json!({"adaptors": adaptors}), &[]).await;
        Self { server, peers, _config }
    }

    fn machine(&self) -> Value {
        json!({
            "type": "tosca.nodes.MiCADO.EC2.Compute",
            "properties": {"region_name": "here", "image_id": "ami-1", "instance_type": "small"},
            "interfaces": {"Occopus": {"create": {"inputs": {"endpoint": self.peers.cloud()}}}},
        })
    }

    /// An application with one machine, `NAME-vm`.
    fn application(&self, name: &str, policies: &[Value]) -> Value {
        let nodes = json!({format!("{name}-vm"): self.machine()});
        request(name, json!({"node_templates": nodes, "policies": policies}))
    }

    async fn undeploy(&self, name: &str) {
        self.server.succeed("UndeployTopology", json!({"name": name})).await;
    }
}

fn scaling(application: &str, most: u32) -> Value {
    let properties = json!({
        "constants": {"MOST": most},
        "min_instances": "1",
        "max_instances": "{{MOST}}",
        "scaling_rule": "m_node_count = 1\n",
    });
    let (kind, targets) = ("tosca.policies.Scaling.MiCADO", [format!("{application}-vm")]);
    json!({"scalability": {"type": kind, "targets": targets, "properties": properties}})
}

fn secrets(secrets: Value) -> Value {
    let kind = "tosca.policies.Security.MiCADO.Secret.KubernetesSecretDistribution";
    json!({"secrets": {"type": kind, "properties": {"text_secrets": secrets}}})
}

fn parsed(yaml: &str) -> Value {
    serde_yaml::from_str(yaml).unwrap()
}

#[tokio::test]
async fn two_applications_live_side_by_side_and_share_nothing() {
    let site = Site::start().await;
    let Site { server, peers, .. } = &site;
    let one = site.application("one", &[scaling("one", 3), secrets(json!({"a": "first"}))]);
    server.succeed("DeployTopology", one).await;
    assert_eq!(
        peers.changes(),
        [
            "POST /v1.0/appsecrets",
            "import",
            "build --parallelize -i charmline-one",
            "POST /infrastructures/charmline-one/attach",
            "POST /policy/start",
        ]
    );

    let same_node = request("two", json!({"node_templates": {"one-vm": site.machine()}}));
    for (request, claim) in [
        (site.application("two", &[scaling("two", 3)]), "one policy"),
        (site.application("two", &[secrets(json!({"a": "second"}))]), "the secret a"),
        (same_node, "node definition one-vm"),
    ] {
        let refused = server.refusal("DeployTopology", request).await;
        refused.is(FailedPrecondition, "TOPOLOGY_CONFLICT").mentions(&[claim]);
    }
    assert_eq!(peers.changes(), [""; 0]);

    let two = site.application("two", &[secrets(json!({"b": "second"}))]);
    server.succeed("DeployTopology", two).await;
    assert_eq!(peers.state().infrastructures(), ["charmline-one", "charmline-two"]);
    peers.calls();
    site.undeploy("two").await;
    assert_eq!(
        peers.changes(),
        ["DELETE /infrastructures/charmline-two", "DELETE /v1.0/appsecrets/b"]
    );

    site.undeploy("one").await;
    let state = peers.state();
    assert!(state.policy.is_none() && state.secrets.is_empty());
    assert_eq!(state.infrastructures(), [""; 0]);
}

#[tokio::test]
async fn a_failed_deployment_undoes_only_its_own_work() {
    let site = Site::start().await;
    let Site { server, peers, .. } = &site;
    let one = site.application("one", &[secrets(json!({"a": "first"}))]);
    server.succeed("DeployTopology", one).await;
    peers.state().policy = Some("another's".into());

    let two = site.application("two", &[scaling("two", 3), secrets(json!({"b": "second"}))]);
    let ended = server.start("DeployTopology", two).await.end().await;
    ended.failure(FailedPrecondition, "ADAPTOR_FAILED").mentions(&["running already", "removed"]);
    let state = peers.state();
    assert_eq!(state.policy.as_deref(), Some("another's"));
    assert_eq!(json!(state.secrets), json!({"a": "first"}));
    assert_eq!(state.infrastructures(), ["charmline-one"]);
}

#[tokio::test]
async fn a_dry_run_and_an_unchanged_update_call_nothing() {
    let site = Site::start().await;
    let Site { server, peers, .. } = &site;
    let application = |most: u32| {
        site.application("one", &[scaling("one", most), secrets(json!({"a": most.to_string()}))])
    };
    let dry = |request| merged(request, json!({"dry_run": true}));
    server.succeed("DeployTopology", dry(application(3))).await;
    assert_eq!(peers.calls(), [""; 0]);

    server.succeed("DeployTopology", application(3)).await;
    assert!(!peers.calls().is_empty());
    server.succeed("UpdateTopology", application(3)).await;
    server.succeed("UpdateTopology", dry(application(4))).await;
    assert_eq!(peers.calls(), [""; 0]);
}

#[tokio::test]
async fn an_adaptor_must_be_configured_only_if_the_template_needs_it() {
    let site = Site::with(json!({"policy_keeper": null, "security": null})).await;
    let neither = Site::with(json!({"occopus": null})).await;
    for (site, policies, setting) in [
        (&site, vec![scaling("one", 3)], "topologies.adaptors.policy_keeper"),
        (&site, vec![secrets(json!({"a": "first"}))], "topologies.adaptors.security"),
        (&neither, vec![secrets(json!({"a": "first"}))], "topologies.adaptors.occopus"),
    ] {
        let refused =
            site.server.refusal("DeployTopology", site.application("one", &policies)).await;
        refused.is(FailedPrecondition, "ADAPTOR_NOT_CONFIGURED").mentions(&[setting]);
        assert_eq!(site.peers.calls(), [""; 0]);
    }
    site.server.succeed("DeployTopology", site.application("one", &[])).await;
    site.undeploy("one").await;
}

#[tokio::test]
async fn every_answer_is_judged_and_none_is_awaited_for_ever() {
    let site = Site::with(json!({"security": {"timeout_seconds": 3}})).await;
    let Site { server, peers, .. } = &site;
    let application = site.application("one", &[scaling("one", 3), secrets(json!({"a": "first"}))]);
    let attach = "POST /infrastructures/charmline-one/attach";
    for (call, mishap, cause) in [
        ("POST /v1.0/appsecrets", Mishap::Answer(200, refusal("no")), "status 400"),
        ("POST /v1.0/appsecrets", Mishap::Answer(500, json!({})), "status 500"),
        ("POST /v1.0/appsecrets", Mishap::AnswerLost, "did not answer"),
        (attach, Mishap::Answer(200, refusal("Redis is away")), "Redis is away"),
        (attach, Mishap::Answer(200, json!({"infraid": "other"})), "unexpected answer"),
        ("POST /policy/start", Mishap::Answer(200, json!("<html>")), "unexpected answer"),
    ] {
        peers.arrange(call, mishap);
        let ended = server.start("DeployTopology", application.clone()).await.end().await;
        ended.failure(FailedPrecondition, "ADAPTOR_FAILED").mentions(&[call, cause]);
        assert!(!peers.calls().contains(&"POST /policy/stop".to_owned()));
        let state = peers.state();
        assert!(state.secrets.is_empty() && state.infrastructures().is_empty(), "{call}: {cause}");
    }
}
