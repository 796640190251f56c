//! One waiter's view of the objects that it asked for.
//!
//! A shared watch may lag behind a change that the caller has just made. So each waiter begins with
//! a read of its own, and trusts the watch only once that has caught up with the read.

use std::sync::Arc;

use http::StatusCode;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::watches::{Mirror, RETRY_INTERVAL, State, Watch};
use super::{Cluster, Collection, Error, Filter, Object};

pub struct Follower {
    cluster: Arc<Cluster>,
    pub collection: Collection,
    filter: Filter,
    /// When the follower's latest direct read began, and that read's resource version, if any.
    own_read: Option<(Instant, Option<u64>)>,
    reach: WatchScope,
    joined: Option<(Arc<Watch>, watch::Receiver<State>)>,
    latest: Option<Vec<Object>>,
    /// The mirror that `latest` is from, by when it was listed, and its count of changes.
    seen: Option<(Instant, usize)>,
}

/// The widest way of following objects that the account has not been denied.
#[derive(Clone, Copy, PartialEq)]
enum WatchScope {
    WatchCollection,
    WatchOwnObjects,
    Poll,
}

impl Cluster {
    pub fn follow(self: &Arc<Self>, collection: Collection, filter: Filter) -> Follower {
        let (cluster, reach) = (self.clone(), WatchScope::WatchCollection);
        Follower {
            cluster,
            collection,
            filter,
            own_read: None,
            reach,
            joined: None,
            latest: None,
            seen: None,
        }
    }
}

impl Follower {
    /// The objects, first as they are now and then whenever they change. An error says that they
    /// are not known, and comes again about every second for as long as that lasts.
    pub async fn next(&mut self) -> Result<Vec<Object>, Error> {
        loop {
            let reading = match self.own_read {
                Some((began, Some(version))) if self.reach != WatchScope::Poll => {
                    match self.watched(began, version).await {
                        Some(reading) => reading,
                        None => continue,
                    }
                }
                _ => self.read().await,
            };
            let before = std::mem::replace(&mut self.latest, reading.clone().ok());
            if before.is_none() || before != self.latest {
                return reading;
            }
        }
    }

    async fn read(&mut self) -> Result<Vec<Object>, Error> {
        if let Some((began, _)) = self.own_read {
            sleep_until(began + RETRY_INTERVAL).await;
        }
        let (client, began) = (&self.cluster.client, Instant::now());
        self.own_read = Some((began, None));
        match (self.collection.list(client, Some(&self.filter)).await, &self.filter) {
            (Err(error), Filter::Name(name)) if error.is(StatusCode::FORBIDDEN) => {
                Ok(self.collection.get(client, name).await?.into_iter().collect())
            }
            (listing, _) => {
                let listing = listing?;
                self.own_read = Some((began, listing.version.parse().ok()));
                Ok(listing.objects)
            }
        }
    }

    /// Waits for the watch's next update. Returns `None` if it is stale or irrelevant
    /// to this waiter.
    async fn watched(
        &mut self,
        began: Instant,
        version: u64,
    ) -> Option<Result<Vec<Object>, Error>> {
        let (watch, state) = self.joined.get_or_insert_with(|| {
            let Cluster { client, watches, .. } = &*self.cluster;
            let watch = watches.join(
                client,
                &self.collection,
                &self.filter,
                self.reach == WatchScope::WatchCollection,
            );
            let mut state = watch.state.clone();
            state.mark_changed();
            (watch, state)
        });
        if state.changed().await.is_ok() {
            match &*state.borrow_and_update() {
                State::Current(mirror)
                    if mirror.listed >= began || mirror.version >= Some(version) =>
                {
                    let seen = self.seen.replace((mirror.listed, mirror.changes));
                    let news = seen
                        .filter(|(listed, _)| *listed == mirror.listed)
                        .and_then(|(_, seen)| mirror.changed_since(seen));
                    // Selecting at each change would cost every waiter a pass over every object.
                    if let (Some(mut names), Some(latest)) = (news, &self.latest)
                        && !names.any(|name| concerns(name, mirror, &self.filter, latest))
                    {
                        return None;
                    }
                    return Some(Ok(select(mirror, &self.filter)));
                }
                State::Current(_) | State::Starting => return None,
                State::Broken(error) => return Some(Err(error.clone())),
                State::Denied => {}
            }
        }
        self.reach = if watch.is_wide { WatchScope::WatchOwnObjects } else { WatchScope::Poll };
        (self.joined, self.seen) = (None, None);
        None
    }
}

fn concerns(name: &str, mirror: &Mirror, filter: &Filter, selected: &[Object]) -> bool {
    match filter {
        Filter::Name(wanted) => name == wanted,
        Filter::Labels(selector) => {
            selected.iter().any(|object| super::name_of(object) == name)
                || mirror.objects.get(name).is_some_and(|object| selector.matches(object))
        }
    }
}

fn select(mirror: &Mirror, filter: &Filter) -> Vec<Object> {
    match filter {
        Filter::Name(name) => mirror.objects.get(name).cloned().into_iter().collect(),
        Filter::Labels(selector) => {
            mirror.objects.values().filter(|object| selector.matches(object)).cloned().collect()
        }
    }
}
