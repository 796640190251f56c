//! Uploads that name an OCI image.

use serde_json::json;

use super::raw::{BOTH_SERIES, start};

#[tokio::test]
async fn a_pod_starts_only_with_an_image_that_juju_can_read() {
    for series in BOTH_SERIES {
        let (_sandbox, mut controller, _) = start(series).await;
        let mut model = controller.kubernetes_model().await;
        let uploads = [
            ("blank", r#"{"registrypath": "nginx"}"#),
            ("json", r#"{"ImageName": "nginx"}"#),
            ("yaml", "registrypath: nginx"),
        ];
        for (name, content) in uploads {
            let deploy = json!({"Args": [{"CharmName": name, "resources": {"image": "mine"}}]});
            model.ok("Application.DeployFromRepository", deploy).await;
            assert_eq!(
                model.upload_resource(&format!("{name}/image"), "", content).await.status(),
                200
            );
        }
        model.unit_when_idle("json/0", "active").await;
        model.unit_when_idle("yaml/0", "active").await;
        let blank = model.applications_when(|_| true).await["blank"]["units"]["blank/0"].take();
        assert_eq!(blank["agent-status"]["status"], "allocating");
    }
}
