//! Watches that followers share. A watch keeps no objects: it hands each change to the inboxes of
//! those whom it concerns, and stops with its last follower.
//!
//! The first follower of a collection watches only its own objects, as a namespace can be busy. A
//! second with other objects starts one watch on the whole collection, which all later ones join.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::inbox::{Inbox, Inboxes};
use super::{Collection, Error, Filter};

/// The interval is short and constant, so that a server's recovery is noticed at once. It costs one
/// retry a second for each watch, not for each follower.
pub(super) const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// The API server sends a bookmark every minute, so a longer silence may be a dead connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);

type Key = (Collection, (Option<String>, Option<String>));

#[derive(Default)]
pub(super) struct Watches(Mutex<HashMap<Key, Weak<Watch>>>);

pub(super) struct Watch {
    pub state: watch::Receiver<State>,
    pub is_wide: bool,
    inboxes: Arc<Mutex<Inboxes>>,
    _task: AbortOnDropHandle<()>,
}

/// Whenever this is set, changes may have been missed, and followers must read again.
#[derive(Clone)]
pub(super) enum State {
    Running,
    Restarting,
    /// The objects are unknown until a retry succeeds.
    Broken(Error),
    /// The account may not watch this much. The task has ended.
    Denied,
}

impl Watch {
    /// Opens an inbox, which gets every change after the resource version that comes with it.
    pub fn subscribe(&self, filter: &Filter) -> (Inbox, u64) {
        Inboxes::open(&self.inboxes, filter)
    }
}

impl Watches {
    /// A watch that covers `filter`. Unless `may_be_wide`, it covers nothing else. A new one begins
    /// after `version`.
    pub fn join(
        &self,
        client: &kube::Client,
        collection: &Collection,
        filter: &Filter,
        may_be_wide: bool,
        version: u64,
    ) -> (Arc<Watch>, Inbox, u64) {
        let key = |filter| (collection.clone(), Filter::selectors(filter));
        let mut watches = self.0.lock();
        let running = |filter| watches.get(&key(filter)).and_then(Weak::upgrade);
        if let Some(watch) = running(None).filter(|_| may_be_wide).or_else(|| running(Some(filter)))
        {
            let (inbox, version) = watch.subscribe(filter);
            return (watch, inbox, version);
        }
        watches.retain(|_, watch| watch.strong_count() > 0);
        let is_wide = may_be_wide && watches.keys().any(|(watched, _)| watched == collection);
        let watched = Some(filter).filter(|_| !is_wide);

        let (sender, state) = watch::channel(State::Running);
        let inboxes = Arc::new(Mutex::new(Inboxes::after(version)));
        let (inbox, version) = Inboxes::open(&inboxes, filter);
        let task = Task {
            client: client.clone(),
            collection: collection.clone(),
            filter: watched.cloned(),
            sender,
            inboxes: inboxes.clone(),
        };
        let span = tracing::debug_span!(parent: None, "watch", kind = collection.kind.name, collection.namespace);
        let task = AbortOnDropHandle::new(tokio::spawn(task.run().instrument(span)));
        let watch = Arc::new(Watch { state, is_wide, inboxes, _task: task });
        watches.insert(key(watched), Arc::downgrade(&watch));
        (watch, inbox, version)
    }
}

struct Task {
    client: kube::Client,
    collection: Collection,
    filter: Option<Filter>,
    sender: watch::Sender<State>,
    inboxes: Arc<Mutex<Inboxes>>,
}

impl Task {
    async fn run(self) {
        let mut first_try = true;
        loop {
            let began = Instant::now();
            let state = match self.relay().await {
                // The watch has reached its lifetime, and goes on from where it was.
                Ok(true) => None,
                // A later 403 may be from a restarting server, which denies every request until it
                // has loaded its roles.
                Err(error) if first_try && error.is(StatusCode::FORBIDDEN) => {
                    self.sender.send_replace(State::Denied);
                    return;
                }
                Err(error) if !error.is(StatusCode::GONE) => Some(State::Broken(error)),
                _ => Some(State::Restarting),
            };
            state.map(|state| self.sender.send_replace(state));
            first_try = false;
            sleep_until(began + RETRY_INTERVAL).await;
        }
    }

    /// Hands on changes until the stream ends, and tells whether the server ended it.
    async fn relay(&self) -> Result<bool, Error> {
        let Self { client, collection, filter, sender, inboxes } = self;
        // Resuming would spare the followers a read, but mostly fails after the server restarts.
        let is_new = !matches!(*sender.borrow(), State::Running);
        if is_new {
            let version = collection.version(client, filter.as_ref()).await?;
            inboxes.lock().version = version;
        }
        let version = inboxes.lock().version;
        let mut changes = pin!(collection.watch(client, filter.as_ref(), version).await?);
        if is_new {
            sender.send_replace(State::Running);
        }
        while let Ok(change) = timeout(LONGEST_SILENCE, changes.next()).await {
            let Some(change) = change else { return Ok(true) };
            inboxes.lock().deliver(&change?);
        }
        Ok(false)
    }
}
