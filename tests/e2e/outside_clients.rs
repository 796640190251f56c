//! Programs that other people wrote: python-libjuju, ops and grpcurl.

use std::process::Output;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{
    Rig, Server, assert_mentions, charm_folder, has_program, in_time, merged, probe_bundle,
    python_has, zip_of_folder,
};

on_each_series!(a_charm_written_on_ops_installs_and_runs_an_action);

/// The report of `libjuju_driver.py`.
async fn libjuju_on_shop(rig: &Rig) -> Value {
    let mut driver = Command::new("python3");
    driver.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/libjuju_driver.py"));
    driver
        .arg("shop")
        .arg(charm_folder("ops-greeter"))
        .arg("greet")
        .env("JUJU_DATA", rig.sandbox.juju_data());
    let output = in_time("python-libjuju", driver.kill_on_drop(true).output()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[tokio::test]
async fn python_libjuju_reads_back_config_relations_machines_and_offers() {
    if !python_has("juju") || !python_has("ops") {
        return;
    }
    let rig = Rig::new("3.6").await;
    let bundle = "applications:
        {db: {charm: ./probe, num_units: 1, options: {failures: 7}}, web: {charm: ./probe}}";
    rig.install("shop", bundle, json!({})).await.end().await.success();
    let change = async |rpc, request| {
        rig.succeed(rpc, merged(request, json!({"model": "shop", "wait": {"settle": "0s"}}))).await
    };
    let config = json!({"failures": 9, "fail-in": "007"});
    change("SetApplicationConfig", json!({"application": "db", "config": config})).await;
    change("AddRelation", json!({"endpoints": ["db:out", "web"]})).await;
    let made = change("CreateMachine", json!({"base": "ubuntu@22.04"})).await;
    let offer =
        json!({"model": "shop", "application": "db", "endpoints": ["out"], "name": "store"});
    rig.succeed("CreateOffer", offer).await;

    let seen = &libjuju_on_shop(&rig).await["seen"];
    let read = &seen["applications"]["db"]["config"];
    assert_eq!(read, &merged(read.clone(), config));
    assert_eq!(seen["relations"], json!([["db:out", "web:in"]]));
    let machine = &seen["machines"][made["create_machine"]["machine"]["id"].as_str().unwrap()];
    assert_eq!(machine["status"], "started");
    assert_mentions(machine["base"].as_str().unwrap(), &["ubuntu", "22.04"]);
    let offer = json!({"application": "db", "endpoints": ["out"]});
    assert_eq!(seen["offers"], json!({"admin/shop.store": offer}));
}

#[tokio::test]
async fn python_libjuju_sees_what_was_installed_and_works_beside_it() {
    if !python_has("juju") || !python_has("ops") {
        return;
    }
    let rig = Rig::new("3.6").await;
    let bundle = "
        applications: {db: {charm: ./probe, num_units: 2, options: {failures: 7}}, web: {charm: nginx, num_units: 1}}
        relations: [['db:out', 'web:in']]";
    rig.install("shop", bundle, json!({})).await.end().await.success();

    let report = libjuju_on_shop(&rig).await;
    let active = json!({"workload-status": "active"});
    let applications = &report["seen"]["applications"];
    assert_eq!(applications["db"]["units"], json!({"db/0": active, "db/1": active}));
    assert_eq!(applications["web"]["units"], json!({"web/0": active}));
    assert_eq!(applications["db"]["config"]["failures"], 7);
    assert_eq!(report["seen"]["relations"], json!([["db:out", "web:in"]]));
    assert_eq!(report["action"]["status"], "completed");

    // And the other way round.
    rig.succeed(
        "RunAction",
        json!({"model": "shop", "application": "ops-greeter", "action": "greet"}),
    )
    .await;
}

async fn a_charm_written_on_ops_installs_and_runs_an_action(series: &str) {
    if !python_has("ops") {
        return;
    }
    let rig = Rig::new(series).await;
    let source = json!({"archive": zip_of_folder(&charm_folder("ops-greeter"))});
    rig.succeed("Install", json!({"name": "hello", "source": source, "wait": {"settle": "0s"}}))
        .await;

    let greet = json!({
        "model": "hello", "application": "ops-greeter", "action": "greet",
        "parameters": {"name": "Juju"},
    });
    let ended = rig.start("RunAction", greet).await.end().await;
    ended.success();
    assert_mentions(&ended.task()["results"].to_string(), &["Hello, Juju"]);
    assert_eq!(ended.log().len(), 1);
}

async fn grpcurl(rig: &Rig, request: Option<Value>, what: &str) -> Output {
    let mut command = Command::new("grpcurl");
    command
        .arg("-plaintext")
        .args(request.iter().flat_map(|request| ["-d".to_owned(), request.to_string()]));
    in_time(what, command.arg(&rig.address).args(what.split(' ')).kill_on_drop(true).output())
        .await
        .unwrap()
}

#[tokio::test]
async fn grpcurl_needs_only_reflection_and_its_exit_code_is_true() {
    if !has_program("grpcurl") {
        return;
    }
    let rig = Rig::new("4.0").await;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let services = text(&grpcurl(&rig, None, "list").await.stdout);
    assert_mentions(&services, &["charmline.v1.ConnectorService", "grpc.health.v1.Health"]);
    assert_mentions(
        &text(&grpcurl(&rig, None, "describe charmline.v1.ActionService").await.stdout),
        &["at most once"],
    );

    let source = probe_bundle("applications: {db: {charm: ./probe, num_units: 1}}");
    let install = json!({"name": "shop", "source": source, "wait": {"settle": "0s"}});
    let installed = grpcurl(&rig, Some(install), "charmline.v1.ConnectorService/Install").await;
    assert!(installed.status.success(), "{installed:?}");

    let run = async |script| {
        grpcurl(&rig, Some(Rig::script_request(script)), "charmline.v1.ActionService/RunAction")
            .await
    };
    let succeeded = run("action-log working; action-set answer=42").await;
    assert!(succeeded.status.success(), "{succeeded:?}");
    assert_mentions(&text(&succeeded.stdout), &[r#""text": "working""#, r#""answer": "42""#]);

    let failed = run("action-fail broken").await;
    assert!(!failed.status.success());
    assert_mentions(&text(&failed.stderr), &["FailedPrecondition", r#""reason": "ACTION_FAILED""#]);
}

#[tokio::test]
async fn reflection_is_served_in_both_versions() {
    let server = Server::start(&[]).await;
    for version in ["v1", "v1alpha"] {
        let rpc = format!("grpc.reflection.{version}.ServerReflection.ServerReflectionInfo");
        assert_mentions(
            &server.call(&rpc, json!({"list_services": ""})).await.to_string(),
            &["charmline.v1.OperationService"],
        );
    }
}
