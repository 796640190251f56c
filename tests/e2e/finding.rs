//! Finding operations, revisions and instances again.

use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use tonic::Code;
use tonic::transport::server::TcpIncoming;

use crate::support::{Rig, Server, assert_mentions, charmline, merged};

fn each(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|it| it[field].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn an_operation_names_what_it_was_and_each_filter_finds_it() {
    let rig = Rig::with_shop("3.6").await;
    rig.succeed("CreateModel", json!({"model": "spare"})).await;
    let failing = json!({"application": "db", "action": "run", "parameters": {"script": "exit 1"}});
    let request = json!({"name": "shop", "parameters": {"db": {"scale": 2}}, "after": [failing], "wait": {"settle": "1s"}});
    let id = rig.start("Upgrade", request).await.end().await.id;

    let all = rig.call("ListOperations", json!({})).await["operations"].take();
    let facts = |it: &Value| {
        json!([
            it["caller"],
            it["controller"],
            it["instance"],
            it["model"],
            it["parent_id"],
            it["error_reason"]
        ])
    };
    assert_eq!(facts(&all[0]), json!(["local", "sandbox", "", "shop", id, "ACTION_FAILED"]));
    assert_eq!(facts(&all[1]), json!(["local", "sandbox", "shop", "shop", "", "ACTION_FAILED"]));
    for (filter, kinds) in [
        (json!({"kind": "Install"}), "Install"),
        (json!({"instance": "shop", "caller": "local"}), "RunAction Upgrade Install"),
        (json!({"model": "admin/spare", "controller": "sandbox"}), "CreateModel"),
        (json!({"parent_id": id}), "RunAction"),
        (json!({"error_reason": "ACTION_FAILED", "page_size": 1}), "RunAction"),
        (
            json!({"since": all[2]["create_time"], "until": all[0]["create_time"]}),
            "Upgrade CreateModel",
        ),
        (json!({"min_duration": "1s", "kind": "Upgrade"}), "Upgrade"),
        (json!({"id_part": id[24..]}), "Upgrade"),
        (json!({"min_duration": "3600s"}), ""),
        (json!({"id_part": "%"}), ""),
        (json!({"caller": "other"}), ""),
        (json!({"controller": "other"}), ""),
    ] {
        let found = rig.call("ListOperations", filter.clone()).await;
        assert_eq!(each(&found["operations"], "kind").join(" "), kinds, "{filter}");
    }

    for part in [&id[28..], &id[..30]] {
        assert_mentions(&rig.cli_ok(&["operations", "get", part]).await, &["Upgrade shop", &id]);
    }
    assert_mentions(
        &rig.cli_error(&["operations", "cancel", &id[..2]]).await,
        &["give more of the id"],
    );
    assert_mentions(
        &rig.cli_ok(&["operations", "list", "--parent", &id[28..], "--since", "1h"]).await,
        &["RunAction", "local"],
    );
    assert_mentions(&rig.cli_ok(&["history", "shop"]).await, &[&format!("{id}  ACTION_FAILED")]);
}

#[tokio::test]
async fn a_revisions_bundle_says_what_was_asked_and_changes_nothing_if_applied() {
    let rig = Rig::new("3.6").await;
    let bundle = "
machines: {'0': {constraints: mem=2G, annotations: {rack: a}}}
applications:
  db:
    {charm: db, channel: 14/stable, num_units: 2, to: ['0', 'lxd:0'], trust: true, options: {code: '007', debug: 'no'},
     storage: {data: 'ebs,2G,2'}, bindings: {'': alpha}, resources: {tools: 3}, offers: {main: {endpoints: [db], acl: {ann: read}}}}
  web: {charm: web, num_units: 1, to: [db/0], expose: true, annotations: {tier: front}}
relations: [[web:db, db:db]]";
    let quick = json!({"name": "shop", "trust": true, "wait": {"settle": "0s"}});
    rig.succeed("Install", merged(quick.clone(), json!({"source": {"bundle_yaml": bundle}, "parameters": {"web": {"config": {"port": 81}}}}))).await;
    let written = rig.cli_ok(&["history", "shop", "--bundle", "1"]).await;
    let read: Value = serde_yaml::from_str(&written).unwrap();
    assert_eq!(read["applications"]["db"]["options"], json!({"code": "007", "debug": "no"}));
    assert_eq!(
        (
            &read["applications"]["web"]["options"]["port"],
            &read["applications"]["db"]["storage"]["data"]
        ),
        (&json!(81), &json!("ebs,2048M,2"))
    );

    let again = json!({"source": {"bundle_yaml": written}, "converge": true, "prune": true});
    assert_eq!(rig.succeed("Upgrade", merged(quick, again)).await["upgrade"]["changes"], json!([]));
    assert_eq!(rig.cli_ok(&["history", "shop", "--bundle", "0"]).await, written);
    rig.refusal("GetRevision", json!({"name": "shop", "revision": 9}))
        .await
        .is(Code::NotFound, "REVISION_NOT_FOUND");
}

#[tokio::test]
async fn labels_select_instances_and_outlast_an_upgrade() {
    let rig = Rig::new("3.6").await;
    for (name, tier) in [("a", "tier=db"), ("b", "tier=web"), ("c", "tier=db")] {
        rig.cli_ok(&[
            "install", name, "ch:app", "--label", tier, "--label", "new=", "--settle", "0s",
        ])
        .await;
    }
    rig.cli_ok(&["label", "c", "team=x", "--remove", "new"]).await;
    rig.succeed(
        "Upgrade",
        json!({"name": "c", "parameters": {"app": {"scale": 2}}, "wait": {"settle": "0s"}}),
    )
    .await;
    for (selector, names) in [("tier=db", "a c"), ("tier in (db),!new", "c"), ("team!=x", "a b")] {
        let found = rig.call("ListInstances", json!({"selector": selector, "page_size": 2})).await;
        assert_eq!(
            (each(&found["instances"], "name").join(" "), &found["next_page_token"]),
            (names.to_owned(), &json!(""))
        );
    }
    assert_mentions(&rig.cli_ok(&["list", "-l", "team"]).await, &["yes    team=x,tier=db"]);
    assert_mentions(&rig.cli_error(&["list", "-l", "a b"]).await, &["--selector"]);
    assert_mentions(&rig.cli_error(&["label", "a", "tier=a b"]).await, &["no label's value"]);
}

#[tokio::test]
async fn status_does_not_name_an_uninstall_that_has_failed_as_running() {
    let rig = Rig::with_shop("3.6").await;
    rig.fault("hold-volume", json!({"model": "shop", "message": "it is busy"})).await;
    let mut uninstall =
        rig.start("Uninstall", json!({"name": "shop", "destroy_storage": true})).await;
    uninstall.until("it is busy").await;
    assert_mentions(
        &rig.status("shop").await["outstanding"].to_string(),
        &["being uninstalled by"],
    );
    rig.call("CancelOperation", json!({"id": uninstall.id})).await;
    uninstall.end().await;
    assert_mentions(
        &rig.status("shop").await["outstanding"].to_string(),
        &["ended before the instance was uninstalled"],
    );
}

#[tokio::test]
async fn the_server_lists_its_features_and_a_command_refuses_what_an_older_one_would_ignore() {
    let info = Server::start(&[]).await.call("GetServerInfo", json!({})).await;
    assert_eq!(info["version"], env!("CARGO_PKG_VERSION"));
    assert_mentions(&info["features"].to_string(), &["\"Exec\"", "\"WaitOptions.fail_on\""]);

    // Like the first release, it has no GetServerInfo.
    let listener = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let old =
        tonic::transport::Server::builder().add_service(tonic_health::server::health_reporter().1);
    let _serving = AbortOnDropHandle::new(tokio::spawn(old.serve_with_incoming(listener)));
    for (command, complaint) in [
        (&["list", "-l", "a=b"][..], "ListInstancesRequest.selector"),
        (&["scale", "shop", "db", "2", "--fail-on", "blocked"], "WaitOptions.fail_on"),
    ] {
        let output = charmline().args(command).args(["--server", &address]).output().await.unwrap();
        assert_mentions(&String::from_utf8_lossy(&output.stderr), &[complaint, "SERVER_TOO_OLD"]);
    }
}
