//! Single applications, when hooks are late, replies are lost and requests are wrong.

use serde_json::{Value, json};
use tonic::Code;

use crate::support::{Rig, assert_mentions, charm_folder, merged, zip_of, zip_of_folder};

const SERIES: [&str; 3] = ["2.9", "3.6", "4.0"];

/// A request about an application of `shop`.
fn about(application: &str, fields: Value) -> Value {
    merged(json!({"model": "shop", "application": application}), fields)
}

/// The same, with no settle period.
fn change(application: &str, fields: Value) -> Value {
    merged(about(application, json!({"wait": {"settle": "0s"}})), fields)
}

fn local(charm: &str) -> Value {
    json!({"archive": zip_of_folder(&charm_folder(charm))})
}

/// A charm with an option of each type, which shows its config as its status message.
fn typed_charm(more_metadata: &str) -> String {
    let options = "options: {debug: {type: boolean}, port: {type: int}, ratio: {type: float}, tag: {type: string}, mode: {type: string}}";
    zip_of(&[
        ("metadata.yaml", format!("name: typed\n{more_metadata}").as_str()),
        ("manifest.yaml", "bases: [{name: ubuntu, channel: '24.04'}]"),
        ("config.yaml", options),
        ("dispatch", "#!/bin/sh\nstatus-set active \"$(config-get --format=json)\""),
    ])
}

async fn config_seen_by(rig: &Rig, application: &str) -> Value {
    let status = rig.status("shop").await;
    let mut applications = status["model"]["applications"].as_array().unwrap().iter();
    let unit = &applications.find(|it| it["name"] == application).unwrap()["units"][0];
    serde_json::from_str(unit["workload"]["message"].as_str().unwrap()).unwrap()
}

#[tokio::test]
async fn the_state_from_before_a_config_change_does_not_count_as_ready() {
    let rig = Rig::with_shop("3.6").await;
    rig.succeed(
        "DeployApplication",
        change("web", json!({"source": {"archive": typed_charm("")}})),
    )
    .await;
    rig.fault("delay-hooks", json!({"millis": 2000})).await;
    rig.succeed("SetApplicationConfig", about("web", json!({"config": {"port": 80}}))).await;
    assert_eq!(config_seen_by(&rig, "web").await, json!({"port": 80}));
}

#[tokio::test]
async fn a_refresh_waits_for_units_that_are_late_to_take_it_up() {
    let rig = Rig::with_shop("4.0").await;
    rig.fault("delay-hooks", json!({"millis": 2000})).await;
    let request =
        change("db", json!({"source": {"archive": typed_charm("")}, "config": {"port": "81"}}));
    let mut refresh = rig.start("RefreshApplication", request).await;
    refresh.until("yet to run upgrade-charm").await;
    refresh.end().await.success();
    assert_eq!(config_seen_by(&rig, "db").await, json!({"port": 81}));
}

#[tokio::test]
async fn every_path_gives_a_charm_the_same_typed_values() {
    let config = json!({"debug": true, "port": 8080, "ratio": 0.5, "tag": "007", "mode": "no"});
    for series in SERIES {
        let rig = Rig::new(series).await;
        let bundle = format!(
            "applications: {{bundled: {{charm: ./typed, num_units: 1, options: {config}}}, changed: {{charm: ./typed, num_units: 1}}, typed: {{charm: ./typed, num_units: 1}}}}"
        );
        let files = json!({"source": {"files": {"./typed": {"data": typed_charm("")}}}});
        rig.install("shop", &bundle, files).await.end().await.success();
        let deploy = json!({"source": {"archive": typed_charm("")}, "config": config});
        rig.succeed("DeployApplication", change("deployed", deploy)).await;
        let later = json!({"config": config, "wait": {"settle": "1s"}});
        rig.succeed("SetApplicationConfig", about("changed", later)).await;
        let pairs = ["debug=true", "port=8080", "ratio=0.5", "tag=007", "mode=no"];
        rig.cli_ok(&[&["config", "shop", "typed", "--settle", "1s"], &pairs[..]].concat()).await;

        for application in ["bundled", "deployed", "changed", "typed"] {
            assert_eq!(
                config_seen_by(&rig, application).await,
                config,
                "{application} on {series}"
            );
        }
        rig.cli_ok(&["config", "shop", "typed", "--reset", "port", "--no-wait"]).await;
        let shown = rig.cli_ok(&["config", "shop", "typed"]).await;
        assert_mentions(&shown, &["\"007\"", "0.5", "unset"]);
        assert!(!shown.contains("8080"), "{shown}");
    }
}

