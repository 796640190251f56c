//! The life of one unit.

use std::future::pending;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};

use super::context::{Cause, Context, Report};
use super::hooks::{Hook, Progress, Step};
use super::host::{self, Host};
use super::process::{Finished, ProcessGroupGuard};
use super::snapshot::Snapshot;
use super::task_output;
use crate::model::{
    Code, Level, Life, LocalCharm, Model, Resolution, Source, State, Status, TaskState, Unit,
};

const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

struct Agent {
    host: Arc<Host>,
    model: Arc<Model>,
    unit: String,
    folder: PathBuf,
    /// The charm that is unpacked in the folder, or `None` for a placeholder.
    charm: Option<Arc<LocalCharm>>,
    /// Held while files are written, which goes on even if the unit dies meanwhile.
    unpacking: Arc<tokio::sync::Mutex<()>>,
    told: Snapshot,
    /// When the model was first seen to differ from `told`.
    outdated_since: Option<Instant>,
    progress: Progress,
    has_set_status: bool,
    /// When `update-status` last ran, or the agent started.
    status_updated: Instant,
    failed: Option<FailedHook>,
    background: Vec<ProcessGroupGuard>,
}

struct FailedHook {
    hook: Hook,
    pause: Duration,
    retry_at: Instant,
    /// A failure restarts Juju's agent, which then takes a new charm that it knows of.
    brings_charm: bool,
}

/// Returns when the unit is dead or the sandbox stops, with its processes and files gone.
pub async fn run(host: Arc<Host>, model: Arc<Model>, unit: String, serial: u32) {
    let folder = host.folder().join(format!("{}-{}-{serial}", model.uuid, unit.replace('/', "-")));
    let told = Snapshot::of(&model.read(), &unit, model.series).unwrap_or_default();
    let mut agent = Agent {
        host: host.clone(),
        model: model.clone(),
        unit: unit.clone(),
        folder: folder.clone(),
        charm: None,
        unpacking: Arc::default(),
        told,
        outdated_since: None,
        progress: Progress::default(),
        has_set_status: false,
        status_updated: Instant::now(),
        failed: None,
        background: Vec::new(),
    };
    let is_dead = |state: &State| {
        state
            .units
            .get(&unit)
            .is_none_or(|found| found.serial != serial || found.lifecycle.life == Life::Dead)
    };
    tokio::select! {
        biased;
        () = host.stopping.cancelled() => {}
        () = model.wait_for(|state| is_dead(state).then_some(())) => {}
        () = agent.work() => {}
    }
    agent.background.clear();
    let unpacking = agent.unpacking.clone();
    let _ = spawn_blocking(move || {
        let _finished = unpacking.blocking_lock();
        host::remove_folder(&folder)
    })
    .await;
}

impl Agent {
    async fn work(&mut self) {
        loop {
            match self.next_step().await {
                Step::Hook(hook) => self.run_hook(hook).await,
                Step::Skip(hook) => self.skip_hook(&hook),
                Step::FetchCharm => {
                    if let Err(error) = self.fetch_charm().await {
                        let status =
                            Status::new("error", format!("cannot unpack the charm: {error}"));
                        return self.change_unit(|unit| unit.fail(status));
                    }
                }
                Step::Task(id) => self.run_task(id).await,
                Step::Leave => return self.change_unit(|unit| unit.lifecycle.life = Life::Dead),
            }
        }
    }

