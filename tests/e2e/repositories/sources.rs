//! Bundles and charms from a repository.

use serde_json::json;
use tonic::Code;

use super::{add, guard, install, probe_charm};
use crate::support::{Rig, Web, assert_mentions};

#[tokio::test]
async fn a_bundle_file_brings_its_neighbours_and_needs_its_repository_no_more() {
    let (rig, web) = (Rig::new("3.6").await, Web::secure().await);
    add(&rig, "team", &web.url("/team"), guard(&web)).await;
    web.file("/team/shop/bundle.yaml", "applications: {db: {charm: ../db.charm, num_units: 1}}");
    web.file("/team/shop/README.md", "# Shop");
    let source = json!({"repository": {"name": "team", "path": "shop/bundle.yaml"}});
    rig.refusal("Install", install("shop", source.clone()))
        .await
        .is(Code::NotFound, "FILE_NOT_FOUND");

    web.file("/team/db.charm", probe_charm());
    assert_eq!(
        rig.cli_ok(&["inspect", "repo:team/shop/bundle.yaml", "--readme"]).await,
        "# Shop\n"
    );
    rig.succeed("Install", install("shop", source)).await;
    let other = web.file("/team/other.yaml", "applications: {web: {charm: web, num_units: 1}}");
    rig.cli_ok(&["upgrade", "shop", &other, "--prune", "--settle", "0s"]).await;
    rig.succeed("RemoveRepository", json!({"name": "team"})).await;
    rig.cli_ok(&["rollback", "shop", "--settle", "0s"]).await;
    assert_mentions(&rig.cli_ok(&["status", "shop"]).await, &["local:probe-1"]);
}

#[tokio::test]
async fn a_downloaded_bundle_reaches_nothing_outside_its_repository() {
    let (rig, web) = (Rig::new("3.6").await, Web::plain().await);
    add(&rig, "team", &web.url("/team"), json!({})).await;
    web.file("/private", "secret");
    for path in ["../private", "/private"] {
        let bundle =
            format!("applications: {{a: {{charm: a, options: {{k: 'include-file://{path}'}}}}}}");
        let source = json!({"url": {"url": web.file("/team/bundle.yaml", bundle)}});
        rig.refusal("Install", install("shop", source))
            .await
            .is(Code::InvalidArgument, "INVALID_SOURCE");
    }
    assert!(web.visits().iter().all(|visit| visit.target.starts_with("/team")));
}
