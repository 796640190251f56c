//! Watches that waiters share. Each keeps a mirror of what it sees, and stops with its last reader.
//!
//! The first waiter on a collection watches only its own objects, as a namespace can be large. A
//! second with other objects starts one watch on the whole collection, which all later ones join.

use std::collections::{BTreeMap, HashMap, VecDeque};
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

use super::objects::{Change, name_of};
use super::{Collection, Error, Filter, Object};

/// The interval is short and constant, so that a server's recovery is noticed at once. It costs one
/// retry a second for each watch, not for each waiter.
pub(super) const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// The API server sends a bookmark every minute, so a longer silence may be a dead connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);

const RECENT_CHANGES: usize = 256;

type Key = (Collection, (Option<String>, Option<String>));

#[derive(Default)]
pub(super) struct Watches(Mutex<HashMap<Key, Weak<Watch>>>);

pub(super) struct Watch {
    pub state: watch::Receiver<State>,
    pub is_wide: bool,
    _task: AbortOnDropHandle<()>,
}

pub(super) enum State {
    Starting,
    Current(Mirror),
    /// The objects are unknown until a retry succeeds.
    Broken(Error),
    /// The account may not list or watch this much. The task has ended.
    Denied,
}

pub(super) struct Mirror {
    pub objects: BTreeMap<String, Object>,
    /// When the list call that the mirror is based on began.
    pub listed: Instant,
    /// The resource version of the latest change in the mirror.
    pub version: Option<u64>,
    /// How many changes the mirror has had since the list call.
    pub changes: usize,
    /// The names of the most recently changed objects, oldest first.
    recent: VecDeque<String>,
}

impl Mirror {
    /// The objects changed after the first `seen` changes, or `None` if too many have
    /// changed since.
    pub fn changed_since(&self, seen: usize) -> Option<impl Iterator<Item = &String>> {
        let unseen = self.changes - seen;
        (unseen <= self.recent.len()).then(|| self.recent.iter().rev().take(unseen))
    }
}

impl Watches {
    /// A watch that covers `filter`. Unless `may_be_wide`, it covers nothing else.
    pub fn join(
        &self,
        client: &kube::Client,
        collection: &Collection,
        filter: &Filter,
        may_be_wide: bool,
    ) -> Arc<Watch> {
        let key = |filter| (collection.clone(), Filter::selectors(filter));
        let mut watches = self.0.lock();
        let running = |filter| watches.get(&key(filter)).and_then(Weak::upgrade);
        if let Some(watch) = running(None).filter(|_| may_be_wide).or_else(|| running(Some(filter)))
        {
            return watch;
        }
        watches.retain(|_, watch| watch.strong_count() > 0);
        let is_wide = may_be_wide && watches.keys().any(|(watched, _)| watched == collection);
        let filter = Some(filter).filter(|_| !is_wide);

        let (sender, state) = watch::channel(State::Starting);
        let task = Task {
            client: client.clone(),
            collection: collection.clone(),
            filter: filter.cloned(),
            sender,
        };
        let span = tracing::debug_span!(parent: None, "watch", kind = collection.kind.name, collection.namespace);
        let task = AbortOnDropHandle::new(tokio::spawn(task.run().instrument(span)));
        let watch = Arc::new(Watch { state, is_wide, _task: task });
        watches.insert(key(filter), Arc::downgrade(&watch));
        watch
    }
}

struct Task {
    client: kube::Client,
    collection: Collection,
    filter: Option<Filter>,
    sender: watch::Sender<State>,
}

impl Task {
    async fn run(self) {
        let mut first_try = true;
        loop {
            let began = Instant::now();
            match self.list_then_watch(began).await {
                // A later 403 may be from a restarting server, which denies every request until it
                // has loaded its roles.
                Err(error) if first_try && error.is(StatusCode::FORBIDDEN) => {
                    self.sender.send_replace(State::Denied);
                    return;
                }
                Err(error) if !error.is(StatusCode::GONE) => {
                    drop(self.sender.send_replace(State::Broken(error)))
                }
                // The watch only expired, but until the next list a change could go unseen.
                _ => drop(self.sender.send_replace(State::Starting)),
            }
            first_try = false;
            sleep_until(began + RETRY_INTERVAL).await;
        }
    }

    /// Always starts from a new list. Resuming a watch would save the list, but mostly fails after
    /// the server restarts.
    async fn list_then_watch(&self, listed: Instant) -> Result<(), Error> {
        let Self { client, collection, filter, sender } = self;
        let listing = collection.list(client, filter.as_ref()).await?;
        let objects = listing
            .objects
            .into_iter()
            .map(|object| (name_of(&object).to_owned(), object))
            .collect();
        sender.send_replace(State::Current(Mirror {
            objects,
            listed,
            version: listing.version.parse().ok(),
            changes: 0,
            recent: VecDeque::new(),
        }));

        let mut changes = pin!(collection.watch(client, filter.as_ref(), &listing.version).await?);
        while let Ok(Some(change)) = timeout(LONGEST_SILENCE, changes.next()).await {
            let change = change?;
            sender.send_if_modified(|state| state.apply(&change));
        }
        Ok(())
    }
}

impl State {
    /// Tells whether anything changed.
    fn apply(&mut self, change: &Change) -> bool {
        let (Self::Current(mirror), Change::Present(object) | Change::Deleted(object)) =
            (self, change)
        else {
            return false;
        };
        mirror.version =
            object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok());
        mirror.changes += 1;
        if mirror.recent.len() == RECENT_CHANGES {
            mirror.recent.pop_front();
        }
        mirror.recent.push_back(name_of(object).to_owned());
        match change {
            Change::Present(_) => mirror.objects.insert(name_of(object).to_owned(), object.clone()),
            _ => mirror.objects.remove(name_of(object)),
        };
        true
    }
}
