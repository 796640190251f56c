//! Changing applications once they are deployed.

use serde_json::{Value, json};

use super::raw::{ALL_SERIES, start, text};
use super::units::hooks_of;

#[tokio::test]
async fn config_and_a_new_charm_reach_the_unit_as_hooks() {
    for series in ALL_SERIES {
        let (sandbox, _, mut model) = start(series).await;
        model.deploy("probe", "probe", 1, json!({})).await;
        model.unit_when_idle("probe/0", "active").await;
        let before = hooks_of(&sandbox, "probe/0").await.len();

        let unknown = model.configure("probe", json!({"colour": "red"})).await;
        assert_eq!(unknown["error"]["message"], "unknown option \"colour\"");
        model.configure("probe", json!({"fail-in": "config-changed", "failures": "1"})).await;
        model.unit_when_idle("probe/0", "error").await;
        model.ok("Application.ResolveUnitErrors", json!({"all": true, "retry": true})).await;
        model.unit_when_idle("probe/0", "active").await;

        let url = model.add_charm("probe").await;
        let refresh =
            json!({"application": "probe", "charm-url": url, "charm-origin": {"source": "local"}});
        model.ok("Application.SetCharm", refresh).await;
        model.until_hook_ran("probe/0", "upgrade-charm", 1).await;
        model.unit_when_idle("probe/0", "active").await;
        let expected = ["config-changed", "config-changed", "upgrade-charm", "config-changed"];
        assert_eq!(hooks_of(&sandbox, "probe/0").await[before..], expected);

        let reset = json!({"Args": [{"application": "probe", "options": ["failures"]}]});
        model.ok("Application.UnsetApplicationsConfig", reset).await;
        let read = model.ok("Application.Get", json!({"application": "probe"})).await;
        assert_eq!(read["config"]["failures"]["value"], 1000);
        assert_eq!(read["config"]["fail-in"]["source"], "user");
    }
}

#[tokio::test]
async fn a_unit_in_error_holds_its_application_until_force_is_used() {
    let (_sandbox, _, mut model) = start("4.0").await;
    model.deploy("probe", "probe", 1, json!({"fail-in": "stop"})).await;
    model.unit_when_idle("probe/0", "active").await;
    model.deploy("sidekick", "sidekick", 0, json!({})).await;
    let relation = json!({"endpoints": ["probe", "sidekick"]});
    let has_subordinate = |it: &Value| it["probe"]["units"]["probe/0"]["subordinates"].is_object();
    model.ok("Application.AddRelation", relation.clone()).await;
    model.applications_when(has_subordinate).await;
    model.ok("Application.DestroyRelation", relation).await;
    model.applications_when(|it| !has_subordinate(it)).await;

    let destroy =
        |force| json!({"applications": [{"application-tag": "application-probe", "force": force}]});
    model.ok("Application.DestroyApplication", destroy(false)).await;
    let unit = model.unit_when_idle("probe/0", "error").await;
    assert_eq!(unit["agent-status"]["life"], "dying");
    model.ok("Application.DestroyApplication", destroy(true)).await;
    let status = model.status_when(|it| it["applications"]["probe"].is_null()).await;
    assert_eq!((&status["machines"], &status["relations"]), (&json!({}), &Value::Null));
}

#[tokio::test]
async fn pods_follow_the_scale_and_reuse_their_numbers() {
    let (_sandbox, mut controller, _) = start("3.6").await;
    let mut model = controller.kubernetes_model().await;
    model.deploy_placeholder("web", 1).await;
    for count in [3, 1, 2] {
        let asked =
            json!({"applications": [{"application-tag": "application-web", "scale": count}]});
        model.ok("Application.ScaleApplications", asked).await;
        model.applications_when(|it| it["web"]["units"].as_object().unwrap().len() == count).await;
        model.unit_when_idle(&format!("web/{}", count - 1), "active").await;
    }
    let added = model.call("Application.AddUnits", json!({"application": "web", "num-units": 1}));
    assert_eq!(added.await["error-code"], "not supported");
    let added = model.call("MachineManager.AddMachines", json!({})).await;
    assert_eq!(added["error-code"], "not supported");
}

