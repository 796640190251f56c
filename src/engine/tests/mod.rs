//! The engine on a real store, with workflows that do as a test says, and a clock that moves only
//! when the test moves it.

mod interruptions;
mod undoing;

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures::TryStreamExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use store::Store;
use tempfile::TempDir;
use tokio::sync::watch;

use super::{
    Claim, Engine, Interruption, Kind, Limits, Operation, Planned, Settings, Submission, Watched,
    Workflow,
};
use crate::caller::{self, Effect, Permission, Role};
use crate::failure::{Failure, Reason};
use crate::proto::Outcome;

const TIMEOUT: Duration = Duration::from_secs(600);
const MOMENT: Duration = Duration::from_millis(500);

type Run = for<'a> fn(&'a Script, &'a Operation) -> BoxFuture<'a, Result<(), Failure>>;
type CleanUp =
    for<'a> fn(&'a Script, &'a Operation, Interruption, Failure) -> BoxFuture<'a, Failure>;

/// The workflows' context. A workflow and its test synchronise through `notes`.
struct Script {
    run: Run,
    clean_up: Mutex<CleanUp>,
    notes: watch::Sender<Vec<&'static str>>,
}

impl Script {
    fn note(&self, note: &'static str) {
        self.notes.send_modify(|notes| notes.push(note));
    }

    fn count(&self, note: &str) -> usize {
        self.notes.borrow().iter().filter(|noted| **noted == note).count()
    }

    async fn until(&self, note: &str) {
        self.notes.subscribe().wait_for(|notes| notes.contains(&note)).await.unwrap();
    }
}

/// A workflow whose request says whether it is forced. A forced run only takes the lock over.
struct Scripted;

impl Workflow<Script> for Scripted {
    const KIND: &'static str = "Scripted";
    type Request = bool;
    type Plan = bool;

    fn claim(_: &Script, is_forced: &bool) -> Result<Claim, Failure> {
        Ok(Claim::on("it").locking("it".to_owned()).forced(*is_forced))
    }

    async fn plan(_: &Script, _: &str, is_forced: bool) -> Result<Planned<bool>, Failure> {
        Ok(is_forced.into())
    }

    async fn run(
        script: &Script,
        operation: &Operation,
        is_forced: &bool,
    ) -> Result<Outcome, Failure> {
        if !is_forced {
            (script.run)(script, operation).await?;
        }
        Ok(Outcome::default())
    }

    async fn interrupted(
        script: &Script,
        operation: &Operation,
        _: &bool,
        why: Interruption,
        failure: Failure,
    ) -> Outcome {
        script.note("interrupted");
        let clean_up = *script.clean_up.lock();
        clean_up(script, operation, why, failure).await.into()
    }
}

static KINDS: &[Kind<Script>] =
    &[Kind::of::<Scripted>(Permission { role: Role::Operator, effect: Effect::Changes })];

struct Rig {
    engine: Arc<Engine>,
    script: Arc<Script>,
    folder: TempDir,
    _clock_hold: mpsc::Sender<()>,
}

impl Rig {
    async fn new(run: Run) -> Self {
        // A paused clock would jump whenever the store's threads are at work, unless a blocking
        // task runs.
        let (clock_hold, released) = mpsc::channel();
        tokio::task::spawn_blocking(move || released.recv());
        let clean_up: CleanUp = |_, _, _, failure| Box::pin(async { failure });
        let script =
            Arc::new(Script { run, clean_up: clean_up.into(), notes: watch::Sender::default() });
        let folder = TempDir::new().unwrap();
        Self {
            engine: engine(&folder, KINDS, &script).await,
            script,
            folder,
            _clock_hold: clock_hold,
        }
    }

    /// Shuts the engine down cleanly, and starts another that has yet to adopt anything.
    async fn replace_engine(&mut self, kinds: &'static [Kind<Script>]) {
        self.engine.shut_down().await;
        self.engine.store.close().await;
        // The folder stays locked while any handle on its store remains.
        self.engine = engine(&TempDir::new().unwrap(), kinds, &self.script).await;
        self.engine = engine(&self.folder, kinds, &self.script).await;
    }

    async fn restart(&mut self) {
        self.replace_engine(KINDS).await;
        self.engine.adopt().await.unwrap();
    }

    async fn submit(
        &self,
        is_forced: bool,
        progress_timeout: Option<Duration>,
    ) -> Result<String, Failure> {
        let submission = Submission {
            caller: "test".to_owned(),
            request_id: None,
            request_digest: Vec::new(),
            limits: Limits { timeout: TIMEOUT, progress_timeout },
            is_delegated: false,
        };
        let submitted = self.engine.submit::<Scripted, _>(&self.script, submission, is_forced);
        Ok(caller::as_server(submitted).await?.operation_id().to_owned())
    }

    /// Gives the operation's id once its workflow has made this note.
    async fn start_until(&self, note: &str) -> String {
        let id = self.submit(false, None).await.unwrap();
        self.script.until(note).await;
        id
    }

    async fn cancel(&self, id: &str) {
        caller::as_server(self.engine.cancel(id)).await.unwrap();
    }

    async fn end(&self, id: &str) -> Result<(), Failure> {
        let mut events = pin!(caller::as_server(self.engine.watch(id, 0)).await.unwrap().events());
        loop {
            if let Watched::Ended(error) = events.try_next().await.unwrap().unwrap() {
                return error.map_or(Ok(()), |error| Err(error.into()));
            }
        }
    }

    async fn failure(&self, id: &str, reason: Reason) -> Failure {
        let failure = self.end(id).await.unwrap_err();
        assert_eq!(failure.reason, reason, "{failure}");
        failure
    }
}

async fn engine(
    folder: &TempDir,
    kinds: &'static [Kind<Script>],
    script: &Arc<Script>,
) -> Arc<Engine> {
    let store = Store::open(&folder.path().join("state"), Default::default()).await.unwrap();
    let settings = Settings {
        heartbeat_interval: TIMEOUT,
        lease: TIMEOUT,
        max_running: 10,
        has_many_callers: false,
        max_events: 100,
    };
    Engine::new(store, settings, kinds, script.clone())
}

/// Lets every task do what it can, before and after the clock moves.
async fn pass(time: Duration) {
    for step in [Duration::ZERO, time] {
        tokio::time::advance(step).await;
        for _ in 0..100 {
            tokio::task::yield_now().await;
        }
    }
}
