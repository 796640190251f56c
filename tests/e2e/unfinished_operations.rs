//! A release's unfinished operations, one of every kind, must go on where they stopped.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use futures::future::join_all;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::released_stores::{assert_kept, releases, restart_on};
use crate::support::sandbox::Sandbox;
use crate::support::{Server, merged};
use crate::topologies::peers::stand_ins::StandIns;

/// Each journal says that its operation has made its changes.
const NEVER_REPEATED: &[&str] = &[
    "Action.EnqueueOperation",
    "Application.AddRelation",
    "Application.AddUnits",
    "Application.Consume",
    "Application.Deploy",
    "Application.DeployFromRepository",
    "Application.DestroyApplication",
    "Application.DestroyConsumedApplications",
    "Application.DestroyRelation",
    "Application.Expose",
    "Application.SetCharm",
    "Application.SetConfigs",
    "Application.Unexpose",
    "ApplicationOffers.DestroyOffers",
    "ApplicationOffers.Offer",
    "Cloud.RemoveClouds",
    "Cloud.RevokeCredentialsCheckModels",
    "MachineManager.AddMachines",
    "ModelManager.CreateModel",
    "ModelManager.DestroyModels",
    "Secrets.CreateSecrets",
    "Secrets.RemoveSecrets",
    "Secrets.UpdateSecrets",
];

#[tokio::test]
async fn each_ends_as_it_did_in_its_release_and_repeats_no_change() {
    for release in releases() {
        let expected = fs::read(release.join("unfinished/expected.json")).unwrap();
        let expected: Value = serde_json::from_slice(&expected).unwrap();
        let sandbox = controller_as_it_was(&expected).await;
        let count_changes = || -> Vec<_> {
            NEVER_REPEATED.iter().map(|method| (method, sandbox.calls(method).len())).collect()
        };
        let changes = count_changes();

        let (server, _config) = resume(&release, &sandbox, json!({})).await;
        let operations = expected["operations"].as_array().unwrap();
        join_all(operations.iter().map(|operation| assert_ends(&server, operation))).await;

        assert_eq!(count_changes(), changes);
        assert!(!server.log().contains("cannot be read"), "{}", server.log());
        let kinds: BTreeSet<_> = operations.iter().map(|saved| saved["kind"].as_str()).collect();
        assert!(kinds.len() >= 50, "{kinds:?}");
    }
}

#[tokio::test]
async fn the_peer_adaptors_still_know_what_they_made() {
    for release in releases() {
        let (sandbox, peers) = tokio::join!(Sandbox::start("3.6"), StandIns::start());
        peers
            .state()
            .secrets
            .extend(["pin", "other"].map(|name| (name.into(), "throwaway".into())));
        peers.state().policy = Some("scale".into());
        peers.state().add_infrastructure("charmline-peers");

        let (server, _config) = resume(&release, &sandbox, peers.settings()).await;
        server.succeed("UndeployTopology", json!({"name": "peers"})).await;
        let left = peers.state();
        assert_eq!(Vec::from_iter(left.secrets.keys()), ["other"]);
        assert_eq!((&left.policy, left.infrastructures()), (&None, Vec::new()));
    }
}

async fn controller_as_it_was(expected: &Value) -> Sandbox {
    let sandbox = Sandbox::start("3.6").await;
    for model in expected["empty_models"].as_array().unwrap() {
        sandbox.control(merged(json!({"command": "adopt-model"}), model.clone())).await;
    }
    let other = Server::start(&["--juju-data", sandbox.juju_data().to_str().unwrap()]).await;
    for change in expected["changes"].as_array().unwrap() {
        other.succeed(change["rpc"].as_str().unwrap(), change["request"].clone()).await;
    }
    sandbox
}

async fn resume(release: &Path, sandbox: &Sandbox, adaptors: Value) -> (Server, NamedTempFile) {
    let config = NamedTempFile::new().unwrap();
    fs::write(&config, json!({"topologies": {"adaptors": adaptors}}).to_string()).unwrap();
    let key = release.join("key");
    let [settings, key, juju_data] =
        [config.path(), &key, sandbox.juju_data()].map(|path| path.to_str().unwrap());
    let mut server =
        Server::start(&["--config", settings, "--store-key-file", key, "--juju-data", juju_data])
            .await;
    restart_on(&mut server, &release.join("unfinished/charmline.db")).await;
    (server, config)
}

async fn assert_ends(server: &Server, saved: &Value) {
    let id = saved["id"].as_str().unwrap();
    if saved["cancel"] == true {
        server.call("CancelOperation", json!({"id": id})).await;
    }
    let outcome = server.watch(id, 0).await.end().await.outcome;
    assert_kept(
        &saved["ends_with"]["outcome"],
        &outcome,
        &format!("{outcome} of {}", saved["kind"]),
    );
}
