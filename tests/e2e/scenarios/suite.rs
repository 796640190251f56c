//! Claims about the suite as a whole.

use std::fs;

use serde_json::json;
use tokio::process::Command;

use crate::support::{Rig, rpcs};

#[test]
fn every_rpc_that_needs_no_cluster_is_in_a_scenario() {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/scenarios")).unwrap();
    let sources: String =
        folder.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let mut missing = rpcs();
    missing.retain(|rpc| {
        !rpc.contains("Cluster")
            && !rpc.contains("Topolog")
            && !sources.contains(&format!("\"{rpc}\""))
    });
    assert_eq!(missing, [""; 0]);
}

#[tokio::test]
async fn the_live_form_runs_from_a_client_store_alone_and_leaves_no_model() {
    let rig = Rig::new("3.6").await;
    let mut suite = Command::new(std::env::current_exe().unwrap());
    suite.args(["--ignored", "--test-threads", "2", "::live"]);
    suite.env("CHARMLINE_LIVE_JUJU_DATA", rig.sandbox.juju_data());
    suite.env("CHARMLINE_LIVE_SSH_PORT", &rig.sandbox.ssh_port);
    let output = suite.kill_on_drop(true).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));

    assert!(!rig.sent("ModelManager.CreateModel").is_empty(), "no scenario ran");
    let left = rig.call("ListModels", json!({})).await["models"].take();
    assert_eq!(
        left.as_array().unwrap().len(),
        1,
        "only the controller's model should remain: {left}"
    );
}
