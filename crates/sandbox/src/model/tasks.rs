//! Actions that were asked for. An operation is one request, with a task for each unit.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::error::{Error, Result};

const MAX_OPERATIONS_KEPT: usize = 10_000;
const MAX_UNFINISHED: usize = 10_000;

#[derive(Default)]
pub struct Tasks {
    pub operations: BTreeMap<u64, Operation>,
    tasks: BTreeMap<u64, Task>,
    unfinished: BTreeSet<u64>,
    /// Operations and tasks draw their ids from one sequence.
    last_id: u64,
    /// Counts changes of state, so that a watcher can pick out the tasks that had one.
    pub revision: u64,
}

pub struct Operation {
    pub summary: String,
    pub enqueued: Timestamp,
    pub tasks: Vec<u64>,
    /// Why some of the tasks were never queued.
    pub failure: Option<String>,
}

pub struct Task {
    pub id: u64,
    /// A unit's name, or for a command a machine's id.
    pub unit: String,
    pub action: String,
    pub parameters: Value,
    /// Why the unit will fail this task without running it.
    pub objection: Option<String>,
    pub state: TaskState,
    pub message: String,
    pub output: Map<String, Value>,
    pub log: Vec<LogLine>,
    pub enqueued: Timestamp,
    pub started: Option<Timestamp>,
    pub completed: Option<Timestamp>,
    pub revision: u64,
}

#[derive(Serialize)]
pub struct LogLine {
    pub timestamp: Timestamp,
    pub message: String,
}

/// The order is the precedence that decides the state of an operation whose tasks differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskState {
    Running,
    Aborting,
    Pending,
    Failed,
    Cancelled,
    Aborted,
    Completed,
}

impl Task {
    /// The script, if this is a command and not a charm's action.
    pub fn command(&self) -> Option<&str> {
        self.parameters["command"].as_str().filter(|_| self.action.starts_with("juju-"))
    }
}

impl TaskState {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running | Self::Aborting)
    }
}

impl Tasks {
    pub fn get(&self, id: u64) -> Option<&Task> {
        self.tasks.get(&id)
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut Task> {
        self.tasks.get_mut(&id)
    }

    pub fn all(&self) -> impl Iterator<Item = &Task> {
        self.tasks.values()
    }

    pub fn unfinished_on<'a>(&'a self, unit: &'a str) -> impl Iterator<Item = &'a Task> {
        self.unfinished.iter().filter_map(|id| self.get(*id)).filter(move |task| task.unit == unit)
    }

    pub fn add_operation(&mut self, summary: String) -> u64 {
        self.prune();
        self.last_id += 1;
        let operation =
            Operation { summary, enqueued: Timestamp::now(), tasks: Vec::new(), failure: None };
        self.operations.insert(self.last_id, operation);
        self.last_id
    }

    pub fn enqueue(
        &mut self,
        operation: u64,
        unit: &str,
        action: &str,
        parameters: Value,
    ) -> Result<&mut Task> {
        if self.unfinished.len() >= MAX_UNFINISHED {
            return Err(Error::over_limit(MAX_UNFINISHED, "unfinished tasks in a model"));
        }
        self.last_id += 1;
        self.revision += 1;
        let id = self.last_id;
        self.operations.entry(operation).and_modify(|operation| operation.tasks.push(id));
        self.unfinished.insert(id);
        Ok(self.tasks.entry(id).or_insert(Task {
            id,
            unit: unit.to_owned(),
            action: action.to_owned(),
            parameters,
            objection: None,
            state: TaskState::Pending,
            message: String::new(),
            output: Map::new(),
            log: Vec::new(),
            enqueued: Timestamp::now(),
            started: None,
            completed: None,
            revision: self.revision,
        }))
    }

    /// Moves the task to `next` and returns it, if the transition is legal.
    pub fn advance(&mut self, id: u64, next: TaskState) -> Option<&mut Task> {
        use TaskState::*;
        let task = self.tasks.get_mut(&id)?;
        match (task.state, next) {
            (Pending, Running) => task.started = Some(Timestamp::now()),
            (Running, Aborting) => {}
            (Pending, Cancelled | Failed) | (Running | Aborting, Completed | Failed | Aborted) => {
                task.completed = Some(Timestamp::now());
                self.unfinished.remove(&id);
            }
            _ => return None,
        }
        self.revision += 1;
        (task.state, task.revision) = (next, self.revision);
        Some(task)
    }

    /// A task that has ended stays as it is.
    pub fn cancel(&mut self, id: u64) {
        match self.advance(id, TaskState::Cancelled) {
            Some(task) => task.message = "action cancelled".to_owned(),
            None => drop(self.advance(id, TaskState::Aborting)),
        }
    }

    pub fn abandon_unit(&mut self, unit: &str) {
        let ids: Vec<u64> = self.unfinished_on(unit).map(|task| task.id).collect();
        for id in ids {
            for end in [TaskState::Cancelled, TaskState::Aborted] {
                if let Some(task) = self.advance(id, end) {
                    task.message = "unit removed".to_owned();
                }
            }
        }
    }

    fn prune(&mut self) {
        if self.operations.len() < MAX_OPERATIONS_KEPT {
            return;
        }
        let ended = |_: &u64, operation: &mut Operation| {
            operation.tasks.iter().all(|id| !self.unfinished.contains(id))
        };
        if let Some((_, oldest)) = self.operations.extract_if(.., ended).next() {
            for id in oldest.tasks {
                self.tasks.remove(&id);
            }
        }
    }
}