#[tokio::test]
async fn a_charm_needs_its_resources_and_reads_each_upload() {
    for series in ALL_SERIES {
        let (_sandbox, _, mut model) = start(series).await;
        let mut application = json!({"application": "stocked", "num-units": 1});
        let refused = model.try_deploy("stocked", application.clone()).await;
        assert_eq!(refused["error"]["message"], "not all pending resources for charm provided");

        let motto =
            json!({"name": "motto", "type": "file", "path": "motto.txt", "origin": "upload"});
        let announce = json!({"tag": "application-stocked", "resources": [motto]});
        let id = text(&model.ok("Resources.AddPendingResources", announce).await["pending-ids"][0]);
        assert_eq!(model.upload_resource("stocked/motto", &id, "first").await.status(), 200);
        application["resources"] = json!({"motto": id});
        application["storage"] = json!({"data": {"Size": 2048, "Count": 1}});
        assert_eq!(model.try_deploy("stocked", application).await, json!({}));
        let unit = model.unit_when_idle("stocked/0", "active").await;
        assert_eq!(unit["workload-status"]["info"], "first");

        assert_eq!(model.upload_resource("stocked/motto", "", "second").await.status(), 200);
        model.applications_when(|it| it["stocked"]["status"]["info"] == "second").await;
        let listed = model.about("Resources.ListResources", "application-stocked").await;
        assert_eq!(listed["resources"][0]["size"], 6);
        let origin =
            model.ok("Application.GetCharmURLOrigin", json!({"application": "stocked"})).await;
        let info = model.ok("Charms.CharmInfo", json!({"url": origin["url"]})).await;
        assert_eq!(info["meta"]["resources"]["motto"]["path"], "motto.txt");

        if series == "2.9" {
            let metrics = model.about("MetricsDebug.GetMetrics", "application-stocked").await;
            assert_eq!(metrics["metrics"][0]["value"], "3");
        } else {
            let status = model.ok("Client.FullStatus", json!({"include-storage": true})).await;
            assert_eq!(status["filesystems"][0]["info"]["size"], 2048);
        }
    }
}

#[tokio::test]
async fn on_2_9_a_store_charm_is_resolved_added_and_deployed() {
    let (_sandbox, _, mut model) = start("2.9").await;
    let origin = json!({"source": "charm-hub", "risk": "edge", "series": "focal"});
    let asked = json!({"resolve": [{"reference": "ch:db", "charm-origin": origin}]});
    let found = model.ok("Charms.ResolveCharms", asked).await["Results"][0].take();
    assert_eq!(found["url"], "ch:amd64/focal/db-4");
    let add = json!({"url": found["url"], "charm-origin": found["charm-origin"]});
    let origin = model.ok("Charms.AddCharm", add).await["charm-origin"].take();
    let db = json!({"application": "db", "charm-url": found["url"], "charm-origin": origin});
    assert_eq!(model.first("Application.Deploy", json!({"applications": [db]})).await, json!({}));

    model.ok("Application.Expose", json!({"application": "db"})).await;
    let db = model.applications_when(|it| it["db"]["exposed"] == true).await["db"].take();
    assert_eq!((&db["series"], &db["charm-channel"]), (&json!("focal"), &json!("latest/edge")));
}

#[tokio::test]
async fn on_2_9_a_much_newer_client_logs_in_and_is_then_refused() {
    let (_sandbox, controller, _) = start("2.9").await;
    for (version, code) in [("3.6.0", json!("incompatible client")), ("2.9.43", Value::Null)] {
        let mut socket = controller.target.open("/api").await;
        let password = &controller.target.password;
        let login =
            json!({"auth-tag": "user-admin", "credentials": password, "client-version": version});
        socket.login = socket.ok("Admin.Login", login).await;
        assert_eq!(socket.call("Cloud.Clouds", json!({})).await["error-code"], code);
    }
}

#[tokio::test]
async fn a_delayed_hook_starts_no_sooner_than_asked() {
    let (sandbox, _, mut model) = start("3.6").await;
    model.deploy("probe", "probe", 1, json!({})).await;
    model.unit_when_idle("probe/0", "active").await;
    sandbox.control(json!({"command": "delay-hooks", "millis": 500})).await;
    let changed = tokio::time::Instant::now();
    model.configure("probe", json!({"fail-in": "config-changed"})).await;
    model.unit_when_idle("probe/0", "error").await;
    assert!(changed.elapsed().as_millis() >= 500);
}