    async fn next_step(&mut self) -> Step {
        let mut changes = self.model.changes();
        let mut is_resting = false;
        loop {
            let is_cut_off = self.model.stalls().agents;
            let mut wake_at = None;
            if !is_cut_off {
                let news_at = self.catch_up();
                if let Some(step) = self.choose() {
                    return step;
                }
                let update_at = self.update_at();
                if update_at.is_some_and(|at| at <= Instant::now()) {
                    self.status_updated = Instant::now();
                    return Step::Hook(Hook::UpdateStatus);
                }
                wake_at = news_at.into_iter().chain(self.retry_at()).chain(update_at).min();
                if !std::mem::replace(&mut is_resting, true) {
                    self.rest();
                }
            }
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if wake_at.is_some() => {}
            }
        }
    }

    /// Takes a new snapshot, or says when the delay on the next one is over.
    fn catch_up(&mut self) -> Option<Instant> {
        let current = Snapshot::of(&self.model.read(), &self.unit, self.model.series)?;
        if current != self.told {
            let since = *self.outdated_since.get_or_insert_with(Instant::now);
            let due = since + self.model.stalls().hook_delay;
            if due > Instant::now() {
                return Some(due);
            }
        }
        (self.told, self.outdated_since) = (current, None);
        let is_used =
            |id: &str| self.progress.storage.contains(id) || self.told.storage.contains(id);
        if self
            .model
            .read()
            .stores
            .all()
            .any(|it| it.is_detaching && it.unit == self.unit && !is_used(&it.id()))
        {
            self.model.update(|state| state.stores.release(&self.unit, is_used));
        }
        None
    }

    fn choose(&mut self) -> Option<Step> {
        let task = self.model.read().tasks.unfinished_on(&self.unit).next().map(|task| task.id);
        let task = task.filter(|_| !self.model.stalls().actions);
        let Some(failed) = &self.failed else {
            return self.progress.next(&self.told, task, self.model.series);
        };
        // A failed hook holds up every other hook, but no action.
        if (self.told.is_charm_forced || failed.brings_charm) && self.progress.is_behind(&self.told)
        {
            return Some(Step::FetchCharm);
        }
        let is_retry_due = self.retry_at().is_some_and(|at| at <= Instant::now());
        match self.told.resolution.take() {
            Some(Resolution::Skip) => Some(Step::Skip(failed.hook.clone())),
            Some(Resolution::Retry) => Some(Step::Hook(failed.hook.clone())),
            None => task.map(Step::Task).or(is_retry_due.then(|| Step::Hook(failed.hook.clone()))),
        }
    }

    fn retry_at(&self) -> Option<Instant> {
        self.failed.as_ref().filter(|_| self.model.retries_hooks()).map(|failed| failed.retry_at)
    }

    fn update_at(&self) -> Option<Instant> {
        let is_running =
            self.progress.has_started() && self.failed.is_none() && self.charm.is_some();
        is_running.then(|| self.status_updated + self.model.status_interval())
    }

    fn rest(&self) {
        self.change_unit(|unit| match self.failed {
            Some(_) => unit.stay_failed(),
            None if unit.charm_url.is_none() => {}
            None => unit.move_on(Status::new("idle", "")),
        });
    }

    /// Gives false if the unit is dying before the controller has the charm.
    async fn await_download(&self) -> bool {
        let outcome = |state: &State| {
            let unit = state.units.get(&self.unit)?;
            let is_there = !state.is_downloading(&unit.application);
            (is_there || !unit.is_alive()).then_some(is_there)
        };
        let is_waiting = outcome(&self.model.read()).is_none();
        if is_waiting && self.told.charm_version > Some(0) {
            self.change_unit(|unit| unit.set_agent(Status::new("failed", "resolver loop error")));
        }
        self.model.wait_for(outcome).await
    }

    /// As in Juju, the unit has the new charm's URL before its status shows any hook.
    async fn fetch_charm(&mut self) -> io::Result<()> {
        if !self.await_download().await {
            (self.told.is_dying, self.told.is_charm_forced) = (true, false);
            return Ok(());
        }
        let wanted = self.model.update(|state| {
            let unit = state.units.get_mut(&self.unit)?;
            let application = state.applications.get(&unit.application)?;
            unit.charm_url = Some(application.origin.url.clone());
            unit.repeat_hidden_error();
            Some((application.code.local().cloned(), application.charm_version))
        });
        let Some((charm, version)) = wanted else { return pending().await };
        self.progress.record_fetch(version, self.failed.is_some());
        self.failed.iter_mut().for_each(|failed| failed.brings_charm = false);
        let old = std::mem::replace(&mut self.charm, charm.clone());
        let Some(charm) = charm else { return Ok(()) };

        let (folder, turn) = (self.folder.clone(), self.unpacking.clone().lock_owned().await);
        let unpacking = spawn_blocking(move || {
            let _turn = turn;
            old.map_or(Ok(()), |old| old.remove_from(&folder.join("charm")))?;
            charm.unpack(&folder.join("charm"))?;
            std::fs::create_dir_all(folder.join("tmp"))
        });
        unpacking.await?
    }

    fn skip_hook(&mut self, hook: &Hook) {
        self.change_unit(|unit| unit.resolution = None);
        let mut after = self.progress.clone();
        after.record(hook);
        self.commit(hook, after);
    }

    async fn run_hook(&mut self, hook: Hook) {
        let name = hook.name();
        let doing = match hook {
            Hook::Install if !self.has_set_status => Some("installing charm software"),
            Hook::Stop => Some("stopping charm software"),
            Hook::Remove => Some("cleaning up prior to charm deletion"),
            _ => None,
        };
        let about = hook.far_unit().map(|unit| format!(" for {unit}")).unwrap_or_default();
        self.change_unit(|unit| {
            if let Some(doing) = doing {
                unit.set_workload(Status::new("maintenance", doing));
            }
            // Juju does not show these, unless one is a retry.
            if !matches!(hook, Hook::CollectMetrics | Hook::UpdateStatus) || unit.has_failed_hook()
            {
                unit.move_on(Status::new("executing", format!("running {name} hook{about}")));
            }
        });

        // A hook sees the relations as they are once it has run.
        let mut after = self.progress.clone();
        after.record(&hook);
        let (_, outcome) = self.execute(Cause::Hook(hook.clone()), &after, pending()).await;
        let failure = match outcome {
            Ok(None) => None,
            Ok(Some(finished)) => {
                let source = Source::Hook(name.clone());
                self.log(Level::Debug, &source, &String::from_utf8_lossy(&finished.stdout));
                self.log(Level::Warning, &source, &String::from_utf8_lossy(&finished.stderr));
                finished.failure()
            }
            Err(error) => Some(error.to_string()),
        };
        match failure {
            None => {
                self.log(Level::Info, &Source::Agent, &format!("ran {name:?} hook"));
                self.commit(&hook, after);
            }
            // Metrics are collected beside the unit's work, and never put it in error.
            Some(_) if matches!(hook, Hook::CollectMetrics) => self.commit(&hook, after),
            Some(reason) => self.fail(hook, &reason),
        }
    }

    fn commit(&mut self, hook: &Hook, progress: Progress) {
        (self.progress, self.failed) = (progress, None);
        self.change_unit(|unit| {
            unit.scopes = self.progress.links.keys().copied().collect();
            let status = match hook {
                Hook::Start | Hook::UpgradeCharm if self.charm.is_none() => {
                    Code::placeholder_status()
                }
                Hook::Start if !self.has_set_status => Status::new("unknown", ""),
                Hook::Stop => Status::new("maintenance", ""),
                Hook::Remove => Status::new("terminated", ""),
                _ => return,
            };
            unit.set_workload(status);
        });
    }

    fn fail(&mut self, hook: Hook, reason: &str) {
        let name = hook.name();
        tracing::debug!(model = self.model.name, unit = self.unit, hook = name, "a hook failed");
        self.log(Level::Error, &Source::Agent, &format!("hook {name:?} failed: {reason}"));
        let mut error = Status::new("error", format!("hook failed: {name:?}"));
        error.data.insert("hook".to_owned(), name.into());
        error.data.extend(hook.far_unit().map(|unit| ("remote-unit".to_owned(), unit.into())));
        if let Hook::Relation { id, .. } = hook {
            error.data.insert("relation-id".to_owned(), id.into());
        }
        self.change_unit(|unit| unit.fail(error));
        let doubled = self.failed.as_ref().map(|failed| LONGEST_RETRY.min(failed.pause * 2));
        let pause = doubled.unwrap_or(FIRST_RETRY);
        let brings_charm = self.progress.has_started()
            && self.progress.is_behind(&self.told)
            && !matches!(hook, Hook::UpgradeCharm);
        self.failed =
            Some(FailedHook { hook, pause, retry_at: Instant::now() + pause, brings_charm });
    }

    async fn run_task(&mut self, id: u64) {
        let Some(cause) = self.model.update(|state| self.begin_task(state, id)) else { return };
        if matches!(cause, Cause::Command(_)) {
            // Juju does not stop a command that is cancelled.
            let (_, outcome) = self.execute(cause, &self.progress.clone(), pending()).await;
            let outcome = outcome.and_then(|ran| ran.ok_or(io::ErrorKind::NotFound.into()));
            return self
                .model
                .update(|state| task_output::end_command(&mut state.tasks, id, outcome));
        }
        let model = self.model.clone();
        let is_aborting = |state: &State| {
            state.tasks.get(id).is_some_and(|task| task.state == TaskState::Aborting)
        };
        let abort = model.wait_for(|state| is_aborting(state).then_some(()));
        let (report, outcome) = self.execute(cause, &self.progress.clone(), abort).await;

        let mut output = report.results;
        let failure = match outcome {
            Ok(Some(finished)) => {
                let failure = finished.failure().or(report.failure);
                task_output::add(&mut output, finished);
                failure
            }
            Ok(None) => Some(format!("action not implemented on unit {:?}", self.unit)),
            Err(error) => Some(error.to_string()),
        };
        model.update(|state| {
            let end = match failure {
                None => TaskState::Completed,
                Some(_) if is_aborting(state) => TaskState::Aborted,
                Some(_) => TaskState::Failed,
            };
            if let Some(task) = state.tasks.advance(id, end) {
                (task.message, task.output) = (failure.unwrap_or_default(), output);
            }
        });
    }

    /// Returns `None` if the task was cancelled meanwhile, or cannot be run.
    fn begin_task(&self, state: &mut State, id: u64) -> Option<Cause> {
        if let Some(objection) = state.tasks.get_mut(id)?.objection.take() {
            state.tasks.advance(id, TaskState::Failed)?.message = objection;
            return None;
        }
        let task = state.tasks.advance(id, TaskState::Running)?;
        let (name, parameters) = (task.action.clone(), task.parameters.clone());
        let command = task.command().map(|script| Cause::Command(script.to_owned()));
        let status = Status::new("executing", format!("running action {name}"));
        let unit = state.unit_mut(&self.unit).ok()?;
        match self.failed {
            Some(_) => unit.set_agent(status),
            None => unit.move_on(status),
        }
        command.or(Some(Cause::Action { task: id, name, parameters }))
    }

    async fn execute(
        &mut self,
        cause: Cause,
        progress: &Progress,
        abort: impl Future<Output = ()>,
    ) -> (Report, io::Result<Option<Finished>>) {
        if self.charm.is_none() && !matches!(cause, Cause::Command(_)) {
            return (Report::default(), Ok(None));
        }
        let context = Arc::new(Context {
            model: self.model.clone(),
            unit: self.unit.clone(),
            folder: self.folder.clone(),
            cause,
            links: progress.links.clone(),

            report: Default::default(),
        });
        let model = self.model.clone();
        let interruption = async {
            tokio::select! {
                () = abort => {}
                () = model.wait_for(|_| model.stalls().agents.then_some(())) => {}
            }
        };
        let mut outcome = context.run(&self.host, interruption).await;
        if let Ok(Some(finished)) = &mut outcome {
            self.background.extend(finished.survivors.take());
        }
        let mut report = std::mem::take(&mut *context.report.lock());
        let writes = std::mem::take(&mut report.writes);
        let is_command = matches!(context.cause, Cause::Command(_));
        self.model.update(|state| match &outcome {
            Ok(Some(finished)) if is_command || finished.failure().is_none() => {
                writes.commit(state, &self.unit, self.model.series)
            }
            _ => writes.discard(state),
        });
        self.has_set_status |= report.set_status;
        (report, outcome)
    }

    fn log(&self, level: Level, source: &Source, text: &str) {
        self.model.log.append(&self.unit, level, source, text);
    }

    fn change_unit(&self, change: impl FnOnce(&mut Unit)) {
        self.model.update(|state| state.units.get_mut(&self.unit).map(change));
    }
}
