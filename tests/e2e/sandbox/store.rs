//! Store charms: their channels and resources, and refreshing to and from them.

use serde_json::{Value, json};

use super::raw::{ALL_SERIES, BOTH_SERIES, Socket, start, text};
use crate::support::{charm_folder, zip_of_folder};

/// Resolves and adds a charm, and gives what Deploy and SetCharm need for the application `app`.
pub async fn from_store(
    model: &mut Socket,
    name: &str,
    risk: &str,
    revision: Option<u32>,
) -> Value {
    let base = json!({"name": "ubuntu", "channel": "24.04"});
    let origin = json!({"source": "charm-hub", "risk": risk, "revision": revision, "base": base});
    let asked = json!({"resolve": [{"reference": name, "charm-origin": origin}]});
    let found = model.ok("Charms.ResolveCharms", asked).await["Results"][0].take();
    let add = json!({"url": found["url"], "charm-origin": found["charm-origin"]});
    let origin = model.ok("Charms.AddCharm", add).await["charm-origin"].take();
    json!({"application": "app", "charm-url": found["url"], "charm-origin": origin})
}

async fn get(model: &mut Socket) -> Value {
    model.ok("Application.Get", json!({"application": "app"})).await
}

async fn revisions_of_resources(model: &mut Socket) -> Value {
    let listed = model.about("Resources.ListResources", "application-app").await;
    let resources = listed["resources"].as_array().unwrap().iter();
    resources.map(|it| json!([it["name"], it["origin"], it["revision"]])).collect()
}

#[tokio::test]
async fn an_application_moves_between_revisions_channels_and_charms() {
    for series in ALL_SERIES {
        let (sandbox, _, mut model) = start(series).await;
        let publish =
            json!({"command": "publish", "charm": "certs", "channel": "edge", "revision": 127});
        sandbox.control(publish).await;
        let mut first = from_store(&mut model, "certs", "edge", Some(52)).await;
        first["num-units"] = json!(1);
        first["config"] = json!({"colour": "red", "failures": "3"});
        model.ok("Application.Deploy", json!({"applications": [first]})).await;

        for (name, risk, pin, ending) in [
            ("certs", "edge", None, "/certs-127"),
            ("certs", "beta", Some(52), "/certs-52"),
            ("vault", "edge", None, "/vault-4"),
        ] {
            let refresh = from_store(&mut model, name, risk, pin).await;
            assert!(refresh["charm-url"].as_str().unwrap().ends_with(ending), "{refresh}");
            model.ok("Application.SetCharm", refresh).await;
            let read = get(&mut model).await;
            assert_eq!([&read["charm"], &read["channel"]], [name, &format!("latest/{risk}")]);
            assert_eq!(read["config"]["colour"], json!({"value": "red", "source": "user"}));
        }

        let url = model.add_charm("probe").await;
        let local =
            json!({"application": "app", "charm-url": url, "charm-origin": {"source": "local"}});
        model.ok("Application.SetCharm", local).await;
        assert_eq!(get(&mut model).await["channel"], "");
        let back = from_store(&mut model, "certs", "edge", Some(52)).await;
        model.ok("Application.SetCharm", back).await;
        model.applications_when(|it| it["app"]["units"]["app/0"]["charm"] == "").await;
        model.unit_when_idle("app/0", "active").await;
        let kept = json!({"failures": {"value": 3, "source": "user"}});
        assert_eq!(get(&mut model).await["config"], kept);

        let reset = json!({"Args": [{"application": "app", "options": ["failures"]}]});
        model.ok("Application.UnsetApplicationsConfig", reset).await;
        assert_eq!(get(&mut model).await["config"], json!({}));
    }
}

#[tokio::test]
async fn resources_keep_their_pins() {
    for series in BOTH_SERIES {
        let (sandbox, _, mut model) = start(series).await;
        sandbox.control(json!({"command": "publish", "charm": "app", "resources": ["data"]})).await;
        let deploy = json!({"Args": [{"CharmName": "app", "resources": {"image": "7"}}]});
        model.ok("Application.DeployFromRepository", deploy).await;
        let pinned = |revision: u32| json!([["data", "store", 1], ["image", "store", revision]]);
        assert_eq!(revisions_of_resources(&mut model).await, pinned(7));

        let mut refresh = from_store(&mut model, "app", "stable", None).await;
        let info = model.ok("Charms.CharmInfo", json!({"url": refresh["charm-url"]})).await;
        assert_eq!(info["meta"]["resources"]["image"]["type"], "oci-image");
        let image = json!({"name": "image", "type": "oci-image", "origin": "store", "revision": 5});
        let announce = json!({"tag": "application-app", "resources": [image]});
        let pending = model.ok("Resources.AddPendingResources", announce).await;
        refresh["resource-ids"] = json!({"image": pending["pending-ids"][0]});
        model.ok("Application.SetCharm", refresh).await;
        assert_eq!(revisions_of_resources(&mut model).await, pinned(5));
    }
}

