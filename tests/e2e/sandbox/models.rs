//! What a model holds beside its applications: config, a log, offers, secrets and a volume.

use serde_json::json;

use super::raw::{ALL_SERIES, BOTH_SERIES, start};
use crate::support::eventually;

#[tokio::test]
async fn model_config_is_set_and_reset_but_the_name_stays() {
    let (_sandbox, _, mut model) = start("3.6").await;
    let key = "automatically-retry-hooks";
    model.ok("ModelConfig.ModelSet", json!({"config": {key: "false"}})).await;
    let config = model.ok("ModelConfig.ModelGet", json!({})).await;
    assert_eq!(config["config"][key], json!({"value": false, "source": "model"}));
    model.ok("ModelConfig.ModelUnset", json!({"keys": [key]})).await;
    assert_eq!(model.ok("ModelConfig.ModelGet", json!({})).await["config"][key]["value"], true);
    let renamed = model.call("ModelConfig.ModelSet", json!({"config": {"name": "other"}})).await;
    assert_eq!(renamed["error"], "cannot change name from \"test\" to \"other\"");
}

#[tokio::test]
async fn the_debug_log_is_filtered_followed_and_guarded() {
    let (_sandbox, _, mut model) = start("3.6").await;
    let path = format!("/model/{}/log", model.model_uuid());
    let query = "maxLines=1&includeEntity=unit-probe-%2A&includeModule=unit";
    let mut log = model.target.open(&format!("{path}?{query}")).await;
    assert_eq!(log.receive().await, Some(json!({})));
    model.deploy_placeholder("other", 1).await;
    model.deploy("probe", "probe", 1, json!({})).await;
    let record = log.receive().await.unwrap();
    assert_eq!((&record["tag"], &record["msg"]), (&json!("unit-probe-0"), &json!("install")));
    assert_eq!(log.receive().await, None);

    model.target.password = "wrong".to_owned();
    let refusal = model.target.open(&path).await.receive().await.unwrap();
    assert_eq!(refusal["error"]["code"], "unauthorized access");
}

#[tokio::test]
async fn an_offer_is_consumed_related_to_and_held_by_its_relation() {
    for series in ALL_SERIES {
        let (_sandbox, mut controller, mut model) = start(series).await;
        model.deploy("probe", "db", 0, json!({})).await;
        let tag = &model.login["model-tag"];
        let offer =
            json!({"model-tag": tag, "application-name": "db", "endpoints": {"out": "out"}});
        let offered = controller.first("ApplicationOffers.Offer", json!({"Offers": [offer]})).await;
        assert_eq!(offered, json!({}));

        let urls = json!({"offer-urls": ["admin/test.db"]});
        let asked = json!({"offer-urls": urls});
        let details = controller.first("ApplicationOffers.GetConsumeDetails", asked).await;
        let mut consumer = controller.new_model(json!({"name": "consumer"})).await;
        consumer.ok("Application.Consume", json!({"args": [details["offer"]]})).await;
        consumer.deploy("probe", "web", 1, json!({})).await;
        consumer.ok("Application.AddRelation", json!({"endpoints": ["web", "db"]})).await;
        let status =
            consumer.status_when(|it| it["relations"][0]["status"]["status"] == "joined").await;
        assert_eq!(status["remote-applications"]["db"]["relations"], json!({"out": ["web"]}));

        let filters = json!({"Filters": [{"model-name": "test"}]});
        let listed = controller.first("ApplicationOffers.ListApplicationOffers", filters).await;
        assert_eq!(listed["connections"][0]["endpoint"], "out");
        let refused = controller.first("ApplicationOffers.DestroyOffers", urls.clone()).await;
        assert!(refused["error"].is_object());

        let remote = json!({"applications": [{"application-tag": "application-db"}]});
        consumer.ok("Application.DestroyConsumedApplications", remote).await;
        model.status_when(|it| it["offers"]["db"]["total-connected-count"] == 0).await;
        assert_eq!(controller.first("ApplicationOffers.DestroyOffers", urls).await, json!({}));
    }
}

#[tokio::test]
async fn a_secret_is_revised_granted_and_removed_and_never_recorded() {
    for series in BOTH_SERIES {
        let (sandbox, _, mut model) = start(series).await;
        model.deploy_placeholder("db", 0).await;
        let create = json!({"args": [{"label": "pin", "content": {"data": {"pin": "MQ=="}}}]});
        let uri = model.first("Secrets.CreateSecrets", create.clone()).await["result"].take();
        assert_eq!(
            model.first("Secrets.CreateSecrets", create).await["error"]["code"],
            "already exists"
        );
        let update = json!({"args": [{"uri": uri, "content": {"data": {"pin": "Mg=="}}}]});
        model.ok("Secrets.UpdateSecrets", update).await;
        model.ok("Secrets.GrantSecret", json!({"label": "pin", "applications": ["db"]})).await;

        let listed = model.first("Secrets.ListSecrets", json!({"show-secrets": true})).await;
        assert_eq!(
            (&listed["latest-revision"], &listed["value"]["data"]["pin"]),
            (&json!(2), &json!("Mg=="))
        );
        assert_eq!(listed["access"][0]["target-tag"], "application-db");
        assert!(!sandbox.calls("Secrets.ListSecrets")[0].to_string().contains("Mg=="));
        model.ok("Secrets.RemoveSecrets", json!({"args": [{"uri": uri}]})).await;
        model.until("Secrets.ListSecrets", json!({}), |it| it["results"] == json!([])).await;
    }
}

#[tokio::test]
async fn a_held_volume_needs_a_decision_and_keeps_the_model_dying() {
    for series in ["2.9", "3.6"] {
        let (sandbox, mut controller, model) = start(series).await;
        sandbox
            .control(json!({"command": "hold-volume", "model": "test", "message": "busy"}))
            .await;
        let tag = &model.login["model-tag"];
        let destroy = |storage| json!({"models": [{"model-tag": tag, "destroy-storage": storage}]});
        let refused = controller.first("ModelManager.DestroyModels", destroy(None)).await;
        assert_eq!(refused["error"]["code"], "controller/model has persistent storage");
        controller.ok("ModelManager.DestroyModels", destroy(Some(true))).await;

        let mut status = async || {
            let asked = json!({"entities": [{"tag": tag}]});
            controller.ok("ModelManager.ModelStatus", asked).await["models"][0].take()
        };
        let stuck = status().await;
        assert_eq!(
            (&stuck["life"], &stuck["volumes"][0]["message"]),
            (&json!("dying"), &json!("busy"))
        );
        sandbox.control(json!({"command": "release-volume", "model": "test"})).await;
        eventually("the model to go", async || status().await["error"]["code"] == "not found")
            .await;
    }
}
