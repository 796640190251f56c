//! What a workflow reports and remembers, stored together or not at all.

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use store::{Commit, Record, RecordKey};

use crate::proto;
use crate::proto::operation_event::Body;
use crate::proto::{LogLine, OperationEvent, Progress};

/// What the journal knows of a step.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step<T> {
    /// The step has had no effect.
    Fresh,
    /// The step was begun, and may or may not have had its effect.
    Intended,
    Done(T),
}

impl<T: DeserializeOwned> Step<T> {
    pub(super) fn read(name: &str, entry: Option<&Vec<u8>>) -> Self {
        entry.map_or(Self::Fresh, |entry| {
            serde_json::from_slice(entry).unwrap_or_else(|_| {
                tracing::error!(
                    step = name,
                    "a journal entry cannot be read, so its effect is unknown"
                );
                Self::Intended
            })
        })
    }
}

#[derive(Default)]
#[must_use = "an update does nothing until it is committed"]
pub struct Update {
    pub(super) bodies: Vec<Body>,
    pub(super) commit: Commit,
}

impl Update {
    pub fn new() -> Self {
        Self::default()
    }

    /// Reports subjects' states. A state that has not changed gives no event.
    pub fn progress(mut self, progress: impl IntoIterator<Item = Progress>) -> Self {
        self.bodies.extend(progress.into_iter().map(Body::Progress));
        self
    }

    /// Says what the operation as a whole is doing.
    pub fn headline(self, message: impl Into<String>) -> Self {
        self.progress([headline(message)])
    }

    pub fn log(mut self, lines: impl IntoIterator<Item = LogLine>) -> Self {
        self.bodies.extend(lines.into_iter().map(Body::Log));
        self
    }

    /// Logs a line in the service's own name.
    pub fn warn(self, text: impl Into<String>) -> Self {
        let time = Some(proto::timestamp(Timestamp::now()));
        self.log([LogLine { source: String::new(), text: text.into(), time }])
    }

    /// Records that a step is about to have its effect.
    pub fn intend(self, step: &str) -> Self {
        self.journal(step, &Step::<()>::Intended)
    }

    /// Records that an intended step certainly had no effect.
    pub fn withdraw(mut self, step: &str) -> Self {
        self.commit.steps.push((step.to_owned(), None));
        self
    }

    pub fn done<T: Serialize>(self, step: &str, result: &T) -> Self {
        self.journal(step, &Step::Done(result))
    }

    pub fn put(mut self, record: Record) -> Self {
        self.commit.puts.push(record);
        self
    }

    pub fn delete(mut self, key: RecordKey) -> Self {
        self.commit.deletes.push(key);
        self
    }

    fn journal<T: Serialize>(mut self, name: &str, step: &Step<T>) -> Self {
        // An entry that cannot be written reads back as `Intended`, the cautious answer.
        self.commit
            .steps
            .push((name.to_owned(), Some(serde_json::to_vec(step).unwrap_or_default())));
        self
    }
}

/// What an operation as a whole is doing.
pub fn headline(message: impl Into<String>) -> Progress {
    Progress { message: message.into(), pending: true, ..Progress::default() }
}

/// An event as it is stored. Its row supplies the operation's id and the sequence number.
pub(super) fn event(body: Body) -> OperationEvent {
    let time = Some(proto::timestamp(Timestamp::now()));
    OperationEvent { time, body: Some(body), ..OperationEvent::default() }
}