#[tokio::test]
async fn a_stuck_removal_of_an_application_yields_to_force_and_frees_the_name() {
    for series in SERIES {
        let rig = Rig::with_shop(series).await;
        let web = change("web", json!({"source": local("probe"), "config": {"fail-in": "stop"}}));
        rig.succeed("DeployApplication", web.clone()).await;

        let mut polite = rig.start("DestroyApplication", about("web", json!({}))).await;
        polite.until("web/0 in error").await;
        rig.refusal("DeployApplication", web.clone()).await.mentions(&["being removed"]);
        rig.refusal("DestroyApplication", about("web", json!({})))
            .await
            .is(Code::Aborted, "OPERATION_CONFLICT");

        rig.succeed("DestroyApplication", about("web", json!({"force": true}))).await;
        polite.end().await.failure(Code::Aborted, "SUPERSEDED");
        let forced = &rig.sent("Application.DestroyApplication")[1]["applications"][0];
        assert_eq!((&forced["force"], &forced["destroy-storage"]), (&json!(true), &json!(false)));
        rig.succeed("DeployApplication", web).await;
    }
}

#[tokio::test]
async fn resolving_a_hook_frees_the_operation_that_is_stuck_on_it() {
    let rig = Rig::with_shop("3.6").await;
    rig.succeed("SetApplicationConfig", change("db", json!({"config": {"fail-in": "stop"}}))).await;
    let mut scale = rig.start("ScaleApplication", change("db", json!({"count": 1}))).await;
    scale.until("hook failed").await;
    rig.succeed("ResolveUnits", change("db", json!({"skip_hook": true}))).await;
    assert_eq!(scale.end().await.success()["scale_application"]["units"], json!(["db/0"]));
}

#[tokio::test]
async fn an_unknown_application_is_not_found_and_the_known_ones_are_listed() {
    let rig = Rig::with_shop("4.0").await;
    for (rpc, fields) in [
        ("SetApplicationConfig", json!({"config": {"a": 1}})),
        ("GetApplicationConfig", json!({})),
        ("GetApplicationLeader", json!({})),
        ("ListApplicationMetrics", json!({})),
        ("RefreshApplication", json!({})),
        ("ScaleApplication", json!({"count": 1})),
        ("AddUnits", json!({})),
        ("RemoveUnits", json!({"units": ["dv/0"]})),
        ("ExposeApplication", json!({})),
        ("UnexposeApplication", json!({})),
        ("ResolveUnits", json!({})),
        ("DestroyApplication", json!({})),
    ] {
        rig.refusal(rpc, about("dv", fields))
            .await
            .is(Code::NotFound, "APPLICATION_NOT_FOUND")
            .mentions(&["\"dv\"", "it has: db"]);
    }
}

#[tokio::test]
async fn scaling_does_not_wait_for_a_blocked_neighbour_on_either_kind_of_model() {
    const BUNDLE: &str = "applications: {web: {charm: ./probe, num_units: 1}, db: {charm: ./probe, num_units: 1, options: {on-start: status-set blocked}}}";
    for (series, kind) in
        [("2.9", "bundle: kubernetes\n"), ("4.0", "bundle: kubernetes\n"), ("3.6", "")]
    {
        let rig = Rig::new(series).await;
        let accept =
            json!({"wait": {"accept": ["WORKLOAD_STATE_ACTIVE", "WORKLOAD_STATE_BLOCKED"]}});
        rig.install("shop", &format!("{kind}{BUNDLE}"), accept).await.end().await.success();
        for (count, units) in [("3", "web/0, web/1, web/2."), ("1", "web/0."), ("0", "none.")] {
            let said = rig.cli_ok(&["scale", "shop", "web", count, "--settle", "0s"]).await;
            assert_mentions(&said, &[&format!("Units of web: {units}")]);
            assert!(!said.contains("db/0"), "{said}");
        }
        if !kind.is_empty() {
            rig.refusal("AddUnits", about("web", json!({})))
                .await
                .is(Code::FailedPrecondition, "CLOUD_UNSUITABLE");
        }
    }
}

