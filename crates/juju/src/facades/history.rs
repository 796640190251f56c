//! The tasks that a model has run.

use formats::names::is_machine;
use serde::Deserialize;
use serde_json::json;

use super::actions::{ACTION, Task};
use crate::wire::{Method, or_default};
use crate::{Error, Model};

const LIST: Method = ACTION.method("ListOperations");
const OPERATIONS_PER_CALL: usize = 1000;

/// Which tasks to list. An empty field matches every task.
pub struct TaskFilter {
    pub application: Option<String>,
    /// Units, and machines by id. A machine's tasks are listed only if it is named.
    pub units: Vec<String>,
    pub actions: Vec<String>,
    /// Task statuses as Juju spells them, such as `completed`.
    pub states: Vec<String>,
}

impl TaskFilter {
    /// Juju filters whole operations, and takes an application with no units for no filter at all.
    fn admits(&self, task: &Task) -> bool {
        let Some(unit) = task.unit() else { return self.units.contains(&task.receiver()) };
        let allows =
            |list: &[String], value: &str| list.is_empty() || list.iter().any(|x| x == value);
        allows(self.application.as_slice(), unit.split('/').next().unwrap_or_default())
            && allows(&self.units, &unit)
            && allows(&self.actions, task.action())
            && allows(&self.states, &task.status)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Operations {
    #[serde(deserialize_with = "or_default")]
    results: Vec<Operation>,
    truncated: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Operation {
    #[serde(deserialize_with = "or_default")]
    actions: Vec<Task>,
}

impl Model {
    /// Calls `visit` with each matching task, without its output, in no particular order.
    pub async fn visit_tasks(
        &self,
        filter: &TaskFilter,
        mut visit: impl FnMut(Task),
    ) -> Result<(), Error> {
        // Juju would add an application's units to the named ones. Its status filter applies to
        // operations and not to tasks, so it is not sent.
        let applications = filter.application.iter().filter(|_| filter.units.is_empty());
        let (machines, units): (Vec<_>, Vec<_>) =
            filter.units.iter().partition(|name| is_machine(name));
        let mut params = json!({
            "applications": applications.collect::<Vec<_>>(),
            "units": units,
            "machines": machines,
            "actions": filter.actions,
            "limit": OPERATIONS_PER_CALL,
        });
        let mut offset = 0;
        loop {
            params["offset"] = offset.into();
            let Operations { results, truncated } = self.link.read(LIST, &params).await?;
            let count = results.len();
            let tasks = results.into_iter().flat_map(|operation| operation.actions);
            tasks.filter(|task| filter.admits(task)).for_each(&mut visit);
            if !truncated || count == 0 {
                return Ok(());
            }
            offset += count;
        }
    }
}
