//! Reads an operation's stream, and checks in every test the rules that all streams keep.

use std::collections::HashMap;

use serde_json::Value;
use tonic::{Code, Response, Streaming};

use super::{PATIENCE, Refusal, in_time};

pub struct Events {
    pub id: String,
    /// Without heartbeats.
    pub seen: Vec<Value>,
    pub sequence: u64,
    stream: Streaming<Value>,
    latest_progress: HashMap<String, Value>,
}

pub struct Ended {
    pub id: String,
    pub events: Vec<Value>,
    pub outcome: Value,
    status: Option<Refusal>,
}

impl Events {
    pub fn new(response: Response<Streaming<Value>>, after: u64) -> Self {
        let id =
            response.metadata().get("charmline-operation-id").unwrap().to_str().unwrap().to_owned();
        Self {
            id,
            seen: Vec::new(),
            sequence: after,
            stream: response.into_inner(),
            latest_progress: HashMap::new(),
        }
    }

    pub async fn next(&mut self) -> Result<Option<Value>, Refusal> {
        let waiting_for = format!("an event after {:?}", self.seen.last());
        let Some(event) = in_time(&waiting_for, self.stream.message()).await? else {
            return Ok(None);
        };
        assert_eq!(event["operation_id"], self.id.as_str());
        assert!(
            self.seen.last().is_none_or(|last| last["outcome"].is_null()),
            "{event} follows the outcome"
        );
        if event["heartbeat"].is_null() {
            self.sequence += 1;
            assert_eq!(event["started"].is_object(), self.sequence == 1, "{event}");
            self.seen.push(event.clone());
        }
        assert_eq!(event["sequence"], self.sequence, "a gap or a repeat");
        if let Some(subject) = event["progress"]["subject"].as_str() {
            let before = self.latest_progress.insert(subject.to_owned(), event["progress"].clone());
            assert_ne!(before.as_ref(), Some(&event["progress"]), "progress without a change");
        }
        Ok(Some(event))
    }

    /// Reads up to the next event whose JSON contains `text`. The operation must not end first.
    pub async fn until(&mut self, text: &str) -> Value {
        in_time(text, async {
            loop {
                let event = self.next().await.unwrap().unwrap();
                assert!(event["outcome"].is_null(), "it ended before {text:?}: {:#?}", self.seen);
                if event.to_string().contains(text) {
                    return event;
                }
            }
        })
        .await
    }

    /// Lets time pass, as the server counts it, during which the operation must not end.
    pub async fn heartbeats(&mut self, count: usize) {
        for _ in 0..count {
            self.until("\"heartbeat\"").await;
        }
    }

    /// Reads to the end of the stream, which need not be the end of the operation.
    pub async fn drain(&mut self) -> Option<Refusal> {
        let read = async {
            loop {
                match self.next().await {
                    Ok(Some(_)) => {}
                    ended => return ended.err(),
                }
            }
        };
        let ended = tokio::time::timeout(*PATIENCE, read).await;
        ended.unwrap_or_else(|_| panic!("the stream did not end after {:#?}", self.seen))
    }

    pub async fn end(mut self) -> Ended {
        let status = self.drain().await;
        let outcome = self.seen.last().map(|last| last["outcome"].clone()).unwrap_or_default();
        assert!(outcome.is_object(), "no final event; the stream ended with {status:?}");
        match &status {
            None => assert!(outcome["error"].is_null(), "OK for a failure: {outcome}"),
            Some(status) => {
                assert_ne!(status.code, Code::Unavailable);
                assert_eq!(outcome["error"]["code"], status.code as i32);
                assert_eq!(outcome["error"]["reason"], status.reason.as_str());
                assert_eq!(status.metadata["operation_id"], self.id);
            }
        }
        Ended { id: self.id, events: self.seen, outcome, status }
    }
}

impl Ended {
    #[track_caller]
    pub fn success(&self) -> Value {
        assert!(self.status.is_none(), "{:?} after {:#?}", self.status, self.events);
        self.outcome.clone()
    }

    #[track_caller]
    pub fn failure(&self, code: Code, reason: &str) -> &Refusal {
        self.status.as_ref().expect("a failure").is(code, reason)
    }

    pub fn log(&self) -> Vec<&str> {
        self.events.iter().filter_map(|event| event["log"]["text"].as_str()).collect()
    }

    /// The first task of an action's result.
    pub fn task(&self) -> &Value {
        &self.outcome["run_action"]["tasks"][0]
    }
}
