//! The feed of operations and readiness, on one server.

use serde_json::{Value, json};
use tonic::{Code, Streaming};

use crate::support::{Grpc, Rig, eventually, in_time};

pub struct Feed {
    stream: Streaming<Value>,
    pub cursor: Value,
}

impl Feed {
    /// A null cursor means from now.
    pub async fn open(client: &Grpc, cursor: &Value) -> Self {
        let opened = client.open("WatchFeed", vec![json!({"cursor": cursor})]).await;
        let mut stream = opened.unwrap().into_inner();
        let mut first = in_time("the feed", stream.message()).await.unwrap().unwrap();
        assert!(first["heartbeat"].is_object(), "{first}");
        Self { stream, cursor: first["cursor"].take() }
    }

    /// The next event that is no heartbeat, or `None` if the stream is cut.
    pub async fn next(&mut self) -> Option<Value> {
        let next = async {
            loop {
                let event = self.stream.message().await.ok()??;
                self.cursor = event["cursor"].clone();
                if event["heartbeat"].is_null() {
                    return Some(event);
                }
            }
        };
        in_time("an event of the feed", next).await
    }

    async fn lines<const COUNT: usize>(&mut self) -> [String; COUNT] {
        let mut lines = Vec::new();
        while lines.len() < COUNT {
            let event = self.next().await.unwrap();
            let (started, ended, instance) =
                (&event["started"], &event["ended"], &event["readiness"]);
            let line = match () {
                () if started.is_object() => format!("start {}", started["kind"]),
                () if ended.is_object() => {
                    format!("end {} {}", ended["kind"], ended["error_reason"])
                }
                () => format!("{} {}", instance["name"], instance["readiness"]["ready"]),
            };
            lines.push(line.replace('"', "").trim().to_owned());
        }
        lines.try_into().unwrap()
    }
}

#[tokio::test]
async fn it_tells_of_starts_ends_and_readiness_and_resumes_after_a_crash() {
    let mut rig = Rig::with_flags("3.6", &["--instance-check-interval", "1h"]).await;
    let mut feed = Feed::open(&rig, &Value::Null).await;
    rig.install_shop().await;
    assert_eq!(feed.lines().await, ["start Install", "shop true", "end Install"]);

    rig.script("status-set blocked 'needs a disk'; exit 1", json!({})).await.end().await;
    rig.status("shop").await;
    rig.status("shop").await;
    rig.server.crash_and_restart().await;
    rig.succeed("SetInstanceLabels", json!({"name": "shop", "labels": {"a": "b"}})).await;
    assert_eq!(
        Feed::open(&rig, &feed.cursor).await.lines().await,
        ["start RunAction", "end RunAction ACTION_FAILED", "shop false", "start SetInstanceLabels"]
    );
    let printed = rig.cli(&["feed", "--after", "0", "--timeout", "5s"]).await.stdout;
    crate::support::assert_mentions(
        &String::from_utf8_lossy(&printed),
        &["Install shop started by local", "shop is not ready: "],
    );
}

#[tokio::test]
async fn readiness_is_followed_unasked_and_is_listed_while_the_controller_is_down() {
    let rig = Rig::with_flags("3.6", &["--instance-check-interval", "200ms"]).await;
    rig.install_shop().await;
    let known =
        async || rig.call("ListInstances", json!({})).await["instances"][0]["readiness"].take();
    assert_eq!(known().await["ready"], true);
    let mut feed = Feed::open(&rig, &Value::Null).await;
    rig.script("status-set blocked 'needs a disk'", json!({})).await.end().await.success();
    assert!(feed.lines::<3>().await.contains(&"shop false".to_owned()));

    rig.fault("stop", json!({})).await;
    rig.refusal("GetInstanceStatus", json!({"name": "shop"})).await;
    let known = known().await;
    assert!(
        known["ready"] == false && known["outstanding_summary"].as_str().unwrap().contains("db"),
        "{known}"
    );
}

#[tokio::test]
async fn a_cursor_that_is_too_old_or_of_another_store_is_refused() {
    let rig = Rig::with_flags("3.6", &["--retention", "1s"]).await;
    let first = Feed::open(&rig, &Value::Null).await.cursor;
    rig.succeed("CreateModel", json!({"model": "spare"})).await;
    let opens =
        async |cursor: &Value| rig.try_call("WatchFeed", vec![json!({"cursor": cursor})]).await;
    eventually("the events to be forgotten", async || opens(&first).await.is_err()).await;
    for cursor in [first, json!("1000")] {
        opens(&cursor).await.unwrap_err().is(Code::OutOfRange, "CURSOR_EXPIRED");
    }
    opens(&json!("soon")).await.unwrap_err().is(Code::InvalidArgument, "INVALID_FIELD");
    opens(&json!("2")).await.unwrap();
}
