//! Listing, reading and cancelling actions. Queueing them has a file of its own.

use formats::names;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Method::Plain;
use super::{Call, Facade, Socket, enqueue, exec, strings_watcher, wire};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::{Operation, State, Task, TaskState};

pub const FACADE: Facade = Facade {
    name: "Action",
    socket: Socket::Model,
    versions: |series| if series == Series::V2_9 { &[2, 3, 4, 5, 6, 7] } else { &[7] },
    methods: &[
        ("Actions", Plain(actions)),
        ("ApplicationsCharmsActions", Plain(charm_actions)),
        ("Cancel", Plain(cancel)),
        ("EnqueueOperation", Plain(enqueue::operation)),
        ("ListOperations", Plain(list_operations)),
        ("Operations", Plain(operations)),
        ("Run", Plain(exec::run)),
        ("WatchActionsProgress", Plain(strings_watcher::watch_action_logs)),
    ],
};

const DEFAULT_PAGE: usize = 50;
/// 4.0 cannot cancel any task, because of a mistake in its own SQL.
const CANCEL_FAULT: &str = "cannot prepare statement: input expression: type \"taskStatus\" has no \
                            \"status_id\" db tag: $taskStatus.status_id";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Query {
    applications: Vec<String>,
    units: Vec<String>,
    machines: Vec<String>,
    actions: Vec<String>,
    status: Vec<String>,
    offset: usize,
    limit: usize,
}

fn charm_actions(call: &Call) -> Result<Value> {
    wire::for_each_tag(call, |tag| {
        let name = wire::untag("application", tag).map_err(|_| bad_id())?;
        let state = call.model.read();
        let application = match state.application(name) {
            Ok(application) => application,
            Err(error) => return Ok(json!({"application-tag": tag, "error": error})),
        };
        // The store tells of actions only in the download.
        let charm = application.code.local().filter(|_| !state.is_downloading(name));
        let specs = charm.into_iter().flat_map(|charm| &charm.actions);
        let specs = specs.map(|(name, spec)| {
            (name, json!({"description": spec.schema["description"], "params": spec.schema}))
        });
        let described = json!({"application-tag": tag, "actions": Value::from_iter(specs)});
        Ok(wire::omit_empty(described, &["actions"]))
    })
}

fn actions(call: &Call) -> Result<Value> {
    wire::for_each_tag(call, |tag| {
        let id = wire::untag_number("action", tag).map_err(|_| bad_id())?;
        call.model.read().tasks.get(id).map(|task| describe(task, call.series())).ok_or_else(bad_id)
    })
}

fn cancel(call: &Call) -> Result<Value> {
    wire::for_each_tag(call, |tag| {
        let id = wire::untag_number("action", tag).map_err(|_| bad_id())?;
        if call.series() >= Series::V4_0 && call.model.read().tasks.get(id).is_some() {
            return Err(Error::new(CANCEL_FAULT).context(format!("cancelling task \"{id}\"")));
        }
        call.model.update(|state| {
            state.tasks.cancel(id);
            let task = state.tasks.get(id).map(|task| describe(task, call.series()));
            task.ok_or_else(|| Error::not_found(format!("action \"{id}\"")))
        })
    })
}

fn operations(call: &Call) -> Result<Value> {
    wire::for_each_tag(call, |tag| {
        let id = wire::untag_number("operation", tag)?;
        let state = call.model.read();
        let operation = state.tasks.operations.get(&id);
        let operation = operation
            .ok_or_else(|| call.uncoded_on_4_0(Error::not_found(format!("operation \"{id}\""))))?;
        Ok(describe_operation(&state, id, operation, |task| {
            within_operation(task, call.series(), describe)
        }))
    })
}

