//! Juju's tasks, in the API's terms.

use juju::Task;

use crate::proto;
use crate::proto::{TaskState, Word};

/// The task without its message and output.
pub fn outline(task: &Task) -> proto::Task {
    proto::Task {
        id: task.id().to_owned(),
        unit: task.unit().unwrap_or_default(),
        action: task.action().to_owned(),
        state: TaskState::from_word(&task.status).unwrap_or_default().into(),
        raw_state: task.status.clone(),
        enqueue_time: task.enqueued.map(proto::timestamp),
        start_time: task.started.map(proto::timestamp),
        end_time: task.completed.map(proto::timestamp),
        ..proto::Task::default()
    }
}

/// Adds the message and the output to an outline, if the task has ended.
pub fn with_output(outline: proto::Task, task: &Task) -> proto::Task {
    if !task.has_ended() {
        return outline;
    }
    let output = task.output();
    proto::Task {
        message: task.message.clone(),
        results: Some(proto::to_struct(output.results)),
        stdout: output.stdout,
        stderr: output.stderr,
        return_code: output.return_code,
        ..outline
    }
}
