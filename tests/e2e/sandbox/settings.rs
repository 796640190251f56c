//! What a bundle sets beside charms and units: annotations, constraints, bindings, exposure and
//! access to offers.

use serde_json::{Value, json};

use super::raw::{ALL_SERIES, Socket, start};

async fn get(model: &mut Socket, key: &str) -> Value {
    model.ok("Application.Get", json!({"application": "probe"})).await[key].take()
}

async fn annotate(model: &mut Socket, entity: &str, annotations: Value) -> Value {
    let asked = json!({"annotations": [{"entity": entity, "annotations": annotations}]});
    model.ok("Annotations.Set", asked).await["results"].take()
}

async fn bind(model: &mut Socket, bindings: Value) -> Value {
    let asked = json!({"args": [{"application-tag": "application-probe", "bindings": bindings}]});
    model.first("Application.MergeBindings", asked).await
}

#[tokio::test]
async fn annotations_merge_and_go_with_their_entity() {
    for series in ALL_SERIES {
        let (_sandbox, _, mut model) = start(series).await;
        model.deploy("probe", "probe", 1, json!({})).await;
        for entity in ["application-probe", "machine-0"] {
            assert_eq!(annotate(&mut model, entity, json!({"x": "1", "y": "2"})).await, json!([]));
            annotate(&mut model, entity, json!({"x": "", "z": "3"})).await;
            let expected = json!({"y": "2", "z": "3"});
            assert_eq!(model.about("Annotations.Get", entity).await["annotations"], expected);
        }
        let dotted = annotate(&mut model, "machine-0", json!({"a.b": "1"})).await;
        assert!(dotted[0]["error"].is_object());

        let probe = json!({"applications": [{"application-tag": "application-probe"}]});
        model.ok("Application.DestroyApplication", probe).await;
        model.applications_when(|it| it["probe"].is_null()).await;
        assert!(model.about("Annotations.Get", "machine-0").await["error"]["error"].is_object());
        model.deploy("probe", "probe", 0, json!({})).await;
        assert_eq!(
            model.about("Annotations.Get", "application-probe").await["annotations"],
            json!({})
        );
    }
}

#[tokio::test]
async fn constraints_gain_an_architecture_that_cannot_change() {
    for series in ALL_SERIES {
        let (_sandbox, _, mut model) = start(series).await;
        model
            .try_deploy("probe", json!({"application": "probe", "constraints": {"mem": 512}}))
            .await;
        model.deploy("sidekick", "sidekick", 0, json!({})).await;
        assert_eq!(get(&mut model, "constraints").await, json!({"arch": "amd64", "mem": 512}));

        for (application, constraints, is_accepted) in [
            ("probe", json!({"arch": "arm64"}), false),
            ("sidekick", json!({"cores": 2}), false),
            ("probe", json!({"cores": 2}), true),
        ] {
            let asked = json!({"application": application, "constraints": constraints});
            let reply = model.call("Application.SetConstraints", asked).await;
            assert_eq!(reply["error"].is_null(), is_accepted, "{reply}");
        }
        assert_eq!(get(&mut model, "constraints").await, json!({"cores": 2}));
    }
}

#[tokio::test]
async fn a_new_default_space_moves_endpoints_only_on_4_0() {
    for series in ALL_SERIES {
        let (sandbox, _, mut model) = start(series).await;
        let probe = json!({"application": "probe", "endpoint-bindings": {"out": "public"}});
        assert_eq!(model.try_deploy("probe", probe).await, json!({}));
        assert_eq!(bind(&mut model, json!({"": "inner"})).await, json!({}));
        let expected = match series {
            "4.0" => json!({"": "inner", "in": "inner", "juju-info": "inner", "out": "public"}),
            _ => json!({"": "inner", "in": "alpha", "out": "public"}),
        };

        sandbox.control(json!({"command": "spaces", "names": ["inner", "public"]})).await;
        assert_eq!(bind(&mut model, json!({"in": "dmz"})).await["error"]["code"], "not found");
        assert_eq!(bind(&mut model, json!({"up": "inner"})).await["error"]["code"], "not valid");
        assert_eq!(get(&mut model, "endpoint-bindings").await, expected);
        assert_eq!(model.applications_when(|_| true).await["probe"]["endpoint-bindings"], expected);
    }
}

#[tokio::test]
async fn a_device_must_be_declared_by_a_local_charm() {
    for series in ALL_SERIES {
        let (_sandbox, _, mut model) = start(series).await;
        let devices = json!({"gpu": {"Type": "nvidia.com/gpu", "Count": 1}});
        let refused =
            model.try_deploy("probe", json!({"application": "probe", "devices": devices}));
        assert_eq!(
            refused.await["error"]["message"],
            "charm \"probe\" has no device called \"gpu\""
        );
    }
}

#[tokio::test]
async fn exposure_merges_by_endpoint_and_defaults_to_everywhere() {
    let (_sandbox, _, mut model) = start("3.6").await;
    model.deploy("probe", "probe", 0, json!({})).await;
    let mut expose = async |endpoints: Value| {
        let asked = json!({"application": "probe", "exposed-endpoints": endpoints});
        model.call("Application.Expose", asked).await["error"].is_null()
    };
    assert!(expose(json!({})).await);
    assert!(expose(json!({"out": {"expose-to-spaces": ["b", "a", "b"]}})).await);
    assert!(!expose(json!({"in": {"expose-to-cidrs": ["10.0.0.0"]}})).await);
    let expected = json!({
        "": {"expose-to-cidrs": ["0.0.0.0/0", "::/0"]},
        "out": {"expose-to-spaces": ["a", "b"]},
    });
    assert_eq!(model.applications_when(|_| true).await["probe"]["exposed-endpoints"], expected);
}

#[tokio::test]
async fn access_to_an_offer_is_granted_upwards_and_revoked_by_level() {
    for series in ALL_SERIES {
        let (_sandbox, mut controller, mut model) = start(series).await;
        model.deploy("probe", "probe", 0, json!({})).await;
        let offer = json!({"Offers": [{
            "model-tag": model.login["model-tag"], "application-name": "probe",
            "endpoints": {"out": "out"},
        }]});
        controller.ok("ApplicationOffers.Offer", offer.clone()).await;
        let again = controller.first("ApplicationOffers.Offer", offer).await;
        assert_eq!(again, json!({}));

        for (action, access, is_accepted, left) in [
            ("grant", "admin", true, json!("admin")),
            ("grant", "consume", false, json!("admin")),
            ("revoke", "consume", true, json!("read")),
            ("revoke", "admin", true, json!("consume")),
            ("revoke", "read", true, Value::Null),
            ("revoke", "read", false, Value::Null),
        ] {
            let change = json!({"changes": [{
                "offer-url": "admin/test.probe", "user-tag": "user-guest",
                "action": action, "access": access,
            }]});
            let changed = controller.first("ApplicationOffers.ModifyOfferAccess", change).await;
            assert_eq!(changed["error"].is_null(), is_accepted, "{action} {access}");
            let filter = json!({"Filters": [{"model-name": "test"}]});
            let listed = controller.first("ApplicationOffers.ListApplicationOffers", filter).await;
            assert_eq!(listed["users"][1]["user"], "everyone@external");
            assert_eq!(listed["users"][2]["access"], left, "{action} {access}");
        }
    }
}
