//! Callers that are limited to some controllers or clusters.

use serde_json::{Value, json};
use tonic::Code;

use super::{Files, caller, install, listed, one_of_each};
use crate::controllers::registration;
use crate::support::kube::ControlPlane;
use crate::support::sandbox::Sandbox;
use crate::support::{Grpc, Rig, merged};

async fn assert_outside(client: &Grpc, calls: &[(&str, Value)]) {
    for (rpc, request) in calls {
        let refusal = client.refusal(rpc, request.clone()).await;
        assert_eq!(refusal.reason, "OUTSIDE_LIMITS", "{rpc}: {}", refusal.message);
    }
}

#[tokio::test]
async fn a_caller_keeps_to_its_controllers() {
    let sandbox = Sandbox::start("4.0").await;
    let callers = [
        caller("root", "admin", json!({})),
        caller("team", "admin", json!({"controllers": ["ours"]})),
    ];
    let flags = ["--juju-data", sandbox.juju_data().to_str().unwrap()];
    let server = Files::new().serve(json!({"callers": callers}), &flags).await;
    let (root, team) = (server.by("root"), server.by("team"));

    team.succeed("RegisterController", registration(sandbox.juju_data(), "ours")).await;
    team.succeed("CreateModel", json!({"controller": "ours", "model": "mine"})).await;
    let theirs = root.start("CreateModel", json!({"model": "theirs"})).await.end().await.id;

    let offer = json!({"controller": "ours", "model": "mine", "url": "sandbox:admin/theirs.db"});
    let bundle = "{applications: {db: {charm: ./probe}}, saas: {x: {url: 'sandbox:admin/m.db'}}}";
    let saas = json!({"controller": "ours", "source": crate::support::probe_bundle(bundle)});
    let calls = [
        ("ListModels", json!({})),
        ("GetController", json!({"name": "absent"})),
        ("DestroyModel", json!({"controller": "sandbox", "model": "theirs"})),
        ("ConsumeOffer", offer),
        ("Install", install("shop", saas)),
        ("RegisterController", registration(sandbox.juju_data(), "another")),
        ("RemoveController", json!({"name": "sandbox"})),
        ("BootstrapController", json!({"name": "ours", "cluster": "any"})),
        ("RemoveCluster", json!({"name": "any"})),
        ("AddRepository", json!({"name": "charms", "url": "http://127.0.0.1:1/"})),
        ("RemoveRepository", json!({"name": "charms"})),
    ];
    assert_outside(&team, &calls).await;

    assert_eq!(listed(&team, "ListControllers", "controllers", "name").await, ["ours"]);
    let kinds = listed(&team, "ListOperations", "operations", "kind").await;
    assert_eq!(kinds, ["CreateModel", "RegisterController"]);
    let refusal = team.refusal("WatchOperation", json!({"id": theirs})).await;
    refusal.is(Code::NotFound, "OPERATION_NOT_FOUND");
    team.succeed("RemoveController", json!({"name": "ours"})).await;
}

#[tokio::test]
async fn a_limit_on_clusters_covers_their_clouds_models_and_instances() {
    let Some(plane) = ControlPlane::shared().await else { return };
    let (kube, sandbox) = (plane.admin().await, Sandbox::start("3.6").await);
    let [ours, theirs] = [(); 2].map(|()| uuid::Uuid::new_v4().to_string());
    let callers = [
        caller("root", "admin", json!({})),
        caller("team", "admin", json!({"clusters": [ours]})),
        caller("rival", "operator", json!({"clusters": [theirs]})),
    ];
    let flags = ["--juju-data", sandbox.juju_data().to_str().unwrap()];
    let server = Files::new().serve(json!({"callers": callers}), &flags).await;
    let [root, team, rival] = ["root", "team", "rival"].map(|name| server.by(name));

    let add = |name| json!({"name": name, "kubeconfig": kube.kubeconfig_json().to_string()});
    team.succeed("AddCluster", add(&ours)).await;
    root.succeed("AddCluster", add(&theirs)).await;
    team.succeed("Install", install("till", json!({"cluster": ours}))).await;
    root.succeed("Install", install("shop", json!({"cluster": theirs}))).await;
    root.succeed("RunAction", Rig::script_request("true")).await;
    root.succeed("CreateModel", json!({"model": "old", "cloud": theirs})).await;
    root.succeed("Adopt", json!({"name": "adopted", "model": "old"})).await;

    let db = json!({"model": "shop", "application": "db"});
    let calls = [
        ("AddCluster", add(&theirs)),
        ("CheckCluster", json!({"name": theirs})),
        ("RemoveCluster", json!({"name": theirs})),
        ("Check", json!({"targets": [{"kubernetes": {"cluster": theirs, "resource": "ns/a"}}]})),
        ("GetCloud", json!({"name": theirs})),
        ("GetCredential", json!({"cloud": theirs, "name": "any"})),
        ("CreateModel", json!({"model": "new", "cloud": theirs})),
        ("CreateModel", json!({"model": "old"})),
        ("Install", install("new", json!({"cloud": theirs}))),
        ("GetInstanceStatus", json!({"name": "shop"})),
        ("Uninstall", json!({"name": "adopted", "destroy_model": true})),
        ("GetModelConfig", json!({"model": "shop"})),
        ("GetApplicationConfig", db.clone()),
        ("ScaleApplication", merged(db, json!({"count": 2}))),
        ("RunAction", Rig::script_request("true")),
        ("RemoveController", json!({"name": "sandbox"})),
    ];
    assert_outside(&team, &calls).await;

    assert_eq!(listed(&team, "ListClusters", "clusters", "name").await, [ours.as_str()]);
    assert_eq!(listed(&team, "ListInstances", "instances", "name").await, ["till"]);
    for (rpc, items, field) in [("ListModels", "models", "cloud"), ("ListClouds", "clouds", "name")]
    {
        let clouds = listed(&team, rpc, items, field).await;
        assert!(clouds.contains(&ours) && !clouds.contains(&theirs), "{rpc}: {clouds:?}");
    }

    // The removal delegates an uninstall, which is on the same cluster.
    team.succeed("RemoveCluster", json!({"name": ours, "uninstall": true})).await;
    let kinds = async |client| listed(client, "ListOperations", "operations", "kind").await;
    assert_eq!(kinds(&team).await, ["Uninstall", "RemoveCluster", "Install", "AddCluster"]);
    assert_eq!(kinds(&rival).await, ["Adopt", "CreateModel", "RunAction", "Install", "AddCluster"]);
}

#[tokio::test]
async fn a_viewer_gets_only_a_share_of_the_running_operations() {
    let sandbox = Sandbox::start("3.6").await;
    let flags =
        ["--juju-data", sandbox.juju_data().to_str().unwrap(), "--max-running-operations", "10"];
    let server = Files::new().serve(json!({"callers": one_of_each()}), &flags).await;
    let target = json!({"juju": {"model": "controller", "applications": [{"name": "never"}]}});
    let wait = json!({"steps": [{"targets": [target]}], "options": {"detach": true}});
    for _ in 0..5 {
        server.by("viewer").call("Wait", wait.clone()).await;
    }
    let refusal = server.by("viewer").refusal("Wait", wait).await;
    refusal.is(Code::ResourceExhausted, "LIMIT_EXCEEDED").mentions(&["viewer has 5", "its share"]);
    server.by("admin").succeed("Install", install("shop", json!({}))).await;
}
