//! One source of status for each model, however many are waiting on it.
//!
//! A task polls `FullStatus`, the one call that works on every series: quickly after a change,
//! and less often when the model is quiet or has many readers. Where the controller has an
//! all-watcher, it only wakes the poller. The task starts with the first reader and stops with the
//! last.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::shared_call::pause_for_crowd;
use super::status::Status;
use super::{Error, Model};

const QUICKEST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_secs(2);
/// Each reader judges each reading and may store what changed, so a crowd gets fewer of them.
const REST_PER_READER: Duration = Duration::from_millis(10);
const LONGEST_REST_FOR_CROWD: Duration = Duration::from_secs(1);

#[derive(Clone)]
struct Reading {
    /// When the call was made. Only a reading begun after a change can show it.
    began: Instant,
    status: Result<Arc<Status>, Error>,
}

#[derive(Default)]
pub(super) struct Feed {
    /// Present while the task runs.
    readings: Mutex<Option<watch::Sender<Option<Reading>>>>,
    /// A caller needs a new reading now.
    demanded: Notify,
    /// A waiter needs a new reading, which may be delayed so that other waiters can share it.
    wanted: Notify,
    /// The all-watcher saw something change.
    changed: Notify,
    /// The poller has slowed down, so that the all-watcher is worth asking again.
    slowed: Notify,
}

impl Feed {
    /// Wakes the poller. The future ends once the poller needs to be woken again.
    fn wake(&self) -> Notified<'_> {
        let slowed = self.slowed.notified();
        self.changed.notify_one();
        slowed
    }
}

/// One reader's view of a model. It never yields a reading that began before it was created.
pub struct Snapshots {
    model: Arc<Model>,
    readings: watch::Receiver<Option<Reading>>,
    not_before: Instant,
}

impl Model {
    pub fn snapshots(self: &Arc<Self>) -> Snapshots {
        self.subscribe(&self.feed.wanted)
    }

    /// The status as of now. Callers who ask together share one call.
    pub async fn status(self: &Arc<Self>) -> Result<Arc<Status>, Error> {
        self.subscribe(&self.feed.demanded).next().await
    }

    fn subscribe(self: &Arc<Self>, request: &Notify) -> Snapshots {
        let not_before = Instant::now();
        let readings = match &mut *self.feed.readings.lock() {
            Some(running) => {
                request.notify_one();
                running.subscribe()
            }
            stopped => {
                let sender = stopped.insert(watch::Sender::new(None)).clone();
                let readings = sender.subscribe();
                let span = tracing::debug_span!(parent: None, "snapshots", model = self.uuid);
                tokio::spawn(self.clone().serve_readers(sender).instrument(span));
                readings
            }
        };
        Snapshots { model: self.clone(), readings, not_before }
    }

    async fn serve_readers(self: Arc<Self>, sender: watch::Sender<Option<Reading>>) {
        let abandoned = async {
            loop {
                sender.closed().await;
                // Readers join under this lock, so none can join a task that is about to end.
                let mut readings = self.feed.readings.lock();
                if sender.is_closed() {
                    return *readings = None;
                }
            }
        };
        tokio::select! {
            biased;
            () = abandoned => {}
            () = self.poll(&sender) => {}
        }
    }

    async fn poll(self: &Arc<Self>, sender: &watch::Sender<Option<Reading>>) {
        let mut changed_at = Instant::now();
        let mut watcher: Option<AbortOnDropHandle<()>> = None;
        loop {
            // This reading will satisfy every demand made so far.
            self.feed.demanded.notified().now_or_never();
            self.feed.wanted.notified().now_or_never();
            let began = Instant::now();
            let status = self.full_status().await.map(Arc::new);
            let previous = sender.send_replace(Some(Reading { began, status: status.clone() }));
            if previous.is_none_or(|previous| previous.status.ok() != status.clone().ok()) {
                changed_at = Instant::now();
            }
            let quiet_for = began.saturating_duration_since(changed_at);
            let interval = (QUICKEST_POLL + quiet_for / 2).min(SLOWEST_POLL);
            let rest = rest_after(began.elapsed(), sender.receiver_count());
            if interval > rest {
                self.feed.slowed.notify_waiters();
            }

            let rested = Instant::now() + rest;
            let due = async {
                tokio::select! {
                    () = sleep(interval) => {}
                    () = self.feed.changed.notified() => {}
                }
                sleep_until(rested).await;
            };
            let wanted = async {
                self.feed.wanted.notified().await;
                pause_for_crowd(began, sender.receiver_count()).await;
            };
            tokio::select! {
                () = self.feed.demanded.notified() => continue,
                () = wanted => continue,
                () = due => {}
            }
            // The watcher starts only now that a reader is known to be waiting, and
            // not reading once.
            if status.is_ok() && watcher.as_ref().is_none_or(AbortOnDropHandle::is_finished) {
                let model = self.clone();
                let task = async move { model.watch_all(|| model.feed.wake()).await };
                watcher = Some(AbortOnDropHandle::new(tokio::spawn(task.in_current_span())));
            }
        }
    }
}

/// The shortest time between two polls. Resting for as long as the call took keeps a large model
/// from being read non-stop.
fn rest_after(call: Duration, readers: usize) -> Duration {
    let readers = u32::try_from(readers).unwrap_or(u32::MAX);
    let for_crowd = REST_PER_READER.saturating_mul(readers).min(LONGEST_REST_FOR_CROWD);
    call.max(for_crowd).clamp(QUICKEST_POLL, SLOWEST_POLL)
}

impl Snapshots {
    /// The next reading. An error is a reading too: it says that the status is not known now.
    pub async fn next(&mut self) -> Result<Arc<Status>, Error> {
        let not_before = self.not_before;
        let is_new = |reading: &Reading| reading.began >= not_before;
        let reading = self.readings.wait_for(|latest| latest.as_ref().is_some_and(is_new)).await;
        let Some(reading) = reading.ok().and_then(|latest| latest.clone()) else {
            return Err(Error::Unreachable("the service is shutting down".to_owned()));
        };
        self.not_before = reading.began + Duration::from_nanos(1);
        reading.status
    }

    /// A reading that begins after this call.
    pub async fn fresh(&mut self) -> Result<Arc<Status>, Error> {
        self.not_before = Instant::now();
        self.model.feed.wanted.notify_one();
        self.next().await
    }
}
