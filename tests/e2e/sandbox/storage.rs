//! What becomes of volumes.

use serde_json::{Value, json};

use super::raw::{BOTH_SERIES, Socket, start};
use crate::support::eventually;
use crate::support::sandbox::Sandbox;

async fn deploy_with_storage(model: &mut Socket, units: u32) {
    let storage = json!({"data": {"Pool": "fast", "Count": 1}});
    let deploy = json!({"Args": [{"CharmName": "db", "num-units": units, "Storage": storage}]});
    model.ok("Application.DeployFromRepository", deploy).await;
}

async fn volumes_become(sandbox: &Sandbox, model: &str, expected: Value) {
    let ask = json!({"command": "volumes", "model": model});
    let what = format!("the volumes to be {expected}");
    eventually(&what, async || sandbox.control(ask.clone()).await["volumes"] == expected).await;
}

#[tokio::test]
async fn a_units_storage_stays_listed_unless_it_was_to_be_destroyed() {
    for series in BOTH_SERIES {
        let (sandbox, _, mut model) = start(series).await;
        deploy_with_storage(&mut model, 3).await;
        let units =
            json!([{"unit-tag": "unit-db-0"}, {"unit-tag": "unit-db-1", "destroy-storage": true}]);
        let told = model.first("Application.DestroyUnit", json!({"units": units})).await;
        assert_eq!(told["info"]["detached-storage"].is_array(), series == "3.6");
        let expected = json!({"data/0": "detached", "data/1": "deleted", "data/2": "attached"});
        volumes_become(&sandbox, "test", expected).await;

        let application = json!({"application-tag": "application-db", "destroy-storage": true});
        model.ok("Application.DestroyApplication", json!({"applications": [application]})).await;
        model.applications_when(|it| it["db"].is_null()).await;
        let listed = model.first("Storage.ListStorageDetails", json!({"filters": [{}]})).await;
        let status = model.ok("Client.FullStatus", json!({"include-storage": true})).await;
        assert_eq!(listed["result"], status["storage"]);
        assert_eq!(status["storage"].as_array().unwrap().len(), 1);
        assert_eq!(status["storage"][0]["status"]["status"], "detached");
    }
}

#[tokio::test]
async fn only_4_0_deletes_the_volumes_that_it_was_asked_to_release() {
    for (series, end) in [("3.6", "released"), ("4.0", "deleted")] {
        let (sandbox, mut controller, mut model) = start(series).await;
        deploy_with_storage(&mut model, 1).await;
        let tag = &model.login["model-tag"];
        let status =
            controller.ok("ModelManager.ModelStatus", json!({"entities": [{"tag": tag}]})).await;
        assert_eq!(status["models"][0]["volumes"].is_array(), series == "3.6");
        let release = json!({"models": [{"model-tag": tag, "destroy-storage": false}]});
        assert_eq!(controller.first("ModelManager.DestroyModels", release).await, json!({}));
        volumes_become(&sandbox, "test", json!({"data/0": end})).await;
    }
}

#[tokio::test]
async fn a_pod_that_comes_back_finds_its_volume() {
    let (sandbox, mut controller, _) = start("3.6").await;
    let mut model = controller.kubernetes_model().await;
    deploy_with_storage(&mut model, 1).await;
    for (scale, whereabouts) in [(0, "detached"), (1, "attached")] {
        let asked =
            json!({"applications": [{"application-tag": "application-db", "scale": scale}]});
        model.ok("Application.ScaleApplications", asked).await;
        volumes_become(&sandbox, "pods", json!({"data/0": whereabouts})).await;
    }
}

#[tokio::test]
async fn on_4_0_only_a_pool_chooses_the_storage_class() {
    for series in BOTH_SERIES {
        let (sandbox, mut controller, _) = start(series).await;
        let mut model = controller.kubernetes_model().await;
        model.ok("ModelConfig.ModelSet", json!({"config": {"workload-storage": "slow"}})).await;
        let pool =
            json!({"name": "fast", "provider": "kubernetes", "attrs": {"storage-class": "ssd"}});
        model.ok("Storage.CreatePool", json!({"pools": [pool]})).await;
        let listed =
            model.first("Storage.ListPools", json!({"filters": [{"names": ["fast"]}]})).await;
        assert_eq!(listed["storage-pools"], json!([pool]));
        let updated = model.call("Storage.UpdatePool", json!({"pools": [pool]})).await;
        assert_eq!(updated["error"].is_string(), series == "4.0");

        let storage = json!({"a": {"Pool": "fast"}, "b": {"Count": 1}});
        let deploy = json!({"Args": [{"CharmName": "db", "Storage": storage}]});
        model.ok("Application.DeployFromRepository", deploy).await;
        let volumes = sandbox.control(json!({"command": "volumes", "model": "pods"})).await;
        assert_eq!(volumes["classes"]["a/0"], "ssd");
        assert_eq!(volumes["classes"]["b/1"] == "slow", series == "3.6");
    }
}
