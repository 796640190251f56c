//! Artifacts go once nothing needs them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tonic::Code;

use super::{install, probe_charm, sha256};
use crate::support::{Rig, eventually};

/// Asking for an artifact would keep it, so this reads the log.
async fn collections(rig: &Rig, count: usize) {
    let logged = || rig.log().matches("collected unused artifacts").count();
    eventually("a collection", async || logged() >= count).await;
}

#[tokio::test]
async fn an_artifact_stays_through_its_grace_its_install_and_its_instance_and_then_goes() {
    let mut rig = Rig::new("3.6").await;
    let (charm, stray) = (probe_charm(), b"stray".to_vec());
    let named = |content| json!({"sha256": sha256(content)});
    for content in [&charm, &stray] {
        rig.call("UploadArtifact", json!({"chunk": BASE64_STANDARD.encode(content)})).await;
    }
    rig.server.crash_and_restart().await;
    rig.call("GetArtifact", named(&stray)).await;

    rig.fault("hold", json!({"request": "ModelManager.CreateModel"})).await;
    let id = rig.start("Install", install("shop", json!({"artifact": sha256(&charm)}))).await.id;
    rig.fault("await-held", json!({})).await;
    // The install goes on only when the controller is back, which is after a collection.
    rig.fault("stop", json!({})).await;
    rig.server.add_flags(&["--artifact-grace", "100ms"]);
    rig.server.crash_and_restart().await;
    collections(&rig, 1).await;
    rig.refusal("GetArtifact", named(&stray)).await.is(Code::NotFound, "ARTIFACT_NOT_FOUND");
    for command in ["release", "start"] {
        rig.fault(command, json!({})).await;
    }
    rig.watch(&id, 0).await.end().await.success();

    rig.call("UploadArtifact", json!({"chunk": BASE64_STANDARD.encode(&stray)})).await;
    collections(&rig, 2).await;
    rig.call("GetArtifact", named(&charm)).await;

    rig.succeed("Uninstall", json!({"name": "shop"})).await;
    collections(&rig, 3).await;
    rig.refusal("GetArtifact", named(&charm)).await.is(Code::NotFound, "ARTIFACT_NOT_FOUND");
}
