//! The life of one unit.

use std::future::pending;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};

use super::context::{Cause, Context, Report};
use super::hooks::{self, Hook, Progress, Step};
use super::host::{self, Host};
use super::process::{Finished, Warden};
use crate::sandbox::model::{
    Code, Level, Life, LocalCharm, Model, Resolution, Source, State, Status, TaskState, Unit,
};

const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

struct Agent {
    host: Arc<Host>,
    model: Arc<Model>,
    unit: String,
    folder: PathBuf,
    /// What is unpacked in the folder. A placeholder has nothing.
    charm: Option<Arc<LocalCharm>>,
    /// Held while files are written, which goes on even if the unit dies meanwhile.
    unpacking: Arc<tokio::sync::Mutex<()>>,
    progress: Progress,
    has_set_status: bool,
    failed: Option<FailedHook>,
    background: Vec<Warden>,
}

struct FailedHook {
    hook: Hook,
    pause: Duration,
    retry_at: Instant,
}

/// Returns when the unit is dead or the sandbox stops, with its processes and files gone.
pub async fn run(host: Arc<Host>, model: Arc<Model>, unit: String, serial: u32) {
    let folder = host.folder().join(format!("{}-{}-{serial}", model.uuid, unit.replace('/', "-")));
    let mut agent = Agent {
        host: host.clone(),
        model: model.clone(),
        unit: unit.clone(),
        folder: folder.clone(),
        charm: None,
        unpacking: Arc::default(),
        progress: Progress::default(),
        has_set_status: false,
        failed: None,
        background: Vec::new(),
    };
    let is_dead = |state: &State| {
        state.units.get(&unit).is_none_or(|it| it.serial != serial || it.fate.life == Life::Dead)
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
                        return self.change_unit(|unit| unit.hook_error = Some(status));
                    }
                }
                Step::Task(id) => self.run_task(id).await,
                Step::Leave => return self.change_unit(|unit| unit.fate.life = Life::Dead),
            }
        }
    }

    async fn next_step(&self) -> Step {
        let look = |state: &State| {
            let unit = state.units.get(&self.unit)?;
            match &self.failed {
                Some(failed) => self.next_while_failed(state, unit, &failed.hook),
                None => self.progress.next(state, unit, self.model.series),
            }
        };
        if let Some(step) = look(&self.model.read()) {
            return step;
        }
        self.change_unit(|unit| unit.agent = Status::new("idle", ""));
        let notice = async {
            let (step, delay) = (self.model.wait_for(look).await, self.model.hook_delay());
            if delay.is_zero() || matches!(step, Step::Task(_)) {
                return step;
            }
            tokio::time::sleep(delay).await;
            self.model.wait_for(look).await
        };
        let retry = async {
            let Some(failed) = &self.failed else { return pending().await };
            sleep_until(failed.retry_at).await;
            self.model.wait_for(|_| self.model.retries_hooks().then_some(())).await;
            Step::Hook(failed.hook.clone())
        };
        tokio::select! {
            step = notice => step,
            step = retry => step,
        }
    }

    /// A failed hook holds up every other hook, but no action.
    fn next_while_failed(&self, state: &State, unit: &Unit, failed: &Hook) -> Option<Step> {
        let application = state.applications.get(&unit.application)?;
        if application.force_units && self.progress.is_behind(application) {
            return Some(Step::FetchCharm);
        }
        match unit.resolution {
            Some(Resolution::Retry) => Some(Step::Hook(failed.clone())),
            Some(Resolution::Skip) => Some(Step::Skip(failed.clone())),
            None => hooks::next_task(state, unit),
        }
    }

    async fn fetch_charm(&mut self) -> io::Result<()> {
        let wanted = self.model.update(|state| {
            let unit = state.units.get_mut(&self.unit)?;
            let application = state.applications.get(&unit.application)?;
            // Both change at once, so that the unit never looks idle on a charm it has yet to run.
            if unit.charm_url.replace(application.origin.url.clone()).is_some() {
                unit.agent = Status::new("executing", "upgrading charm");
            }
            Some((application.code.local().cloned(), application.charm_version))
        });
        let Some((charm, version)) = wanted else { return Ok(()) };
        self.progress.record_fetch(version, self.failed.is_some());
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
        self.change_unit(|unit| {
            unit.agent = Status::new("executing", format!("skipping {} hook", hook.name()));
            (unit.hook_error, unit.resolution) = (None, None);
        });
        let mut after = self.progress.clone();
        after.record(hook);
        self.commit(hook, after);
    }

    async fn run_hook(&mut self, hook: Hook) {
        let name = hook.name();
        self.change_unit(|unit| {
            unit.agent = Status::new("executing", format!("running {name} hook"));
            (unit.hook_error, unit.resolution) = (None, None);
            let doing = match hook {
                Hook::Install if !self.has_set_status => "installing charm software",
                Hook::Stop => "stopping charm software",
                Hook::Remove => "cleaning up prior to charm deletion",
                _ => return,
            };
            unit.workload = Status::new("maintenance", doing);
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
            unit.workload = match hook {
                Hook::Start | Hook::UpgradeCharm if self.charm.is_none() => {
                    Code::placeholder_status()
                }
                Hook::Start if !self.has_set_status => Status::new("unknown", ""),
                Hook::Remove => Status::new("terminated", ""),
                _ => return,
            };
        });
    }

    fn fail(&mut self, hook: Hook, reason: &str) {
        let name = hook.name();
        tracing::debug!(model = self.model.name, unit = self.unit, hook = name, "a hook failed");
        self.log(Level::Error, &Source::Agent, &format!("hook {name:?} failed: {reason}"));
        self.change_unit(|unit| {
            unit.agent = Status::new("idle", "");
            unit.hook_error = Some(Status::new("error", format!("hook failed: {name:?}")));
        });
        let doubled = self.failed.as_ref().map(|failed| LONGEST_RETRY.min(failed.pause * 2));
        let pause = doubled.unwrap_or(FIRST_RETRY);
        self.failed = Some(FailedHook { hook, pause, retry_at: Instant::now() + pause });
    }

    async fn run_task(&mut self, id: u64) {
        let Some(cause) = self.model.update(|state| self.begin_task(state, id)) else { return };
        let model = self.model.clone();
        let is_aborting =
            |state: &State| state.tasks.get(id).is_some_and(|it| it.state == TaskState::Aborting);
        let abort = model.wait_for(|state| is_aborting(state).then_some(()));
        let (report, outcome) = self.execute(cause, &self.progress.clone(), abort).await;

        let mut output = report.results;
        let failure = match outcome {
            Ok(Some(finished)) => {
                let failure = finished.failure().or(report.failure);
                add_process_output(&mut output, finished);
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

    /// Gives nothing if the task was cancelled meanwhile, or cannot be run.
    fn begin_task(&self, state: &mut State, id: u64) -> Option<Cause> {
        if let Some(objection) = state.tasks.get_mut(id)?.objection.take() {
            state.tasks.advance(id, TaskState::Failed)?.message = objection;
            return None;
        }
        let task = state.tasks.advance(id, TaskState::Running)?;
        let (name, parameters) = (task.action.clone(), task.parameters.clone());
        state.unit_mut(&self.unit).ok()?.agent =
            Status::new("executing", format!("running action {name}"));
        Some(Cause::Action { task: id, name, parameters })
    }

    async fn execute(
        &mut self,
        cause: Cause,
        progress: &Progress,
        abort: impl Future<Output = ()>,
    ) -> (Report, io::Result<Option<Finished>>) {
        if self.charm.is_none() {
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
        let mut outcome = context.run(&self.host, abort).await;
        if let Ok(Some(finished)) = &mut outcome {
            self.background.extend(finished.survivors.take());
        }
        let report = std::mem::take(&mut *context.report.lock());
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

fn add_process_output(output: &mut Map<String, Value>, finished: Finished) {
    output.insert("return-code".to_owned(), finished.status.code().unwrap_or(-1).into());
    for (name, bytes) in [("stdout", finished.stdout), ("stderr", finished.stderr)] {
        let text = String::from_utf8(bytes).unwrap_or_else(|binary| {
            output.insert(format!("{name}-encoding"), "base64".into());
            BASE64_STANDARD.encode(binary.as_bytes())
        });
        if !text.is_empty() {
            output.insert(name.to_owned(), text.into());
        }
    }
}
