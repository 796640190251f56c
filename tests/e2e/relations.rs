//! Relations and offers, when things go wrong and across controllers.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use tonic::Code;

use crate::support::sandbox::Sandbox;
use crate::support::{Rig, Server, assert_mentions, merged, probe_bundle};

/// The instance `shop`, with the unrelated applications `db` and `web`.
async fn rig(series: &str, web_options: Value) -> Rig {
    let rig = Rig::new(series).await;
    let probe = json!({"charm": "./probe", "num_units": 1});
    let web = merged(probe.clone(), json!({"options": web_options}));
    let bundle = json!({"applications": {"db": probe, "web": web}}).to_string();
    rig.install("shop", &bundle, json!({})).await.end().await.success();
    rig
}

fn relation(changes: Value) -> Value {
    let wait = json!({"settle": "0s"});
    merged(json!({"model": "shop", "endpoints": ["db:out", "web:in"], "wait": wait}), changes)
}

#[tokio::test]
async fn a_refusal_means_already_related_only_of_a_living_relation() {
    let rig = rig("3.6", json!({})).await;
    for (message, code) in [
        ("application \"db\" not found", "not found"),
        ("a relation with that limit already exists", ""),
        ("relation web:in db:out is dying, but not yet removed", "already exists"),
    ] {
        let fault = json!({"request": "Application.AddRelation", "message": message, "code": code});
        rig.fault("refuse", fault).await;
        let ended = rig.start("AddRelation", relation(json!({}))).await.end().await;
        ended.failure(Code::FailedPrecondition, "CONTROLLER_REFUSED").mentions(&[message]);
    }
}

#[tokio::test]
async fn a_relation_whose_hook_fails_fails_the_wait_and_holds_up_its_removal() {
    let rig = rig("4.0", json!({"fail-in": "in-relation-joined"})).await;
    let impatient = relation(json!({"wait": {"settle": "60s", "error_grace": "0s"}}));
    let ended = rig.start("AddRelation", impatient).await.end().await;
    ended.failure(Code::FailedPrecondition, "WORKLOAD_FAILED").mentions(&["web/0", "joined"]);

    let mut gentle = rig.start("RemoveRelation", relation(json!({}))).await;
    gentle.until("web/0 in error").await;
    rig.refusal("AddRelation", relation(json!({}))).await.is(Code::Aborted, "OPERATION_CONFLICT");
    // Even with force, Juju gives the hooks a minute.
    let forced = relation(json!({"force": true, "wait": {"skip": true}}));
    assert_eq!(rig.succeed("RemoveRelation", forced).await["remove_relation"]["gone"], false);
    gentle.end().await.failure(Code::Aborted, "SUPERSEDED");
    assert_eq!(rig.sent("Application.DestroyRelation")[1]["force"], true);
}

#[tokio::test]
async fn bad_requests_name_their_field_and_change_nothing() {
    let rig = rig("3.6", json!({})).await;
    for (rpc, request, field) in [
        ("AddRelation", json!({"endpoints": ["db"]}), "endpoints"),
        ("AddRelation", json!({"endpoints": ["db:out", "db:in"]}), "endpoints"),
        ("AddRelation", json!({"endpoints": ["db:", "web"]}), "endpoints"),
        ("AddRelation", relation(json!({"via_cidrs": ["203.0.113.1"]})), "via_cidrs"),
        ("AddRelation", relation(json!({"via_cidrs": ["203.0.113.0/24"]})), "via_cidrs"),
        ("CreateOffer", json!({"application": "db"}), "endpoints"),
        ("CreateOffer", json!({"application": "db", "endpoints": ["out"], "name": "a.b"}), "name"),
        ("ConsumeOffer", json!({"url": "db"}), "url"),
    ] {
        let refusal = rig.refusal(rpc, merged(request, json!({"model": "shop"}))).await;
        assert_eq!(
            refusal.is(Code::InvalidArgument, "INVALID_FIELD").field.as_deref(),
            Some(field)
        );
    }
    assert!(rig.sent("Application.AddRelation").is_empty());
}

#[tokio::test]
async fn the_command_line_relates_and_unrelates() {
    let rig = rig("3.6", json!({})).await;
    let relate = ["relate", "shop", "db:out", "web", "--settle", "0s"];
    assert_mentions(&rig.cli_ok(&relate).await, &["Related", "db:out", "web:in"]);
    assert_mentions(&rig.cli_ok(&relate).await, &["were related already"]);
    let remove = ["relate", "shop", "db", "web", "--remove"];
    assert_mentions(&rig.cli_ok(&remove).await, &["is gone"]);
    assert_mentions(&rig.cli_error(&remove).await, &["RELATION_NOT_FOUND"]);
}

