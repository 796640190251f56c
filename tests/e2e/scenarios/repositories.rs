//! Repositories. Only the server talks to one, so loopback serves for a real controller too.

use serde_json::json;
use tonic::Code;

use super::Stage;
use crate::support::Web;

scenarios!(a_repository_is_added_checked_and_removed);

async fn a_repository_is_added_checked_and_removed(stage: &Stage) {
    let web = Web::plain().await;
    for name in ["a", "b"] {
        stage.succeed("AddRepository", json!({"name": name, "url": web.origin})).await;
    }
    let named = json!({"name": "b"});
    let got = stage.call("GetRepository", named.clone()).await["repository"].take();
    assert_eq!(got["url"], web.url("/"));
    let first = stage.call("ListRepositories", json!({"page_size": 1})).await;
    let rest =
        stage.call("ListRepositories", json!({"page_token": first["next_page_token"]})).await;
    assert_eq!(rest["repositories"], json!([got]));

    let checked = stage.succeed("SyncRepositories", json!({})).await;
    assert_eq!(checked["sync_repositories"]["checks"][1]["healthy"], true);

    stage.succeed("RemoveRepository", named.clone()).await;
    stage.refusal("GetRepository", named).await.is(Code::NotFound, "REPOSITORY_NOT_FOUND");
}
