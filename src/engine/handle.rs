//! A running operation, as its workflow sees it.
//!
//! Watchers see an update only after it is stored. No shielded change begins while the lease has
//! lapsed, and after an interruption only the clean-up may begin one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use prost::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use store::{Commit, OperationRow, StopRequest};
use telemetry::operation_ended;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::ownership::LeaseTerm;
use super::progress::ProgressTable;
use super::retry::retry_store;
use super::runner::Signals;
use super::update::event;
use super::{Diagnoser, Engine, Interruption, Step, Update};
use crate::failure::{Code, Failure, Reason};
use crate::proto::operation_event::Body;
use crate::proto::{OperationEvent, OperationState, Outcome, Progress, Word};

pub struct Operation {
    pub(super) engine: Arc<Engine>,
    pub(super) signals: Arc<Signals>,
    pub(super) row: OperationRow,
    deadline: Instant,
    last_activity: Mutex<Instant>,
    journal: Mutex<HashMap<String, Vec<u8>>>,
    progress_table: Mutex<ProgressTable>,
    pub(super) diagnoser: Mutex<Option<Diagnoser>>,
    /// Each section that should not be interrupted holds a receiver.
    shields: watch::Sender<()>,
    halting: AtomicBool,
    /// Serialises writes, so that the store can recognise a retry by the id of the last write.
    writing: tokio::sync::Mutex<()>,
    events: AtomicU64,
}

impl Operation {
    /// Restores what the operation has reported so far.
    pub(super) async fn load(
        engine: &Arc<Engine>,
        signals: &Arc<Signals>,
        row: OperationRow,
        journal: HashMap<String, Vec<u8>>,
    ) -> Result<Self, store::Error> {
        let (store, id) = (&engine.store, &signals.lease.operation_id);
        let mut progress_table = ProgressTable::default();
        let mut cursor = 1;
        while cursor < row.last_sequence {
            let page = store.events_after(id, cursor).await?;
            cursor = page.last().map_or(row.last_sequence, |(sequence, _)| *sequence);
            for (_, payload) in page {
                if let Ok(Some(Body::Progress(progress))) =
                    OperationEvent::decode(&*payload).map(|e| e.body)
                {
                    progress_table.note(&progress);
                }
            }
        }
        if let Some(request) = row.stop_request {
            signals.stop(request);
        }
        engine.topics.announce(id, row.last_sequence, Vec::new());
        let remaining = Duration::try_from(row.deadline.duration_since(Timestamp::now()));
        Ok(Self {
            engine: engine.clone(),
            signals: signals.clone(),
            deadline: Instant::now() + remaining.unwrap_or_default(),
            last_activity: Mutex::new(Instant::now()),
            journal: Mutex::new(journal),
            progress_table: Mutex::new(progress_table),
            diagnoser: Mutex::default(),
            shields: watch::Sender::new(()),
            halting: AtomicBool::new(false),
            writing: tokio::sync::Mutex::default(),
            events: AtomicU64::new(row.last_sequence),
            row,
        })
    }

    pub fn id(&self) -> &str {
        &self.row.id
    }

    /// Gives the engine to a workflow that has to cancel other operations.
    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    pub(super) fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    pub fn created_at(&self) -> Timestamp {
        self.row.created_at
    }

    pub fn step<T: DeserializeOwned>(&self, name: &str) -> Step<T> {
        Step::read(name, self.journal.lock().get(name))
    }