fn list_operations(call: &Call) -> Result<Value> {
    let query: Query = call.params()?;
    let state = call.model.read();
    for application in &query.applications {
        state.application(application)?;
    }
    let mut matching = (state.tasks.operations.iter())
        .filter(|(_, operation)| tasks_of(&state, operation).any(|task| query.matches(task)))
        .skip(query.offset);
    let limit = if query.limit == 0 { DEFAULT_PAGE } else { query.limit };
    let page: Value = (matching.by_ref().take(limit))
        .map(|(id, operation)| {
            describe_operation(&state, *id, operation, |task| {
                within_operation(task, call.series(), summarise)
            })
        })
        .collect();
    let listed = json!({"results": page, "truncated": matching.next().is_some()});
    Ok(wire::omit_empty(listed, &["results", "truncated"]))
}

impl Query {
    fn matches(&self, task: &Task) -> bool {
        let application = names::application_of(&task.unit).unwrap_or_default();
        let on_receiver =
            (self.applications.is_empty() && self.units.is_empty() && self.machines.is_empty())
                || self.machines.contains(&task.unit)
                || self.applications.iter().any(|name| name == application)
                || self.units.contains(&task.unit);
        on_receiver
            && (self.actions.is_empty() || self.actions.contains(&task.action))
            && (self.status.is_empty() || self.status.iter().any(|word| json!(task.state) == *word))
    }
}

fn tasks_of<'a>(state: &'a State, operation: &'a Operation) -> impl Iterator<Item = &'a Task> {
    operation.tasks.iter().filter_map(|id| state.tasks.get(*id))
}

fn describe_operation(
    state: &State,
    id: u64,
    operation: &Operation,
    describe_task: impl Fn(&Task) -> Value,
) -> Value {
    let tasks = || tasks_of(state, operation);
    let overall: Option<TaskState> = tasks().map(|task| task.state).min();
    let has_ended = overall.is_none_or(TaskState::is_final);
    let described = json!({
        "operation": format!("operation-{id}"),
        "summary": operation.summary,
        "fail": operation.failure,
        "enqueued": operation.enqueued,
        "started": time(tasks().filter_map(|task| task.started).min()),
        "completed": time(tasks().filter_map(|task| task.completed).max().filter(|_| has_ended)),
        "status": if has_ended && operation.failure.is_some() { json!("error") } else { json!(overall) },
        "actions": Value::from_iter(tasks().map(describe_task)),
    });
    wire::omit_empty(described, &["fail", "status", "actions"])
}

/// Within an operation, 4.0 always gives a task's log and never its output.
fn within_operation(task: &Task, series: Series, before_4_0: fn(&Task, Series) -> Value) -> Value {
    if series < Series::V4_0 {
        return before_4_0(task, series);
    }
    let mut described = summarise(task, series);
    described["log"] = json!(task.log);
    wire::omit_empty(described, &["log"])
}

/// A task without its output and its log.
fn summarise(task: &Task, series: Series) -> Value {
    let mut action = json!({
        "tag": format!("action-{}", task.id),
        "receiver": if names::is_machine(&task.unit) { format!("machine-{}", task.unit.replace('/', "-")) } else { wire::unit_tag(&task.unit) },
        "name": task.action,
        "parameters": task.parameters,
    });
    if series > Series::V2_9 {
        (action["parallel"], action["execution-group"]) = (false.into(), "".into());
    }
    let summary = json!({
        "action": wire::omit_empty(action, &["parameters"]),
        "status": task.state,
        "message": task.message,
        "enqueued": task.enqueued,
        "started": time(task.started),
        // 4.0 does not note when a task ends.
        "completed": time(task.completed.filter(|_| series < Series::V4_0)),
    });
    wire::omit_empty(summary, &["message"])
}

pub fn describe(task: &Task, series: Series) -> Value {
    let mut described = summarise(task, series);
    described["output"] = task.output.clone().into();
    described["log"] = json!(task.log);
    wire::omit_empty(described, &["output", "log"])
}

/// Go writes a time that has not come yet as the year 1.
pub fn time(time: Option<Timestamp>) -> Value {
    time.map_or_else(|| json!("0001-01-01T00:00:00Z"), |time| json!(time))
}

fn bad_id() -> Error {
    Error::coded("not found", "id not found")
}
