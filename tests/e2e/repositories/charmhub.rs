//! What the server itself downloads from Charmhub: bundles, and charms that are inspected.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tonic::Code;

use super::{install, probe_charm, sha256};
use crate::support::{Rig, Web, zip_of};

#[tokio::test]
async fn a_bundle_comes_from_the_charmhub_that_the_model_names_and_is_checked() {
    for series in ["2.9", "3.6", "4.0"] {
        let (rig, hub) = (Rig::new(series).await, Web::plain().await);
        let zip = zip_of(&[("bundle.yaml", "applications: {web: {charm: web, num_units: 2}}")]);
        let zip = BASE64_STANDARD.decode(zip).unwrap();
        let publish = async |name: &str, content: &[u8], digested: &[u8], bundle| {
            let url = hub.file(&format!("/download/{name}"), content);
            let file = json!({"url": url, "sha256": sha256(digested), "bundle": bundle});
            rig.fault("publish", json!({"charm": name, "file": file})).await;
            json!({"charmhub": {"name": name}})
        };
        let source = publish("shop", &zip, &zip, true).await;
        let refusal = rig.refusal("Install", install("shop", source.clone())).await;
        refusal.is(Code::FailedPrecondition, "REPOSITORY_REQUIRED");
        assert_eq!(hub.visits(), []);

        let setting = json!({"model": "controller", "config": {"charmhub-url": hub.origin}});
        rig.succeed("SetModelConfig", setting).await;
        let installed = rig.succeed("Install", install("shop", source)).await;
        assert_eq!(installed["install"]["instance"]["applications"], json!(["web"]));
        let tampered = publish("other", &zip, b"other", true).await;
        rig.refusal("Install", install("other", tampered))
            .await
            .is(Code::InvalidArgument, "DIGEST_MISMATCH");

        let charm = publish("probe", &probe_charm(), &probe_charm(), false).await;
        let read = rig.call("Inspect", json!({"source": charm})).await;
        assert!(read["applications"][0]["declared"]["actions"]["run"].is_object(), "{read}");
    }
}