    /// The result of a step that has ended.
    pub fn done<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        match self.step(name) {
            Step::Done(result) => Some(result),
            Step::Fresh | Step::Intended => None,
        }
    }

    /// Gives what `find` gave the first time, even after a crash.
    pub async fn remember<T: Serialize + DeserializeOwned, E>(
        &self,
        step: &str,
        find: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        if let Some(found) = self.done(step) {
            return Ok(found);
        }
        let found = find.await?;
        self.commit(Update::new().done(step, &found)).await;
        Ok(found)
    }

    pub fn has_begun(&self, step: &str) -> bool {
        self.journal.lock().contains_key(step)
    }

    /// The subjects whose latest progress says that they are being waited for.
    pub fn pending_subjects(&self) -> Vec<String> {
        self.progress_table.lock().pending_subjects().map(str::to_owned).collect()
    }

    pub fn is_pending(&self, subject: &str) -> bool {
        self.progress_table.lock().is_pending(subject)
    }

    /// Stores the update, and only then lets watchers see it.
    ///
    /// This does not fail. It waits out a store that is down, and never returns to a workflow
    /// whose operation has another owner.
    pub async fn commit(&self, update: Update) {
        let commit = self.prepare(update);
        if !commit.is_empty() {
            self.write(commit).await;
        }
    }

    /// Makes `awaited` the headline, and returns whether that changed it. A change counts as
    /// activity.
    pub async fn waiting_for(&self, awaited: &str) -> bool {
        let headline = super::headline(format!("waiting for {awaited}"));
        let is_news = self.progress_table.lock().is_news(&headline);
        if is_news {
            self.note_activity();
            self.commit(Update::new().progress([headline])).await;
        }
        is_news
    }

    /// Reports progress with the next commit, which saves a write where one is about to follow.
    pub fn defer(&self, progress: impl IntoIterator<Item = Progress>) {
        let mut progress_table = self.progress_table.lock();
        for progress in progress {
            if progress_table.note(&progress) {
                progress_table.deferred.push(progress);
            }
        }
    }

    /// Stores what was deferred.
    pub async fn flush(&self) {
        self.commit(Update::new()).await;
    }

    fn prepare(&self, Update { bodies, mut commit }: Update) -> Commit {
        let mut progress_table = self.progress_table.lock();
        let mut news: Vec<Body> = progress_table.deferred.drain(..).map(Body::Progress).collect();
        let is_news = |body: &Body| !matches!(body, Body::Progress(it) if !progress_table.note(it));
        news.extend(bodies.into_iter().filter(is_news));
        let changed = news.iter().any(|body| matches!(body, Body::Progress(_)));
        commit.outstanding = changed.then(|| progress_table.outstanding());
        self.keep_to_the_limit(&mut news);
        commit.events = news.into_iter().map(|body| event(body).encode_to_vec()).collect();
        commit
    }

    /// Past the limit, events are left out and the work goes on.
    fn keep_to_the_limit(&self, bodies: &mut Vec<Body>) {
        let before = self.events.fetch_add(bodies.len() as u64, Ordering::Relaxed);
        let limit = self.engine.settings.max_events;
        let Some(room) = limit.checked_sub(before) else { return bodies.clear() };
        if bodies.len() as u64 > room {
            bodies.truncate(room as usize);
            let notice = format!(
                "the limit of {limit} events (--max-events) is reached; only the outcome will follow"
            );
            bodies.extend(Update::new().warn(notice).bodies);
        }
    }

    /// Restarts the progress timeout, because the thing being watched has changed.
    pub fn note_activity(&self) {
        self.expect_silence_until(Instant::now());
    }

    /// Holds off the progress timeout, for a silence that the workflow itself is waiting for.
    pub fn expect_silence_until(&self, moment: Instant) {
        *self.last_activity.lock() = moment;
    }

    /// Every change to an external system goes through this. Once begun, `work` may finish within a
    /// short grace, even if the operation is interrupted. It never begins after an interruption,
    /// nor while the lease has lapsed, since another replica may be doing the same work.
    pub async fn shield<T>(&self, work: impl Future<Output = T>) -> T {
        self.signals.lease_term.clone().wait_for(LeaseTerm::holds).await.ok();
        if self.halting.load(Ordering::Relaxed) {
            return std::future::pending().await;
        }
        let _shield = self.shields.subscribe();
        work.await
    }

    /// Stops new changes, and completes when those in flight have ended.
    pub(super) async fn halt(&self) {
        self.halting.store(true, Ordering::Relaxed);
        self.shields.closed().await;
    }

    /// Lets the workflow's `interrupted` make changes of its own.
    pub(super) fn begin_clean_up(&self) {
        self.halting.store(self.signals.shutdown.is_cancelled(), Ordering::Relaxed);
    }

    /// Completes once the operations that this one took over from have ended.
    pub(super) async fn await_predecessors(&self) {
        if !self.signals.may_have_predecessor {
            return;
        }
        while retry_store(|| self.engine.store.has_predecessor(self.id())).await.unwrap_or(false) {
            self.commit(Update::new().headline("waiting for the operation that held it to stop"))
                .await;
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    /// Completes when the operation must stop short.
    pub(super) async fn interruption(&self) -> Interruption {
        tokio::select! {
            biased;
            request = self.signals.stop_requested() => match request {
                StopRequest::Caller => Interruption::Cancelled,
                StopRequest::Takeover => Interruption::Superseded,
            },
            () = reached(self.deadline) => Interruption::TimedOut,
            () = self.silence() => Interruption::NoProgress,
        }
    }

    pub(super) async fn shutdown(&self) {
        self.signals.shutdown.cancelled().await;
    }

    pub(super) fn explain(&self, why: Interruption) -> Failure {
        let failure = match why {
            Interruption::Cancelled => Reason::Cancelled.because("the operation was cancelled"),
            Interruption::Superseded => Reason::Superseded.because("a forced removal took over"),
            Interruption::TimedOut => {
                let limit = self.row.deadline.duration_since(self.row.created_at);
                Reason::Timeout.because(format!("timed out after {limit:#}"))
            }
            Interruption::NoProgress => {
                let limit = self.row.progress_timeout.unwrap_or_default();
                Reason::NoProgress.because(format!("nothing changed for {limit:?}"))
            }
        };
        self.with_outstanding(failure)
    }

    /// Adds to a failure what the operation was still waiting for.
    pub fn with_outstanding(&self, failure: Failure) -> Failure {
        match self.progress_table.lock().outstanding() {
            outstanding if outstanding.is_empty() => failure,
            outstanding => failure.noting(format!("Outstanding: {outstanding}")),
        }
    }

    pub(super) async fn finish(&self, mut outcome: Outcome) {
        let state = match &mut outcome.error {
            None => OperationState::Succeeded,
            Some(error) if error.code == Code::Cancelled as i32 => OperationState::Cancelled,
            Some(error) => {
                // UNAVAILABLE would tell callers to attach again, for ever.
                if error.code == Code::Unavailable as i32 {
                    error.code = Code::FailedPrecondition as i32;
                }
                OperationState::Failed
            }
        };
        let reason = outcome.error.as_ref().map(|error| error.reason.clone());
        let mut events = self.prepare(Update::new()).events;
        events.push(event(Body::Outcome(outcome)).encode_to_vec());
        self.signals.begin_ending();
        let ended = OperationRow {
            state: state.word(),
            ended_at: Some(Timestamp::now()),
            ..self.row.clone()
        };
        let notice = Some(self.engine.notice(&ended, reason.as_deref()).await);
        self.write(Commit { events, final_state: Some(ended.state), notice, ..Commit::default() })
            .await;
        tracing::info!(state = state.word(), reason, "ended");
        operation_ended(self.signals.kind, self.row.created_at, &state.word(), reason.as_deref());
    }

    async fn write(&self, commit: Commit) {
        let _shield = self.shields.subscribe();
        let _one_writer = self.writing.lock().await;
        let (write_id, commit) = (uuid::Uuid::new_v4().to_string(), Arc::new(commit));
        let stored = retry_store(|| {
            self.engine.store.commit(&self.signals.lease, &write_id, commit.clone())
        });
        // Boxed, or every operation that is only waiting would hold room for a write.
        let Ok(last_sequence) = Box::pin(stored).await else {
            self.signals.fenced.cancel();
            return std::future::pending().await;
        };
        let (commit, mut journal) = (Arc::unwrap_or_clone(commit), self.journal.lock());
        for (name, entry) in commit.steps {
            match entry {
                Some(entry) => journal.insert(name, entry),
                None => journal.remove(&name),
            };
        }
        if commit.final_state.is_some() {
            // A caller who hears of the end may start the next operation at once.
            self.signals.slot.lock().take();
        }
        self.engine.topics.announce(self.id(), last_sequence, commit.events);
    }

    async fn silence(&self) {
        let Some(limit) = self.row.progress_timeout else { return std::future::pending().await };
        loop {
            let (now, expiry) = (Instant::now(), *self.last_activity.lock() + limit);
            if expiry <= now {
                return;
            }
            // An expected silence can be cut short, so wake at least once in each progress timeout.
            sleep_until(expiry.min(now + limit)).await;
        }
    }
}

/// Like `sleep_until`, but ready at the first poll for a moment that has passed.
async fn reached(moment: Instant) {
    if Instant::now() < moment {
        sleep_until(moment).await;
    }
}
