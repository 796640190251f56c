//! Relations, and offers across models.

use serde_json::{Value, json};
use tonic::Code;

use super::Stage;
use crate::support::{eventually, merged};

scenarios!(relations_are_added_listed_and_removed, an_offer_carries_a_relation_across_models);

fn ends(relation: &Value) -> Vec<&str> {
    let ends = relation["endpoints"].as_array().unwrap().iter();
    let mut ends: Vec<_> = ends.map(|end| end.as_str().unwrap()).collect();
    ends.sort();
    ends
}

async fn relations_are_added_listed_and_removed(stage: &Stage) {
    let probe = "{charm: ./probe, num_units: 1}";
    let model = stage.model_with(&format!("applications: {{db: {probe}, web: {probe}}}")).await;
    let between = |a, b| json!({"model": model, "endpoints": [a, b], "wait": {"settle": "0s"}});

    let added = &stage.succeed("AddRelation", between("db:out", "web")).await["add_relation"];
    assert_eq!(ends(&added["relation"]), ["db:out", "web:in"]);
    assert_eq!(
        (&added["relation"]["interface"], &added["created"]),
        (&json!("probe"), &json!(true))
    );
    let again = &stage.succeed("AddRelation", between("web:in", "db")).await["add_relation"];
    assert_eq!(
        (&again["relation"]["id"], &again["created"]),
        (&added["relation"]["id"], &json!(false))
    );
    let back = &stage.succeed("AddRelation", between("db:in", "web:out")).await["add_relation"];

    // Neither an unknown application nor an unknown endpoint passes for "already related".
    stage
        .refusal("AddRelation", between("db", "cache"))
        .await
        .is(Code::NotFound, "APPLICATION_NOT_FOUND")
        .mentions(&["cache", "db, web"]);
    let ended = stage.start("AddRelation", between("db:nowhere", "web")).await.end().await;
    ended.failure(Code::FailedPrecondition, "CONTROLLER_REFUSED").mentions(&["nowhere"]);

    let list = json!({"model": model, "application": "db", "page_size": 1});
    let first = stage.call("ListRelations", list.clone()).await;
    let next = merged(list, json!({"page_token": first["next_page_token"]}));
    let second = stage.call("ListRelations", next).await;
    let mut listed = [ends(&first["relations"][0]), ends(&second["relations"][0])];
    listed.sort();
    assert_eq!(listed, [["db:in", "web:out"], ["db:out", "web:in"]]);
    assert_eq!(second["next_page_token"], "");

    stage
        .refusal("RemoveRelation", between("db", "web"))
        .await
        .is(Code::InvalidArgument, "INVALID_FIELD")
        .mentions(&["db:out", "db:in"]);
    let removed = stage.succeed("RemoveRelation", between("web", "db:out")).await;
    assert_eq!(removed["remove_relation"]["gone"], true);
    let left = stage.call("ListRelations", json!({"model": model})).await;
    assert_eq!(left["relations"].as_array().unwrap().len(), 1);
    assert_eq!(left["relations"][0]["id"], back["relation"]["id"]);
    stage
        .refusal("RemoveRelation", between("web", "db:out"))
        .await
        .is(Code::NotFound, "RELATION_NOT_FOUND");
}

async fn an_offer_carries_a_relation_across_models(stage: &Stage) {
    let data = stage.model_with("applications: {db: {charm: ./probe, num_units: 1}}").await;
    let shop = stage.model_with("applications: {web: {charm: ./probe, num_units: 1}}").await;
    let status =
        async |name| stage.call("GetInstanceStatus", json!({"name": name})).await["model"].clone();
    let offers = async || stage.call("ListOffers", json!({"model": data})).await["offers"].clone();
    let endpoints = json!([{"name": "out", "interface": "probe", "role": "provider"}]);

    let offer = json!({"model": data, "application": "db", "endpoints": ["out"], "name": "store"});
    let made = &stage.succeed("CreateOffer", offer.clone()).await["create_offer"];
    let url = made["offer"]["url"].as_str().unwrap();
    assert!(url.ends_with(&format!("/{data}.store")) && made["created"] == true, "{made}");
    assert_eq!(stage.succeed("CreateOffer", offer.clone()).await["create_offer"]["created"], false);
    let other = merged(offer, json!({"endpoints": ["in"]}));
    stage.refusal("CreateOffer", other).await.is(Code::AlreadyExists, "OFFER_EXISTS");
    assert_eq!(offers().await, json!([made["offer"]]));
    assert_eq!(made["offer"]["endpoints"], endpoints);
    assert_eq!(status(&data).await["offers"][0]["endpoints"], endpoints);

    let consume = |url: &str, name| json!({"model": shop, "url": url, "application": name});
    let refusal = stage.refusal("ConsumeOffer", consume(&format!("{data}.none"), "")).await;
    refusal.is(Code::NotFound, "OFFER_NOT_FOUND");
    let refusal = stage.refusal("ConsumeOffer", consume(url, "web")).await;
    refusal.is(Code::AlreadyExists, "APPLICATION_EXISTS");
    for (written, created) in [(format!("{data}.store"), true), (url.to_owned(), false)] {
        let outcome = stage.succeed("ConsumeOffer", consume(&written, "")).await;
        let expected = json!({"application": "store", "url": url, "created": created});
        assert_eq!(outcome["consume_offer"], expected);
    }
    let remote = &status(&shop).await["consumed_offers"][0];
    assert_eq!(remote["url"], url);
    // Juju 4 lists `juju-info` too.
    assert!(remote["endpoints"].as_array().unwrap().contains(&endpoints[0]), "{remote}");

    let relate = json!({
        "model": shop, "endpoints": ["web", "store"], "via_cidrs": ["203.0.113.0/24"],
        "wait": {"settle": "0s"},
    });
    let added = stage.succeed("AddRelation", relate).await;
    assert_eq!(ends(&added["add_relation"]["relation"]), ["store:out", "web:in"]);
    eventually("a connection", async || offers().await[0]["connections"][0]["endpoint"] == "out")
        .await;
    let withdraw = json!({"model": data, "name": "store"});
    stage
        .refusal("RemoveOffer", withdraw.clone())
        .await
        .is(Code::FailedPrecondition, "OFFER_IN_USE");

    let stop = json!({"model": shop, "application": "store"});
    assert_eq!(stage.succeed("StopConsuming", stop.clone()).await["stop_consuming"]["gone"], true);
    let after = status(&shop).await;
    assert_eq!((&after["consumed_offers"], &after["relations"]), (&json!([]), &json!([])));
    stage.refusal("StopConsuming", stop).await.is(Code::NotFound, "OFFER_NOT_FOUND");

    eventually("no connection", async || offers().await[0]["connections"] == json!([])).await;
    let removed = stage.succeed("RemoveOffer", withdraw.clone()).await;
    assert_eq!(removed["remove_offer"], json!({"url": url, "gone": true}));
    assert_eq!(offers().await, json!([]));
    stage.refusal("RemoveOffer", withdraw).await.is(Code::NotFound, "OFFER_NOT_FOUND");
}
