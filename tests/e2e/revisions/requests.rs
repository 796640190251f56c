//! What an upgrade carries over, expects, shows and installs.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tonic::Code;

use super::{SHOP, add_outsider, each, rig_with_shop, upgrade, upgrading};
use crate::support::{Probes, Rig, assert_mentions, merged, zip_of};

async fn planned(rig: &Rig, changes: Value) -> (Value, String) {
    let ended = upgrade(rig, SHOP, merged(changes, json!({"dry_run": true}))).await.end().await;
    (each(&ended.success()["upgrade"]["changes"], "description"), ended.log().concat())
}

#[tokio::test]
async fn earlier_overlays_and_parameters_are_dropped_with_a_warning_or_carried_over() {
    let rig = Rig::new("3.6").await;
    let overlay = "applications: {db: {options: {fail-in: 'include-file://hook'}}}";
    let source = json!({
        "overlays": [{"path": "site.yaml", "yaml": overlay}],
        "files": {"hook": {"data": BASE64_STANDARD.encode("never")}},
    });
    let parameters = json!({"web": {"scale": 2}});
    let first = json!({"source": source, "parameters": parameters});
    rig.install("shop", SHOP, first).await.end().await.success();
    rig.cli_ok(&["upgrade", "shop", "--set", "db.failures=7", "--settle", "0s"]).await;

    let (changes, warning) = planned(&rig, json!({})).await;
    assert_eq!(changes, json!(["reset options of db: fail-in, failures", "remove web/1"]));
    assert_mentions(
        &warning,
        &["overlay site.yaml, db.failures, the scale of web", "`keep_parameters`"],
    );

    let keeping = json!({"keep_parameters": true});
    upgrade(&rig, SHOP, keeping.clone()).await.end().await.success();
    assert_eq!(planned(&rig, keeping.clone()).await, (json!([]), String::new()));
    let own = json!({"source": {"overlays": [{"path": "site.yaml", "yaml": "{}"}]}});
    assert_eq!(
        planned(&rig, merged(keeping.clone(), own)).await.0,
        json!(["reset options of db: fail-in"])
    );
    // The parameters of an application that has left the bundle are no obstacle.
    upgrade(&rig, "applications: {db: {charm: ./probe, num_units: 1}}", keeping)
        .await
        .end()
        .await
        .success();
}

#[tokio::test]
async fn an_option_that_somebody_else_changed_is_changed_back_with_a_warning() {
    let rig = Rig::new("3.6").await;
    let ours = json!({"parameters": {"db": {"config": {"failures": 1}}}});
    rig.install("shop", SHOP, ours.clone()).await.end().await.success();
    add_outsider(&rig).await;
    assert_mentions(&planned(&rig, ours).await.1, &["somebody else", "of db", "back: failures"]);
    let deliberate = json!({"parameters": {"db": {"config": {"failures": 2}}}});
    assert_eq!(planned(&rig, deliberate).await.1, "");
}

#[tokio::test]
async fn converge_leaves_no_drift_but_takes_applications_only_with_prune() {
    let rig = rig_with_shop("4.0").await;
    add_outsider(&rig).await;
    rig.cli_ok(&["upgrade", "shop", "--converge", "--settle", "0s"]).await;
    assert_eq!(
        each(&rig.status("shop").await["drift"], "description"),
        json!(["remove application extra"])
    );
    upgrade(&rig, SHOP, json!({"converge": true, "prune": true})).await.end().await.success();
    assert_eq!(rig.status("shop").await["drift"], json!([]));
}

#[tokio::test]
async fn the_same_folder_from_another_packer_is_no_refresh() {
    let rig = Rig::new("3.6").await;
    let source = |files: &[(&str, &str)]| json!({"name": "shop", "source": {"archive": zip_of(files)}, "wait": {"skip": true}});
    let (metadata, dispatch) = (("metadata.yaml", "name: a"), ("dispatch", "#!/bin/sh"));
    rig.succeed("Install", source(&[metadata, dispatch])).await;
    for (files, refreshes) in
        [([dispatch, metadata], 0), ([metadata, ("dispatch", "#!/bin/bash")], 1)]
    {
        rig.succeed("Upgrade", source(&files)).await;
        assert_eq!(rig.sent("Application.SetCharm").len(), refreshes);
    }
}

