//! Follows queued tasks by their ids, and passes on each log line exactly once.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use formats::names::is_machine;
use juju::Refusal;
use tokio::time::{Instant, sleep};

use super::queue::Queued;
use super::{Run, view};
use crate::engine::Update;
use crate::proto;
use crate::proto::{LogLine, Progress, TaskState, Word, progress};

/// The step that counts each task's stored log lines. It is committed with those lines.
const LINES_SENT: &str = "lines sent";
/// A poll costs a controller about 4 ms, which it would otherwise spend on starting the task.
const QUICKEST_POLL: Duration = Duration::from_millis(8);
const SLOWEST_POLL: Duration = Duration::from_millis(512);
/// If a task ends within this time, its progress is stored with the outcome, in one write.
const BRIEF: Duration = Duration::from_millis(50);
/// How long a task may be unreadable before it counts as lost.
const UNREADABLE_LIMIT: Duration = Duration::from_secs(10);

pub struct Follower<'a> {
    run: &'a Run<'a>,
    pub tasks: Vec<Followed>,
    lines_sent: BTreeMap<String, usize>,
    began: Instant,
    unreadable_since: Option<Instant>,
}

pub struct Followed {
    pub queued: Queued,
    /// The latest reading, if this process has made one.
    pub seen: Option<juju::Task>,
}

impl<'a> Follower<'a> {
    pub fn new(run: &'a Run<'a>, queued: Vec<Queued>) -> Self {
        let lines_sent = run.operation.done(LINES_SENT).unwrap_or_default();
        let tasks = queued.into_iter().map(|queued| Followed { queued, seen: None }).collect();
        Self { run, tasks, lines_sent, began: Instant::now(), unreadable_since: None }
    }

    pub fn unfinished_ids(&self) -> Vec<String> {
        let unfinished = self.tasks.iter().filter(|task| !task.has_ended());
        unfinished.filter_map(|task| task.queued.task.clone().ok()).collect()
    }

    pub fn unfinished_receivers(&self) -> Vec<String> {
        self.tasks
            .iter()
            .filter(|task| !task.has_ended())
            .map(|task| task.queued.unit.clone())
            .collect()
    }

    /// Polls until every task has ended. An error says why some task's outcome will never be known.
    pub async fn until_ended(&mut self) -> Result<(), juju::Error> {
        loop {
            let ids = self.unfinished_ids();
            let readings = self.run.operation.retry_read(|| self.run.model.tasks(&ids)).await?;
            self.absorb(readings).await?;
            if self.tasks.iter().all(Followed::has_ended) {
                return Ok(());
            }
            sleep(until_next_poll(self.began.elapsed())).await;
        }
    }

    pub async fn look_once(&mut self) -> Result<(), juju::Error> {
        self.absorb(self.run.model.tasks(&self.unfinished_ids()).await?).await
    }

    /// Takes in one reading of each unfinished task.
    async fn absorb(
        &mut self,
        readings: Vec<Result<juju::Task, Refusal>>,
    ) -> Result<(), juju::Error> {
        let (mut lines, mut changed, mut refused) = (Vec::new(), false, None);
        for (followed, reading) in
            self.tasks.iter_mut().filter(|task| !task.has_ended()).zip(readings)
        {
            let task = match reading {
                Ok(task) => task,
                Err(refusal) => {
                    refused = Some(refusal);
                    continue;
                }
            };
            let sent = self.lines_sent.entry(followed.id().to_owned()).or_default();
            lines.extend(task.log.iter().skip(*sent).map(|entry| LogLine {
                source: followed.queued.unit.clone(),
                text: entry.message.clone(),
                time: entry.timestamp.map(proto::timestamp),
            }));
            *sent = task.log.len().max(*sent);
            changed |= followed.seen.as_ref().is_none_or(|seen| seen.status != task.status);
            followed.seen = Some(task);
        }

        if changed || !lines.is_empty() {
            self.run.operation.note_activity();
            self.report(lines).await;
        }
        if self.began.elapsed() > BRIEF && !self.tasks.iter().all(Followed::has_ended) {
            self.run.operation.flush().await;
        }
        let Some(refusal) = refused else {
            self.unreadable_since = None;
            return Ok(());
        };
        if self.unreadable_since.get_or_insert_with(Instant::now).elapsed() < UNREADABLE_LIMIT {
            return Ok(());
        }
        Err(juju::Error::Refused { method: "Actions", refusal })
    }

    async fn report(&self, lines: Vec<LogLine>) {
        let operation = self.run.operation;
        // Once all tasks have ended, the final event reports their states.
        let more_to_come = !self.tasks.iter().all(Followed::has_ended);
        let states = |ended: bool| {
            let seen = self.tasks.iter().filter(move |task| {
                more_to_come && task.seen.is_some() && task.has_ended() == ended
            });
            seen.map(Followed::progress)
        };
        operation.defer(states(false));
        if lines.is_empty() {
            return operation.defer(states(true));
        }
        let cursor = Update::new().done(LINES_SENT, &self.lines_sent);
        operation.commit(cursor.log(lines).progress(states(true))).await;
    }
}

/// The interval stays a small fraction of the time that the tasks have run. It is a power of two
/// on one clock, so that all who follow tasks wake together and share their calls.
fn until_next_poll(running_for: Duration) -> Duration {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    let interval = (running_for / 32).clamp(QUICKEST_POLL, SLOWEST_POLL).as_millis();
    let interval = 1 << interval.ilog2();
    Duration::from_millis((interval - EPOCH.elapsed().as_millis() % interval) as u64)
}

impl Followed {
    /// The task's id, which is empty if the controller refused to queue it.
    pub fn id(&self) -> &str {
        self.queued.task.as_deref().unwrap_or_default()
    }

    pub fn has_ended(&self) -> bool {
        self.queued.task.is_err() || self.seen.as_ref().is_some_and(juju::Task::has_ended)
    }

    pub fn was_stopped(&self) -> bool {
        matches!(self.state(), TaskState::Cancelled | TaskState::Aborted)
    }

    pub fn state(&self) -> TaskState {
        match (&self.queued.task, &self.seen) {
            (Err(_), _) => TaskState::Error,
            (_, Some(task)) => TaskState::from_word(&task.status).unwrap_or_default(),
            (_, None) => TaskState::Unspecified,
        }
    }

    /// The task without its message and output, which only the final event carries.
    pub fn outline(&self) -> proto::Task {
        let (receiver, none) = (self.queued.unit.clone(), String::new());
        let (machine, unit) =
            if is_machine(&receiver) { (receiver, none) } else { (none, receiver) };
        proto::Task {
            id: self.id().to_owned(),
            unit,
            machine,
            state: self.state().into(),
            ..self.seen.as_ref().map(view::outline).unwrap_or_default()
        }
    }

    fn progress(&self) -> Progress {
        let task = self.outline();
        Progress {
            subject: self.queued.unit.clone(),
            message: format!("task {} {}", task.id, task.raw_state),
            pending: !self.has_ended(),
            detail: Some(progress::Detail::Task(Box::new(task))),
        }
    }
}
