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
use crate::sandbox::model::{Code, Life, Model, State, Status, TaskState, Unit};

const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

struct Agent {
    host: Arc<Host>,
    model: Arc<Model>,
    unit: String,
    /// A placeholder has none.
    folder: Option<PathBuf>,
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
pub async fn run(host: Arc<Host>, model: Arc<Model>, unit: String) {
    let charm = model.read().charm_of(&unit).cloned();
    let folder = host.folder().join(format!("{}-{}", model.uuid, unit.replace('/', "-")));
    let mut agent = Agent {
        host: host.clone(),
        model: model.clone(),
        unit: unit.clone(),
        folder: charm.is_some().then(|| folder.clone()),
        progress: Progress::default(),
        has_set_status: false,
        failed: None,
        background: Vec::new(),
    };
    if let Some(charm) = charm {
        let folder = folder.clone();
        let unpacking = spawn_blocking(move || {
            charm.unpack(&folder.join("charm"))?;
            std::fs::create_dir(folder.join("tmp"))
        });
        if let Err(error) = unpacking.await.unwrap_or_else(|error| Err(error.into())) {
            let status = Status::new("error", format!("cannot unpack the charm: {error}"));
            agent.change_unit(|unit| unit.hook_error = Some(status));
            let _ = spawn_blocking(move || agent.folder.map(|it| host::remove_folder(&it))).await;
            return;
        }
    }

    let is_dead = |state: &State| state.units.get(&unit).is_none_or(|it| it.life == Life::Dead);
    tokio::select! {
        biased;
        () = host.stopping.cancelled() => {}
        () = model.wait_for(|state| is_dead(state).then_some(())) => {}
        () = agent.work() => {}
    }
    agent.background.clear();
    if agent.folder.is_some() {
        let _ = spawn_blocking(move || host::remove_folder(&folder)).await;
    }
}

impl Agent {
    async fn work(&mut self) {
        loop {
            match self.next_step().await {
                Step::Hook(hook) => self.run_hook(hook).await,
                Step::Task(id) => self.run_task(id).await,
                Step::Leave => return self.change_unit(|unit| unit.life = Life::Dead),
            }
        }
    }

    async fn next_step(&self) -> Step {
        let look = |state: &State| {
            let unit = state.units.get(&self.unit)?;
            match self.failed {
                // A failed hook holds up every other hook, but no action.
                Some(_) => hooks::next_task(state, unit),
                None => self.progress.next(state, unit, self.model.series),
            }
        };
        if let Some(step) = look(&self.model.read()) {
            return step;
        }
        self.change_unit(|unit| unit.agent = Status::new("idle", ""));
        let retry = async {
            match &self.failed {
                Some(failed) if self.model.retries_hooks() => {
                    sleep_until(failed.retry_at).await;
                    Step::Hook(failed.hook.clone())
                }
                _ => pending().await,
            }
        };
        tokio::select! {
            step = self.model.wait_for(look) => step,
            step = retry => step,
        }
    }

    async fn run_hook(&mut self, hook: Hook) {
        let name = hook.name();
        self.change_unit(|unit| {
            unit.agent = Status::new("executing", format!("running {name} hook"));
            unit.hook_error = None;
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
                for output in [&finished.stdout, &finished.stderr] {
                    self.model.log.append(&self.unit, &name, &String::from_utf8_lossy(output));
                }
                finished.failure()
            }
            Err(error) => Some(error.to_string()),
        };
        match failure {
            None => self.commit(&hook, after),
            Some(reason) => self.fail(hook, &reason),
        }
    }

    fn commit(&mut self, hook: &Hook, progress: Progress) {
        (self.progress, self.failed) = (progress, None);
        self.change_unit(|unit| {
            unit.scopes = self.progress.links.keys().copied().collect();
            unit.workload = match hook {
                Hook::Start if self.folder.is_none() => Code::placeholder_status(),
                Hook::Start if !self.has_set_status => Status::new("unknown", ""),
                Hook::Remove => Status::new("terminated", ""),
                _ => return,
            };
        });
    }

    fn fail(&mut self, hook: Hook, reason: &str) {
        let name = hook.name();
        tracing::debug!(model = self.model.name, unit = self.unit, hook = name, "a hook failed");
        self.model.log.append(&self.unit, "agent", &format!("hook {name:?} failed: {reason}"));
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
        let Some(folder) = &self.folder else { return (Report::default(), Ok(None)) };
        let context = Arc::new(Context {
            model: self.model.clone(),
            unit: self.unit.clone(),
            cause,
            links: progress.links.clone(),
            report: Default::default(),
        });
        let mut outcome = context.run(&self.host, folder, abort).await;
        if let Ok(Some(finished)) = &mut outcome {
            self.background.extend(finished.survivors.take());
        }
        let report = std::mem::take(&mut *context.report.lock());
        self.has_set_status |= report.set_status;
        (report, outcome)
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