#[tokio::test]
async fn units_are_added_once_through_lost_calls_and_a_crash() {
    let mut rig = Rig::with_shop("3.6").await;
    let add_units = json!({"request": "Application.AddUnits"});
    for (fault, added) in [("drop-reply", "db/2"), ("drop-request", "db/3")] {
        rig.fault(fault, add_units.clone()).await;
        let outcome = rig.succeed("AddUnits", change("db", json!({}))).await;
        assert_eq!(outcome["add_units"]["added"], json!([added]));
    }

    rig.fault("hold", add_units).await;
    let id = rig.start("ScaleApplication", change("db", json!({"count": 6}))).await.id;
    rig.fault("await-held", json!({})).await;
    rig.server.crash_and_restart().await;
    let outcome = rig.watch(&id, 0).await.end().await.success();
    assert_eq!(outcome["scale_application"]["added"], json!(["db/4", "db/5"]));
}

#[tokio::test]
async fn a_charmhub_subordinate_is_not_waited_for_to_get_a_unit() {
    for series in SERIES {
        let rig = Rig::new(series).await;
        let bundle = "applications: {agent: {charm: log-subordinate, num_units: 1}}";
        let installed = rig.install("shop", bundle, json!({})).await.end().await;
        let source = json!({"source": {"charmhub": {"name": "log-subordinate"}}});
        let deployed = rig.start("DeployApplication", change("other", source)).await.end().await;
        for ended in [installed, deployed] {
            ended.success();
            assert_mentions(&ended.log().concat(), &["is a subordinate"]);
        }
        assert_eq!(rig.status("shop").await["ready"], true);
        rig.refusal("ScaleApplication", about("other", json!({"count": 1})))
            .await
            .mentions(&["subordinate"]);
    }
}

#[tokio::test]
async fn a_charmhub_deployment_carries_all_its_fields_and_uploads_after_a_lost_reply() {
    let rig = Rig::with_shop("4.0").await;
    rig.fault("drop-reply", json!({"request": "Application.DeployFromRepository"})).await;
    let wanted = json!({
        "source": {"charmhub": {"name": "nginx", "channel": "1/beta", "revision": 9}},
        "constraints": "cores=2", "placement": ["1"], "storage": {"cache": {"size_mib": 512}},
        "resources": {"site": {"file": {"data": ""}}, "certs": {"revision": 4}},
    });
    rig.succeed("DeployApplication", change("web", wanted)).await;
    let sent = rig.sent("Application.DeployFromRepository");
    let expected = json!({
        "revision": 9, "Cons": {"cores": 2}, "Placement": [{"scope": "#", "directive": "1"}],
        "storage": {"cache": {"Size": 512, "Count": 1}}, "resources": {"certs": "4", "site": "upload"},
    });
    assert_eq!(sent.len(), 1);
    assert_eq!(merged(sent[0]["Args"][0].clone(), expected), sent[0]["Args"][0]);

    // The refresh lists the application's resources, which shows who uploaded each.
    rig.succeed("RefreshApplication", change("web", json!({}))).await;
    let listed = rig.sandbox.calls("Resources.ListResources").pop().unwrap();
    assert_eq!(listed["reply"]["response"]["results"][0]["resources"][1]["username"], "admin");
}

