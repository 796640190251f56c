//! One waiter's view of the objects that it asked for.
//!
//! A shared watch may lag behind a change that the caller has just made. So each follower begins
//! with a read of its own, and takes from the watch only what came after that read.

use std::sync::Arc;

use http::StatusCode;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::inbox::Inbox;
use super::objects::{Digest, Listing, digest_all};
use super::watches::{RETRY_INTERVAL, State, Watch};
use super::{Cluster, Collection, Error, Filter};

/// What a follower has learnt, by the objects' names. Of each object it keeps only a digest.
pub enum News<T> {
    /// All the objects that there are.
    All(Vec<(String, T)>),
    /// The objects that have changed since the last news. `None` is one that has gone.
    Changed(Vec<(String, Option<T>)>),
}

pub struct Follower<T> {
    cluster: Arc<Cluster>,
    pub collection: Collection,
    filter: Filter,
    digest: Digest<T>,
    reach: Reach,
    last_read: Option<Instant>,
    last_error: Option<Instant>,
    /// The version and the objects' names of a read that no watch has continued yet.
    unwatched: Option<(u64, Vec<String>)>,
    joined: Option<(Arc<Watch>, watch::Receiver<State>)>,
    /// Unset while there may be a gap between the last read and what the watch delivers.
    inbox: Option<Inbox>,
}

/// The widest way of following objects that the account has not been denied.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    WatchCollection,
    WatchOwnObjects,
    Poll,
}

impl Cluster {
    /// `digest` is called once for each state of each object, on a blocking thread.
    pub fn follow<T>(
        self: &Arc<Self>,
        collection: Collection,
        filter: Filter,
        digest: Digest<T>,
    ) -> Follower<T> {
        Follower {
            cluster: self.clone(),
            collection,
            filter,
            digest,
            reach: Reach::WatchCollection,
            last_read: None,
            last_error: None,
            unwatched: None,
            joined: None,
            inbox: None,
        }
    }
}

impl<T: Send + 'static> Follower<T> {
    /// The objects as they are now, and then their changes. An error says that they are not known,
    /// and comes again about every second until all of them are given again.
    pub async fn next(&mut self) -> Result<News<T>, Error> {
        if let Some((version, names)) = self.unwatched.take() {
            self.join(version, names);
        }
        loop {
            // Reads are boxed, as they are rare and would make every waiter larger.
            let Some((watch, state)) = &mut self.joined else { return Box::pin(self.poll()).await };
            if let Some(inbox) = &self.inbox {
                tokio::select! {
                    biased;
                    _ = state.changed() => self.inbox = None,
                    changes = inbox.take() => {
                        let changes = digest_all(&self.digest, changes);
                        return changes.await.inspect_err(|_| self.inbox = None).map(News::Changed);
                    }
                }
            }
            let current = state.borrow_and_update().clone();
            match current {
                State::Running => {
                    let (inbox, _) = watch.subscribe(&self.filter);
                    return Box::pin(self.catch_up(inbox)).await;
                }
                State::Restarting if state.changed().await.is_ok() => {}
                State::Broken(error) => {
                    // The pause between two errors must not delay the read after a recovery.
                    let due = self.last_error.map_or_else(Instant::now, |it| it + RETRY_INTERVAL);
                    let recovery = state.wait_for(|it| !matches!(it, State::Broken(_)));
                    if !timeout_at(due, recovery).await.is_ok_and(|it| it.is_ok()) {
                        self.last_error = Some(Instant::now());
                        return Err(error);
                    }
                }
                State::Restarting | State::Denied => {
                    self.reach = if watch.is_wide { Reach::WatchOwnObjects } else { Reach::Poll };
                    self.joined = None;
                }
            }
        }
    }

    /// Joins a watch, which continues the read unless it has already gone past it.
    fn join(&mut self, read_at: u64, names: Vec<String>) {
        let Self { cluster, collection, filter, .. } = self;
        let may_be_wide = self.reach == Reach::WatchCollection;
        let (watch, inbox, from) =
            cluster.watches.join(&cluster.client, collection, filter, may_be_wide, read_at);
        let mut state = watch.state.clone();
        if matches!(*state.borrow_and_update(), State::Running) && from <= read_at {
            inbox.begin_after(read_at, names.into_iter().collect());
            self.inbox = Some(inbox);
        }
        (self.joined, self.last_read) = (Some((watch, state)), None);
    }

    /// Reads again, with an inbox that was opened first.
    async fn catch_up(&mut self, inbox: Inbox) -> Result<News<T>, Error> {
        let Listing { objects, version } = self.read().await?;
        inbox.begin_after(version.unwrap_or_default(), names(&objects));
        self.inbox = Some(inbox);
        Ok(News::All(objects))
    }

    async fn poll(&mut self) -> Result<News<T>, Error> {
        let Listing { objects, version } = self.read().await?;
        let version = version.filter(|_| self.reach != Reach::Poll);
        self.unwatched = version.map(|version| (version, names(&objects)));
        Ok(News::All(objects))
    }

    async fn read(&mut self) -> Result<Listing<T>, Error> {
        if let Some(last) = self.last_read {
            sleep_until(last + RETRY_INTERVAL).await;
        }
        self.last_read = Some(Instant::now());
        let Self { cluster, collection, filter, digest, .. } = self;
        let _turn = cluster.turns.take(collection).await;
        match (collection.list(&cluster.client, filter, digest).await, filter) {
            (Err(error), Filter::Name(name)) if error.is(StatusCode::FORBIDDEN) => {
                let object = collection.get(&cluster.client, name, digest).await?;
                let objects = Vec::from_iter(object.map(|object| (name.clone(), object)));
                Ok(Listing { objects, version: None })
            }
            (listing, _) => listing,
        }
    }
}

fn names<T, C: FromIterator<String>>(objects: &[(String, T)]) -> C {
    objects.iter().map(|(name, _)| name.clone()).collect()
}
