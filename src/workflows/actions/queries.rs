//! What an application can run, and what a model has run.

use std::collections::BTreeMap;

use juju::{Model, Refusal, TaskFilter};
use prost::Message;
use serde_json::Value;

use super::check::specs_of;
use super::view;
use crate::failure::Failure;
use crate::inventory::models::{NamedModel, require_application};
use crate::proto;
use crate::workflows::Context;

/// Leaves room under the 4 MiB that gRPC clients accept by default.
const PAGE_BYTES: usize = 3 << 20;
/// Tasks are read a few at a time, as their outputs may fill the page.
const TASKS_PER_READ: usize = 10;

pub struct HistoryPage {
    pub tasks: Vec<proto::Task>,
    pub has_more: bool,
}

pub async fn definitions(
    context: &Context,
    model: &NamedModel,
    application: &str,
) -> Result<Vec<proto::ActionDefinition>, Failure> {
    let model = model.open(&context.controllers).await?;
    let specs = specs_of(&model, application).await?.into_iter();
    let definitions = specs.map(|(name, spec)| proto::ActionDefinition {
        name,
        description: spec.description,
        schema: match spec.schema {
            Value::Object(schema) => Some(proto::to_struct(schema)),
            _ => None,
        },
    });
    Ok(definitions.collect())
}

/// Up to `count` tasks, newest first, of those that are older than the task `before`.
pub async fn history(
    context: &Context,
    model: &NamedModel,
    filter: &TaskFilter,
    before: Option<&str>,
    count: usize,
) -> Result<HistoryPage, Failure> {
    let model = model.open(&context.controllers).await?;
    if let Some(application) = &filter.application {
        require_application(&*model.status().await?, application)?;
    }
    let listed = newest(&model, filter, before, count + 1).await?;

    let (mut tasks, mut bytes) = (Vec::new(), 0);
    for batch in listed[..count.min(listed.len())].chunks(TASKS_PER_READ) {
        let ids: Vec<String> = batch.iter().map(|task| task.id().to_owned()).collect();
        for (listed, reading) in batch.iter().zip(model.tasks(&ids).await?) {
            let task = in_full(listed, reading);
            bytes += task.encoded_len();
            if bytes > PAGE_BYTES && !tasks.is_empty() {
                return Ok(HistoryPage { tasks, has_more: true });
            }
            tasks.push(task);
        }
    }
    Ok(HistoryPage { tasks, has_more: listed.len() > count })
}

/// Juju lists from the oldest, by offsets that shift as it prunes. So every page goes through the
/// whole list, which has no outputs, and keeps what follows an id.
async fn newest(
    model: &Model,
    filter: &TaskFilter,
    before: Option<&str>,
    count: usize,
) -> Result<Vec<juju::Task>, juju::Error> {
    // Ids are decimal numbers that count up.
    let order = |id: &str| (id.len(), id.to_owned());
    let (before, mut newest) = (before.map(order), BTreeMap::new());
    let keep = |task: juju::Task| {
        let position = order(task.id());
        if before.as_ref().is_none_or(|before| position < *before) {
            newest.insert(position, task);
        }
        if newest.len() > count {
            newest.pop_first();
        }
    };
    model.visit_tasks(filter, keep).await?;
    Ok(newest.into_values().rev().collect())
}

fn in_full(listed: &juju::Task, reading: Result<juju::Task, Refusal>) -> proto::Task {
    match reading {
        Ok(task) => view::with_output(view::outline(&task), &task),
        // Clear the listed state, or the task would look like one that had no output.
        Err(refusal) => proto::Task {
            state: proto::TaskState::Unspecified.into(),
            raw_state: String::new(),
            message: format!("the task cannot be read: {refusal}"),
            ..view::outline(listed)
        },
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_task_that_cannot_be_read_has_no_state_and_says_why() {
        let listed =
            json!({"action": {"tag": "action-7", "receiver": "unit-db-0"}, "status": "failed"});
        let refusal = Refusal { message: "id not found".to_owned(), code: String::new() };
        let task = in_full(&serde_json::from_value(listed).unwrap(), Err(refusal));
        assert_eq!((&*task.id, &*task.unit, task.state()), ("7", "db/0", Default::default()));
        assert!(task.message.ends_with("id not found") && task.results.is_none());
    }
}
