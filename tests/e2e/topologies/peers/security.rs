use serde_json::{Value, json};
use tonic::Code::{FailedPrecondition, InvalidArgument};

use super::{Mishap, Site, secrets};
use crate::support::eventually;

const POST: &str = "POST /v1.0/appsecrets";

fn with_secrets(site: &Site, values: Value) -> Value {
    site.application("one", &[secrets(values)])
}

#[tokio::test]
async fn an_update_sends_what_changed_and_deletes_what_was_dropped() {
    let site = Site::start().await;
    let Site { server, peers, .. } = &site;
    let first = json!({"kept": "same", "changed": "old", "dropped": "gone"});
    server.succeed("DeployTopology", with_secrets(&site, first)).await;
    peers.calls();

    let second = json!({"kept": "same", "changed": "a \"new\"\nvalue"});
    server.succeed("UpdateTopology", with_secrets(&site, second.clone())).await;
    assert_eq!(peers.changes(), [POST, "DELETE /v1.0/appsecrets/dropped"]);
    assert_eq!(json!(peers.state().secrets), second);

    server.succeed("UpdateTopology", site.application("one", &[])).await;
    assert!(peers.state().secrets.is_empty());
}

#[tokio::test]
async fn a_secret_that_is_not_ours_is_neither_overwritten_nor_deleted() {
    let mut site = Site::start().await;
    site.peers.state().secrets.insert("taken".into(), "another's".into());
    let clashing = with_secrets(&site, json!({"free": "mine", "taken": "mine"}));
    let refused = site.server.refusal("DeployTopology", clashing).await;
    refused.is(FailedPrecondition, "TOPOLOGY_CONFLICT").mentions(&["the secret taken"]);
    assert_eq!(site.peers.changes(), [""; 0]);

    // Another takes the name while the server is down, in doubt whether its own call arrived.
    site.peers.arrange(POST, Mishap::Ignored);
    let racing = with_secrets(&site, json!({"free": "mine"}));
    let id = site.server.start("DeployTopology", racing).await.id;
    eventually(POST, async || site.peers.has_had_its_mishaps()).await;
    site.peers.state().secrets.insert("free".into(), "another's".into());
    site.server.crash_and_restart().await;
    site.server.watch(&id, 0).await.end().await.failure(FailedPrecondition, "TOPOLOGY_CONFLICT");
    let left = json!(site.peers.state().secrets);
    assert_eq!(left, json!({"free": "another's", "taken": "another's"}));
}

#[tokio::test]
async fn a_value_reaches_no_file_event_or_log() {
    const VALUE: &str = "correct horse";
    let site = Site::start().await;
    let Site { server, peers, .. } = &site;
    let application = with_secrets(&site, json!({"password": VALUE}));
    let translation = server.call("TranslateTopology", application.clone()).await;
    peers.arrange(POST, Mishap::Answer(500, json!({"message": format!("cannot store {VALUE}")})));
    let ended = server.start("DeployTopology", application).await.end().await;
    ended.failure(FailedPrecondition, "ADAPTOR_FAILED").mentions(&["the secret password"]);
    for text in [translation.to_string(), json!(ended.events).to_string(), server.log()] {
        assert!(!text.contains(VALUE), "{text}");
    }
}

#[tokio::test]
async fn names_and_values_that_the_service_cannot_hold_are_refused() {
    let site = Site::start().await;
    for (values, cause) in [
        (json!({"a/b": "value"}), "a secret's name"),
        (json!({"..": "value"}), "a secret's name"),
        (json!({"pin": 1234}), "must be text"),
        (json!({"blank": ""}), "not empty"),
    ] {
        let refused = site.server.refusal("DeployTopology", with_secrets(&site, values)).await;
        refused.is(InvalidArgument, "INVALID_TEMPLATE").mentions(&[cause]);
    }
    assert_eq!(site.peers.calls(), [""; 0]);
}
