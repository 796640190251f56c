//! Commands on a machine, which run beside each other and beside its units' hooks.

use std::future::pending;

use super::{Host, process, task_output};
use crate::model::{Model, TaskState};

pub async fn run_on_machine(host: &Host, model: &Model, id: u64) {
    let begun = model
        .update(|state| Some(state.tasks.advance(id, TaskState::Running)?.command()?.to_owned()));
    let Some(script) = begun else { return };
    let outcome = process::run(host.machine_command(&script), pending()).await;
    model.update(|state| task_output::end_command(&mut state.tasks, id, outcome));
}