#[tokio::test]
async fn a_crash_before_any_reply_repeats_no_change() {
    let mut rig = rig("4.0", json!({})).await;
    rig.install("other", "applications: {web: {charm: nginx}}", json!({}))
        .await
        .end()
        .await
        .success();
    let offer = json!({"model": "shop", "application": "db", "endpoints": ["out"]});
    for (rpc, request, method) in [
        ("AddRelation", relation(json!({})), "Application.AddRelation"),
        ("CreateOffer", offer, "ApplicationOffers.Offer"),
        ("ConsumeOffer", json!({"model": "other", "url": "shop.db"}), "Application.Consume"),
        (
            "StopConsuming",
            json!({"model": "other", "application": "db"}),
            "Application.DestroyConsumedApplications",
        ),
        ("RemoveOffer", json!({"model": "shop", "name": "db"}), "ApplicationOffers.DestroyOffers"),
    ] {
        let outcome = rig.crash_during(method, rpc, request).await.success();
        assert!(!outcome.to_string().contains("\"created\":false"), "{outcome}");
        assert_eq!(rig.sent(method).len(), 1, "{method}");
    }
}

/// One client store with each sandbox under a name of its own.
fn merged_store(sandboxes: [(&str, &Sandbox); 2]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for file in ["controllers.yaml", "accounts.yaml"] {
        let entry = |sandbox: &Sandbox| {
            let text = fs::read(sandbox.juju_data().join(file)).unwrap();
            serde_yaml::from_slice::<Value>(&text).unwrap()["controllers"]["sandbox"].take()
        };
        let entries: Value = sandboxes.iter().map(|(name, it)| (*name, entry(it))).collect();
        fs::write(folder.path().join(file), json!({"controllers": entries}).to_string()).unwrap();
    }
    folder
}

#[tokio::test]
async fn an_offer_is_consumed_from_a_controller_of_another_series() {
    let (east, west) = tokio::join!(Sandbox::start("2.9"), Sandbox::start("4.0"));
    let store = merged_store([("east", &east), ("west", &west)]);
    let server =
        Server::start_logging("trace", &["--juju-data", store.path().to_str().unwrap()]).await;
    for (controller, name) in [("east", "db"), ("west", "web")] {
        let source =
            probe_bundle(&format!("applications: {{{name}: {{charm: ./probe, num_units: 1}}}}"));
        let install = json!({
            "controller": controller, "name": "shop", "source": source, "wait": {"settle": "0s"},
        });
        server.succeed("Install", install).await;
    }
    let offer =
        json!({"controller": "east", "model": "shop", "application": "db", "endpoints": ["out"]});
    server.succeed("CreateOffer", offer).await;

    let consume = |url| json!({"controller": "west", "model": "shop", "url": url});
    server.refusal("ConsumeOffer", consume("shop.db")).await.is(Code::NotFound, "OFFER_NOT_FOUND");
    let refusal = server.refusal("ConsumeOffer", consume("north:shop.db")).await;
    refusal.is(Code::NotFound, "CONTROLLER_NOT_FOUND").mentions(&["east, west"]);
    for created in [true, false] {
        let outcome = server.succeed("ConsumeOffer", consume("east:shop.db")).await;
        let expected =
            json!({"application": "db", "url": "east:admin/shop.db", "created": created});
        assert_eq!(outcome["consume_offer"], expected);
    }

    // What the one controller handed out reached the other whole, and not the log.
    let details = east.calls("ApplicationOffers.GetConsumeDetails");
    let given = &details[1]["reply"]["response"]["results"][0];
    let sent = &west.calls("Application.Consume")[0]["request"]["params"]["args"][0];
    for key in ["macaroon", "external-controller"] {
        assert!(given[key].is_object() && sent[key] == given[key], "{key}: {given} and {sent}");
    }
    assert!(!server.log().contains("macaroon"));

    server.succeed("AddRelation", relation(json!({"controller": "west"}))).await;
    let stop = json!({"controller": "west", "model": "shop", "application": "db"});
    assert_eq!(server.succeed("StopConsuming", stop).await["stop_consuming"]["gone"], true);
}
