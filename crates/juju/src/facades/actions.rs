//! Queueing, reading and cancelling actions. Juju calls one run on one unit a task.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::wire::{Bulk, Facade, Method, entities, or_default, time};
use crate::{Error, Model, Refusal};

pub(super) const ACTION: Facade = Facade { name: "Action", versions: &[7] };

pub(crate) const SPECS: Method = ACTION.method("ApplicationsCharmsActions");
const ENQUEUE: Method = ACTION.method("EnqueueOperation");
pub(crate) const READ: Method = ACTION.method("Actions");
const CANCEL: Method = ACTION.method("Cancel");

/// How Juju 2.9 may spell the process's own output. A charm's keys have no capitals.
const OLD_SPELLINGS: [(&str, &str); 5] = [
    ("Code", "return-code"),
    ("Stdout", "stdout"),
    ("StdoutEncoding", "stdout-encoding"),
    ("Stderr", "stderr"),
    ("StderrEncoding", "stderr-encoding"),
];

/// Juju adds this to the actions of a pod-spec charm.
const OPERATOR_PARAMETER: &str = "workload-context";

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ActionSpec {
    pub description: String,
    /// A JSON schema for the object that holds the parameters.
    #[serde(rename = "params")]
    pub schema: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Specs {
    #[serde(deserialize_with = "or_default")]
    pub actions: BTreeMap<String, ActionSpec>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Task {
    #[serde(deserialize_with = "or_default")]
    action: Identity,
    pub status: String,
    pub message: String,
    #[serde(deserialize_with = "or_default")]
    pub log: Vec<LogEntry>,
    #[serde(deserialize_with = "or_default")]
    output: Map<String, Value>,
    #[serde(deserialize_with = "time")]
    pub enqueued: Option<Timestamp>,
    #[serde(deserialize_with = "time")]
    pub started: Option<Timestamp>,
    #[serde(deserialize_with = "time")]
    pub completed: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Identity {
    tag: String,
    name: String,
    receiver: String,
    #[serde(deserialize_with = "or_default")]
    parameters: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct LogEntry {
    pub message: String,
    #[serde(deserialize_with = "time")]
    pub timestamp: Option<Timestamp>,
}

/// What a task produced. Juju keeps the process's own output among the charm's results.
#[derive(Debug, PartialEq)]
pub struct Output {
    pub results: Map<String, Value>,
    pub stdout: String,
    pub stderr: String,
    pub return_code: Option<i32>,
}

impl Task {
    pub fn id(&self) -> &str {
        self.action.tag.strip_prefix("action-").unwrap_or(&self.action.tag)
    }

    /// The id as a number. Numbers rise within a model, on every series.
    pub fn number(&self) -> Option<u64> {
        self.id().parse().ok()
    }

    /// Whether the task may have come from a request with these parameters.
    pub fn has_parameters(&self, sent: &Map<String, Value>, spec: &ActionSpec) -> bool {
        let mut stored = self.action.parameters.clone();
        if !sent.contains_key(OPERATOR_PARAMETER) {
            stored.remove(OPERATOR_PARAMETER);
        }
        is_stored_form(&stored, sent, &spec.schema)
    }

    pub fn action(&self) -> &str {
        &self.action.name
    }

    /// The task's unit, or `None` for a command that was run on a machine.
    pub fn unit(&self) -> Option<String> {
        let (application, number) = self.action.receiver.strip_prefix("unit-")?.rsplit_once('-')?;
        Some(format!("{application}/{number}"))
    }

    /// The task's unit, or else its machine's id.
    pub fn receiver(&self) -> String {
        let machine = || self.action.receiver.trim_start_matches("machine-").replace('-', "/");
        self.unit().unwrap_or_else(machine)
    }

    /// The script, if the task is a command.
    pub fn command(&self) -> Option<&str> {
        self.action.parameters.get("command")?.as_str()
    }

    /// An unknown status counts as ended only if Juju gives a completion time.
    pub fn has_ended(&self) -> bool {
        match self.status.as_str() {
            "pending" | "running" | "aborting" => false,
            "completed" | "failed" | "cancelled" | "aborted" | "error" => true,
            _ => self.completed.is_some(),
        }
    }

    pub fn output(&self) -> Output {
        let mut results = self.output.clone();
        for (old, new) in OLD_SPELLINGS {
            if let Some(value) = results.remove(old) {
                results.insert(new.to_owned(), value);
            }
        }
        let return_code = results.remove("return-code").and_then(|code| match code {
            Value::String(text) => text.parse().ok(),
            number => number.as_i64()?.try_into().ok(),
        });
        let (stdout, stderr) =
            (take_stream(&mut results, "stdout"), take_stream(&mut results, "stderr"));
        Output { results, stdout, stderr, return_code }
    }
}

/// Before Juju 4, a task's parameters include the schema's defaults, at any depth.
fn is_stored_form(stored: &Map<String, Value>, sent: &Map<String, Value>, schema: &Value) -> bool {
    let is_explained = |(key, value): (&String, &Value)| {
        let schema = &schema["properties"][key];
        match (value, sent.get(key).or(schema.get("default"))) {
            (Value::Object(inner), Some(Value::Object(sent))) => {
                is_stored_form(inner, sent, schema)
            }
            (Value::Object(inner), None) => is_stored_form(inner, &Map::new(), schema),
            // Juju 4 stores these as Go prints them, which cannot be compared.
            (Value::String(_), Some(Value::Array(_) | Value::Object(_) | Value::Null)) => true,
            (Value::Number(stored), Some(Value::Number(sent))) => stored.as_f64() == sent.as_f64(),
            (_, expected) => expected == Some(value),
        }
    };
    sent.keys().all(|key| stored.contains_key(key)) && stored.iter().all(is_explained)
}

/// Juju sends output that is not UTF-8 as base64, and says so under a second key.
fn take_stream(output: &mut Map<String, Value>, name: &str) -> String {
    let encoding = output.remove(&format!("{name}-encoding"));
    let Some(Value::String(text)) = output.remove(name) else { return String::new() };
    let decoded = encoding
        .filter(|encoding| encoding == "base64")
        .and_then(|_| BASE64_STANDARD.decode(&text).ok());
    decoded.map_or(text, |bytes| String::from_utf8_lossy(&bytes).into_owned())
}

impl Model {
    pub async fn action_specs(
        &self,
        application: &str,
    ) -> Result<BTreeMap<String, ActionSpec>, Error> {
        let reply: Bulk<Specs> =
            self.link.read(SPECS, &entities([format!("application-{application}")])).await?;
        Ok(reply.only(SPECS)?.actions)
    }

    /// Queues an action on each unit, and returns the tasks' ids. Some units can be refused while
    /// others are queued. After an error, none was queued unless [`Error::may_have_acted`] is true.
    pub async fn enqueue(
        &self,
        units: &[String],
        action: &str,
        parameters: &Map<String, Value>,
    ) -> Result<Vec<Result<String, Refusal>>, Error> {
        let actions = units.iter().map(|unit| {
            json!({
                "receiver": format!("unit-{}", unit.replace('/', "-")), "name": action,
                "parameters": parameters,
            })
        });
        let params = json!({"actions": actions.collect::<Value>()});
        let tasks =
            self.link.call::<Bulk<Task>>(ENQUEUE, &params).await?.items(ENQUEUE, units.len())?;
        if let Some(Err(refusal)) = tasks.first().filter(|_| tasks.iter().all(Result::is_err)) {
            return Err(refusal.clone().of(ENQUEUE.name));
        }
        let highest = tasks.iter().flatten().filter_map(Task::number).max();
        self.highest_task.fetch_max(highest.unwrap_or(0), Ordering::Relaxed);
        Ok(tasks.into_iter().map(|task| task.map(|task| task.id().to_owned())).collect())
    }

    /// The highest id of a task that was queued through this handle, or zero. Later tasks have
    /// higher ones.
    pub fn highest_known_task(&self) -> u64 {
        self.highest_task.load(Ordering::Relaxed)
    }

    /// Reads tasks, with all their log lines so far. Callers who ask together share calls.
    ///
    /// Juju gives the same refusal for an unknown id as for a transient fault in its database.
    pub async fn tasks(&self, ids: &[String]) -> Result<Vec<Result<Task, Refusal>>, Error> {
        self.task_reads.read(ids).await
    }

    /// Asks for tasks to be stopped. Read them to see whether they were.
    pub async fn cancel_tasks(&self, ids: &[String]) -> Result<(), Error> {
        let items = self
            .link
            .call::<Bulk<Task>>(CANCEL, &task_tags(ids))
            .await?
            .items(CANCEL, ids.len())?;
        items
            .into_iter()
            .try_for_each(|item| item.map(drop).map_err(|refusal| refusal.of(CANCEL.name)))
    }
}

pub(crate) fn task_tags(ids: &[String]) -> Value {
    entities(ids.iter().map(|id| format!("action-{id}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_split_from_results_and_decoded() {
        let task: Task = serde_json::from_value(json!({
            "status": "failed", "log": null, "started": "0001-01-01T00:00:00Z",
            "output": {
                "a": {"b": "1"}, "return-code": 2, "stdout": "aGn/", "stdout-encoding": "base64",
                "stderr": "oops",
            },
        }))
        .unwrap();
        let output = task.output();
        assert_eq!(Value::from(output.results), json!({"a": {"b": "1"}}));
        assert_eq!(
            (&*output.stdout, &*output.stderr, output.return_code),
            ("hi\u{fffd}", "oops", Some(2))
        );
        assert!(task.has_ended() && task.started.is_none());
    }

    #[test]
    fn parameters_match_with_their_defaults_and_with_nothing_else() {
        let nested = json!({"properties": {"level": {"default": 3}}});
        let schema = json!({"properties": {"full": {"default": true}, "zip": nested}});
        let spec = ActionSpec { schema, ..ActionSpec::default() };
        let sent = json!({"to": "s3", "parts": 2.0});
        for (stored, is_match) in [
            (json!({"to": "s3", "parts": 2}), true),
            (json!({"to": "s3", "parts": 2, "full": true, "zip": {"level": 3}}), true),
            (json!({"to": "s3", "parts": 2, "full": false}), false),
            (json!({"to": "s3", "parts": 2, "zip": {"level": 9}}), false),
            (json!({"to": "s3", "parts": 2, "more": 1}), false),
            (json!({"to": "disk", "parts": 2}), false),
            (json!({"to": "s3"}), false),
        ] {
            let task: Task =
                serde_json::from_value(json!({"action": {"parameters": stored}})).unwrap();
            assert_eq!(task.has_parameters(sent.as_object().unwrap(), &spec), is_match, "{stored}");
        }
    }

    #[test]
    fn output_is_read_in_the_spelling_of_juju_2() {
        let output = json!({
            "a": "1", "Code": "2", "Stdout": "aGk=", "StdoutEncoding": "base64", "Stderr": "oops",
        });
        let output = serde_json::from_value::<Task>(json!({"output": output})).unwrap().output();
        assert_eq!(Value::from(output.results), json!({"a": "1"}));
        assert_eq!((&*output.stdout, &*output.stderr, output.return_code), ("hi", "oops", Some(2)));
    }
}
