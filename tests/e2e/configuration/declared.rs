//! Controllers, clusters and repositories that the file declares.

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use tonic::Code;

use super::{Setup, kubeconfig_for, names};
use crate::controllers::registration;
use crate::support::sandbox::Sandbox;
use crate::support::{Server, Web, assert_mentions, probe_bundle};

#[tokio::test]
async fn a_controller_may_be_down_at_the_start_and_cannot_be_changed() {
    let sandbox = Sandbox::start("3.6").await;
    let given = registration(sandbox.juju_data(), "prod");
    let config = json!({"controllers": [
        {
            "name": "prod", "endpoints": given["endpoints"], "ca_certificate_file": "ca.pem",
            "user": "admin", "password_file": "password", "default": true,
            "model_config": {"logging-config": "<root>=DEBUG"},
        },
        {
            "name": "jaas", "endpoints": given["endpoints"], "ca_certificate": given["ca_certificate"],
            "client_id": "robot", "client_secret": "0123",
        },
    ]});
    let setup = Setup::new(config.to_string().replace("\"0123\"", "0123"))
        .with("ca.pem", given["ca_certificate"].as_str().unwrap())
        .with("password", format!("{}\n", given["user_password"]["password"].as_str().unwrap()));
    sandbox.control(json!({"command": "stop"})).await;
    let juju_data = sandbox.juju_data().to_str().unwrap();
    let server = Server::start(&["--config", &setup.file(), "--juju-data", juju_data]).await;

    assert_eq!(names(&server, "ListControllers", "controllers").await, ["jaas", "prod", "sandbox"]);
    let default = &server.call("GetController", json!({})).await["controller"];
    assert_eq!(default["name"], "prod");
    assert_eq!(default["model_config_keys"], json!(["logging-config"]));
    server
        .refusal("CheckController", json!({}))
        .await
        .is(Code::Unavailable, "CONTROLLER_UNREACHABLE");
    for (rpc, request) in
        [("RegisterController", given), ("RemoveController", json!({"name": "prod"}))]
    {
        let refusal = server.refusal(rpc, request).await;
        refusal
            .is(Code::FailedPrecondition, "CONTROLLER_READ_ONLY")
            .mentions(&["configuration file"]);
    }

    sandbox.control(json!({"command": "start"})).await;
    let source = probe_bundle("applications: {db: {charm: ./probe, num_units: 1}}");
    server
        .succeed("Install", json!({"name": "shop", "source": source, "wait": {"settle": "0s"}}))
        .await;
    let created = &sandbox.calls("ModelManager.CreateModel")[0]["request"]["params"];
    assert_eq!(created["config"]["logging-config"], "<root>=DEBUG");

    sandbox
        .control(json!({"command": "jaas", "client-id": "robot", "client-secret": "0123"}))
        .await;
    server.call("CheckController", json!({"name": "jaas"})).await;

    let namesake = Setup::new(
        "controllers: [{name: sandbox, endpoints: ['127.0.0.1:1'], user: u, password: p}]",
    );
    let said = namesake.refusal(&[("CHARMLINE_JUJU_DATA", juju_data)]).await;
    assert_mentions(&said, &["controller sandbox is in both"]);
}

#[tokio::test]
async fn clusters_are_reached_only_when_used_and_cannot_be_changed() {
    let web = Web::secure().await;
    let sendable = kubeconfig_for(&web, "from-kubeconfig");
    let mut kubeconfig = sendable.clone();
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "false"});
    let context = json!({"name": "sso", "context": {"cluster": "web", "user": "sso"}});
    kubeconfig["users"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "sso", "user": {"exec": plugin}}));
    kubeconfig["contexts"].as_array_mut().unwrap().push(context);
    let setup = Setup::new(
        "clusters:
        - {name: edge, kubeconfig: kubeconfig, context: web}
        - {name: failing, kubeconfig: kubeconfig, context: sso}
        - {name: default, service_account_dir: .}",
    )
    .with("kubeconfig", kubeconfig.to_string())
    .with("ca.crt", &web.ca_certificate)
    .with("token", "from-pod")
    .with("namespace", "default");
    let port = web.origin.rsplit(':').next().unwrap();
    let pod = [("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("KUBERNETES_SERVICE_PORT", port)];
    let server = Server::start_with(&pod, &["--config", &setup.file()]).await;
    assert_eq!(web.visits(), []);

    for (name, token) in [("edge", "Bearer from-kubeconfig"), ("", "Bearer from-pod")] {
        // The web server knows no more of Kubernetes than the login.
        server.refusal("CheckCluster", json!({"name": name})).await;
        assert_eq!(web.visits()[0].authorization.as_deref(), Some(token));
    }
    server.refusal("CheckCluster", json!({"name": "failing"})).await.mentions(&["exec"]);

    let add =
        |name| json!({"name": name, "kubeconfig": sendable.to_string(), "readiness_only": true});
    for (rpc, request) in [("AddCluster", add("edge")), ("RemoveCluster", json!({"name": "edge"}))]
    {
        server.refusal(rpc, request).await.is(Code::FailedPrecondition, "CLUSTER_READ_ONLY");
    }
    server.succeed("AddCluster", add("extra")).await;
    assert_eq!(
        names(&server, "ListClusters", "clusters").await,
        ["default", "edge", "extra", "failing"]
    );
}

#[tokio::test]
async fn a_repository_is_used_like_any_other_and_yields_to_an_earlier_namesake() {
    let (web, public) = (Web::secure().await, Web::plain().await);
    web.require("Bearer letmein");
    let url = web.file("/bundle.yaml", "applications: {db: {charm: db}}");
    let setup = Setup::new("");
    let mut server = setup.serve().await;
    server.succeed("AddRepository", json!({"name": "earlier", "url": public.origin})).await;

    let config = json!({"repositories": [
        {"name": "private", "url": web.origin, "token": "letmein", "ca_certificate": web.ca_certificate},
        {"name": "down", "url": "http://127.0.0.1:1"},
        {"name": "earlier", "url": public.url("/declared")},
    ]});
    fs::write(setup.file(), config.to_string()).unwrap();
    server.stop(Signal::TERM).await;
    server.restart().await;

    assert_eq!(
        names(&server, "ListRepositories", "repositories").await,
        ["down", "earlier", "private"]
    );
    let inspected = server.call("Inspect", json!({"source": {"url": {"url": url}}})).await;
    assert_eq!(inspected["applications"][0]["name"], "db");
    for (rpc, request) in [
        ("AddRepository", json!({"name": "private", "url": web.origin})),
        ("RemoveRepository", json!({"name": "private"})),
    ] {
        server.refusal(rpc, request).await.is(Code::FailedPrecondition, "REPOSITORY_READ_ONLY");
    }

    let earlier = async || server.call("GetRepository", json!({"name": "earlier"})).await;
    server.logs(&["repository earlier hides"]).await;
    assert_eq!(earlier().await["repository"]["url"], public.url("/"));
    server.succeed("RemoveRepository", json!({"name": "earlier"})).await;
    assert_eq!(earlier().await["repository"]["url"], public.url("/declared/"));
}