#[tokio::test]
async fn config_values_and_registry_passwords_reach_no_event_or_log() {
    const SECRET: &str = "correct-horse";
    let rig = Rig::with_shop("3.6").await;
    let image =
        json!({"image": {"reference": "example.test/web:1", "user": "u", "password": SECRET}});
    let source = json!({"archive": typed_charm("resources: {web: {type: oci-image}}")});
    let request = change("web", json!({"source": source, "resources": {"web": image}}));
    let deployed = rig.start("DeployApplication", request).await.end().await;
    deployed.success();

    // This charm quotes its config in its status, and then the controller does in an error.
    let request = about("web", json!({"config": {"tag": SECRET}, "wait": {"settle": "1s"}}));
    let changed = rig.start("SetApplicationConfig", request.clone()).await.end().await;
    assert_eq!(changed.success()["set_application_config"]["set_keys"], json!(["tag"]));
    rig.fault(
        "refuse",
        json!({"request": "Application.SetConfigs", "message": format!("bad {SECRET}")}),
    )
    .await;
    let refused = rig.start("SetApplicationConfig", request).await.end().await;
    refused.failure(Code::FailedPrecondition, "CONTROLLER_REFUSED").mentions(&["tag"]);
    let mistyped = rig
        .refusal("SetApplicationConfig", about("web", json!({"config": {"port": SECRET}})))
        .await;
    mistyped.mentions(&["port", "whole number"]);

    let events = json!([deployed.events, changed.events, refused.events]);
    for text in [events.to_string(), mistyped.message, rig.log()] {
        assert!(!text.contains(SECRET), "{text}");
    }
}

#[tokio::test]
async fn a_wrong_request_is_refused_by_its_field_and_changes_nothing() {
    let rig = Rig::with_shop("3.6").await;
    let deploy = |fields| {
        ("DeployApplication", about("web", merged(json!({"source": local("probe")}), fields)))
    };
    let on_db = |rpc, fields| (rpc, about("db", fields));
    let image = json!({"motto": {"image": {"reference": "a/b"}}});
    for ((rpc, request), field, words) in [
        (
            (
                "DeployApplication",
                about("web", json!({"source": {"bundle_yaml": "applications: {a: {charm: a}}"}})),
            ),
            "source",
            "is a bundle",
        ),
        (deploy(json!({"config": {"colour": "red"}})), "source", "fail-in, failures"),
        (deploy(json!({"config": {"trust": true}})), "config", "of its own"),
        (deploy(json!({"base": "ubuntu@18.04"})), "source", "not built for"),
        (deploy(json!({"constraints": "ram=1G"})), "constraints", "mem"),
        (deploy(json!({"placement": ["7"]})), "placement", "it has: 0, 1"),
        (deploy(json!({"placement": ["0", "1"]})), "placement", "2 places"),
        (deploy(json!({"storage": {"data": {}}})), "storage", "no store"),
        (deploy(json!({"source": local("stocked")})), "resources", "add: motto"),
        (deploy(json!({"source": local("stocked"), "resources": image})), "resources", "a file"),
        (on_db("RefreshApplication", json!({"channel": "edge"})), "source", "local charm"),
        (on_db("SetApplicationConfig", json!({})), "config", "reset_keys"),
        (
            on_db("SetApplicationConfig", json!({"reset_keys": ["colour"]})),
            "reset_keys",
            "no option",
        ),
        (on_db("ScaleApplication", json!({})), "count", "must be set"),
        (on_db("AddUnits", json!({"count": 4_000_000})), "count", "limit"),
        (on_db("RemoveUnits", json!({"units": ["db/0", "db/5"]})), "units", "db/0, db/1"),
        (on_db("ExposeApplication", json!({"cidrs": ["10.0.0.0/33"]})), "cidrs", "network"),
        (on_db("ResolveUnits", json!({"units": ["db/0"]})), "units", "not in error"),
    ] {
        let refusal = rig.refusal(rpc, request).await;
        assert_eq!(refusal.mentions(&[words]).field.as_deref(), Some(field), "{rpc}");
    }
    assert_eq!(
        (rig.sent("Application.Deploy").len(), rig.sent("Application.DestroyUnit").len()),
        (1, 0)
    );
}
