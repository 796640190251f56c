//! An action's log, as it grows.

use serde_json::{Value, json};

use super::session::WATCHER_METHODS;
use super::{Call, Facade, Socket, wire};
use crate::error::Result;
use crate::model::State;

pub const FACADE: Facade = Facade {
    name: "StringsWatcher",
    socket: Socket::Model,
    versions: |_| &[1],
    methods: WATCHER_METHODS,
};

/// The watcher says nothing when the action ends, nor if there is no such action.
pub fn watch_action_logs(call: &Call) -> Result<Value> {
    wire::for_each_tag(call, |tag| {
        let task = wire::untag_number("action", tag)?;
        let so_far = lines(&call.model.read(), task, 0);
        let mut reported = so_far.len();
        let id = call.session.watch(&FACADE, move |_, state| {
            let changes = lines(state, task, reported);
            reported += changes.len();
            (!changes.is_empty()).then(|| json!({"watcher-id": "", "changes": changes}))
        })?;
        Ok(wire::omit_empty(json!({"watcher-id": id, "changes": so_far}), &["changes"]))
    })
}

/// The task's log lines, each as a string that holds JSON.
fn lines(state: &State, task: u64, skip: usize) -> Vec<String> {
    let log = state.tasks.get(task).into_iter().flat_map(|task| task.log.iter().skip(skip));
    log.map(|line| json!(line).to_string()).collect()
}