#[tokio::test]
async fn an_upgrade_installs_what_is_absent_and_refuses_an_unexpected_revision() {
    let mut rig = Rig::new("3.6").await;
    let model = json!({"model": "made", "model_config": {"update-status-hook-interval": "7m"}});
    let request = upgrading("shop", SHOP, json!({"install_if_absent": true, "new_model": model}));
    let expecting = |revision: u32| merged(request.clone(), json!({"expected_revision": revision}));
    rig.refusal("Upgrade", expecting(1)).await.is(Code::Aborted, "REVISION_MISMATCH");

    let first = merged(expecting(0), json!({"options": {"request_id": "first"}}));
    let installed = rig.crash_during("Application.Deploy", "Upgrade", first.clone()).await;
    assert_eq!(installed.success()["upgrade"]["instance"]["model"], "admin/made");
    assert_eq!(rig.start("Upgrade", first).await.id, installed.id);

    let refusal = rig.refusal("Upgrade", expecting(0)).await;
    assert_eq!(refusal.is(Code::Aborted, "REVISION_MISMATCH").metadata["revision"], "1");
    rig.succeed("Upgrade", expecting(1)).await;
    let revisions = rig.call("ListRevisions", json!({"name": "shop"})).await;
    assert_eq!(
        each(&revisions["revisions"], "kind"),
        json!(["REVISION_KIND_INSTALL", "REVISION_KIND_UPGRADE"])
    );
}

#[tokio::test]
async fn an_install_gives_its_model_a_config_a_region_and_a_credential() {
    let rig = Rig::new("3.6").await;
    let definition = json!({"type": "openstack", "auth_types": ["userpass"], "endpoint": "https://os.test", "regions": [{"name": "east"}, {"name": "west"}]});
    rig.succeed("AddCloud", json!({"name": "os", "definition": definition})).await;
    for name in ["mine", "yours"] {
        let attributes = json!({"username": name, "password": "secret"});
        rig.succeed(
            "AddCredential",
            json!({"cloud": "os", "name": name, "auth_type": "userpass", "attributes": attributes}),
        )
        .await;
    }
    let place = json!({"cloud": "os", "region": "west", "credential": "yours", "model_config": {"update-status-hook-interval": "7m"}});
    rig.install("shop", SHOP, place).await.end().await.success();
    let sent = &rig.sent("ModelManager.CreateModel")[0];
    assert_eq!(
        json!([sent["region"], sent["credential"], sent["config"]["update-status-hook-interval"]]),
        json!(["west", "cloudcred-os_admin_yours", "7m"])
    );
    let marked = upgrading("other", SHOP, json!({"model_config": {"extra-info": "x"}}));
    rig.refusal("Install", marked).await.is(Code::InvalidArgument, "INVALID_FIELD");
}

#[tokio::test]
async fn a_dry_run_is_marked_as_one_and_shows_values_only_when_asked() {
    let rig = Rig::with_flags("3.6", &Probes::FLAGS).await;
    rig.install("shop", SHOP, json!({})).await.end().await.success();
    let flags = ["upgrade", "shop", "--set", "db.failures=7777", "--dry-run"];
    assert!(!rig.cli_ok(&flags).await.contains("7777"));
    assert_mentions(
        &rig.cli_ok(&[&flags[..], &["--show-values"]].concat()).await,
        &["failures: 1000 -> \"7777\""],
    );
    let refusal = rig.refusal("Upgrade", json!({"name": "shop", "show_values": true})).await;
    refusal.is(Code::InvalidArgument, "INVALID_FIELD").mentions(&["`dry_run`"]);

    let listed = rig.call("ListOperations", json!({})).await;
    assert_eq!(each(&listed["operations"], "dry_run"), json!([true, true, false]));
    rig.logs(&["dry_run=true outcome=\"accepted\""]).await;
    let probes = Probes::in_log(|| rig.log()).await;
    probes
        .shows(r#"operations_ended_total{kind="Upgrade",dry_run="true",state="succeeded"} 2"#)
        .await;
}