#[tokio::test]
async fn a_related_placeholder_with_no_units_is_active() {
    for series in BOTH_SERIES {
        let (_sandbox, _, mut model) = start(series).await;
        model.deploy_placeholder("keystone", 1).await;
        model.deploy_placeholder("router", 0).await;
        let endpoints = json!({"endpoints": ["keystone:shared-db", "router:shared-db"]});
        model.ok("Application.AddRelation", endpoints).await;
        let status =
            model.status_when(|it| it["relations"][0]["status"]["status"] == "joined").await;
        let router = &status["applications"]["router"];
        assert_eq!(router["status"]["status"], "active");
        assert_eq!(router["endpoint-bindings"]["shared-db"], "alpha");
    }
}

#[tokio::test]
async fn a_bare_risk_means_the_default_track() {
    for series in ALL_SERIES {
        let (sandbox, _, mut model) = start(series).await;
        let publish =
            json!({"command": "publish", "charm": "db", "default-track": "14", "revision": 70});
        sandbox.control(publish).await;
        let found = from_store(&mut model, "db", "stable", None).await["charm-origin"].take();
        assert_eq!((&found["track"], &found["revision"]), (&json!("14"), &json!(70)));
    }
}

#[tokio::test]
async fn until_its_download_ends_a_charm_has_no_id_and_no_actions_and_units_cannot_fetch_it() {
    let (sandbox, _, mut model) = start("3.6").await;
    let archive = zip_of_folder(&charm_folder("probe"));
    sandbox.control(json!({"command": "publish", "charm": "app", "archive": archive})).await;
    let facts = async |model: &mut Socket| {
        let origin = model.ok("Application.GetCharmURLOrigin", json!({"application": "app"})).await;
        let specs = model.about("Action.ApplicationsCharmsActions", "application-app").await;
        (origin["charm-origin"]["id"] != "", specs["actions"].is_object())
    };
    sandbox.control(json!({"command": "hold-downloads"})).await;
    model.deploy_placeholder("app", 1).await;
    assert_eq!(facts(&mut model).await, (false, false));
    sandbox.control(json!({"command": "release-downloads"})).await;
    assert_eq!(facts(&mut model).await, (true, true));
    model.unit_when_idle("app/0", "active").await;

    sandbox.control(json!({"command": "hold-downloads"})).await;
    let refresh = from_store(&mut model, "app", "edge", None).await;
    model.ok("Application.SetCharm", refresh).await;
    let is_failing = |it: &Value| it["app"]["units"]["app/0"]["agent-status"]["status"] == "failed";
    let unit = model.applications_when(is_failing).await["app"]["units"]["app/0"].take();
    assert_eq!(unit["agent-status"]["info"], "resolver loop error");
    assert_eq!(unit["charm"], "ch:amd64/app-1");
    sandbox.control(json!({"command": "release-downloads"})).await;
    model.until_hook_ran("app/0", "upgrade-charm", 1).await;
}

#[tokio::test]
async fn a_charm_that_was_cleaned_up_has_to_be_added_again() {
    let (sandbox, _, mut model) = start("2.9").await;
    let first = from_store(&mut model, "app", "stable", None).await;
    model.ok("Application.Deploy", json!({"applications": [first]})).await;
    let refresh = from_store(&mut model, "app", "edge", None).await;
    sandbox.control(json!({"command": "lose-charm"})).await;
    let refused = model.call("Application.SetCharm", refresh.clone()).await;
    assert!(text(&refused["error"]).ends_with("charm: not found or not alive"), "{refused}");
    assert_eq!(model.call("Application.SetCharm", refresh).await["error-code"], "not found");
    let again = from_store(&mut model, "app", "edge", None).await;
    model.ok("Application.SetCharm", again).await;
}
