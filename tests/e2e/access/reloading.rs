//! Callers change while the server runs.

use rustix::process::Signal;
use serde_json::{Value, json};
use tonic::{Code, Streaming};

use super::{Files, Guarded, caller, who};
use crate::support::{Grpc, eventually, in_time};

pub async fn open_feed(client: &Grpc) -> Streaming<Value> {
    client.open("WatchFeed", vec![json!({})]).await.unwrap().into_inner()
}

/// The code that the stream ends with.
pub async fn end_of(mut stream: Streaming<Value>) -> Code {
    let ending = async {
        loop {
            if let Err(status) = stream.message().await {
                return status.code();
            }
        }
    };
    in_time("the stream to end", ending).await
}

fn configure(server: &Guarded, callers: Value) {
    server.files.write("config.yaml", json!({"access": {"callers": callers}}).to_string());
}

#[tokio::test]
async fn callers_are_added_changed_and_revoked_and_their_streams_follow() {
    let viewer = |name| caller(name, "viewer", json!({}));
    let callers = ["stays", "narrows", "goes"].map(viewer);
    let server = Files::new().serve(json!({"callers": callers}), &[]).await;
    let began = tokio::time::Instant::now();
    let mut stays = open_feed(&server.by("stays")).await;
    let (narrows, goes) =
        (open_feed(&server.by("narrows")).await, open_feed(&server.by("goes")).await);

    let token_file = server.files.write("token", super::token("first"));
    let narrowed = caller("narrows", "viewer", json!({"models": ["a-*"], "namespaces": []}));
    configure(
        &server,
        json!([viewer("stays"), narrowed, {"name": "new", "role": "viewer", "token_file": token_file}]),
    );
    assert_eq!(
        (end_of(goes).await, end_of(narrows).await),
        (Code::Unauthenticated, Code::Unavailable)
    );
    assert_eq!(
        [who(&server.by("first")).await, who(&server.by("goes")).await],
        ["new", "UNAUTHENTICATED"]
    );

    server.files.write("token", super::token("second"));
    eventually("the new token", async || who(&server.by("second")).await == "new").await;
    assert_eq!(who(&server.by("first")).await, "UNAUTHENTICATED");
    // More heartbeats than can have been sent before the changes.
    let sent_before = (began.elapsed().as_millis() / 100) as usize;
    for _ in 0..sent_before + 2 {
        in_time("a heartbeat", stays.message()).await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn a_bad_file_leaves_the_callers_and_a_hangup_reads_it_again() {
    let callers = json!([caller("a", "viewer", json!({}))]);
    let server = Files::new().serve(json!({"callers": callers}), &[]).await;
    server.signal(Signal::HUP);
    server.logs(&["the callers have been read again"]).await;
    for (text, complaint) in [
        (
            "access: {callers: [{name: a, role: viewer, token: t, model: [x]}]}",
            "unknown key `model`",
        ),
        ("access: {callers: [{name: a, role: viewer, token_file: nowhere}]}", "nowhere"),
        ("", "would let everybody in"),
    ] {
        server.files.write("config.yaml", text);
        server.signal(Signal::HUP);
        server.logs(&["keeping the earlier callers", complaint]).await;
        assert_eq!([who(&server.by("a")).await, who(&server).await], ["a", "UNAUTHENTICATED"]);
    }
}
