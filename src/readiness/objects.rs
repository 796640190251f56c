//! Observes Kubernetes objects: finds their kind, follows them, and judges each.

use std::sync::Arc;
use std::time::Duration;

use formats::listing;
use futures::stream::select_all;
use futures::{Stream, StreamExt, future, stream};
use http::StatusCode;
use kubernetes::health::{Criteria, Rules, WantedCondition};
use kubernetes::{Cluster, Collection, Filter, Follower, News, Resolution};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::Observations;
use super::verdicts::{self, Judge};
use crate::failure::{Failure, Reason};
use crate::proto::Progress;
use crate::redaction::Redactor;

const DISCOVERY_INTERVAL: Duration = Duration::from_secs(1);
/// A restarting API server refuses every request for a moment, until it has read its roles and
/// keys.
const REFUSAL_GRACE: Duration = Duration::from_secs(15);

#[derive(Clone, Serialize, Deserialize)]
pub struct ObjectTarget {
    pub cluster: String,
    /// Spellings of a kind. With several, the objects may be of any of them.
    pub kinds: Vec<String>,
    pub namespace: Option<String>,
    pub filter: Filter,
    pub until: Until,
    pub wait_while_failed: bool,
    pub wait_while_suspended: bool,
    /// Whether its caller is limited to some namespaces, so that it must read only its own.
    #[serde(default)]
    pub is_confined: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Until {
    Ready,
    /// For a Job that Kubernetes deletes once it has ended.
    ReadyOrGone,
    Conditions(Vec<WantedCondition>),
    /// A plan uses this only for what `Conditions` cannot say, as older replicas cannot read it.
    Criteria(Criteria),
    Exists,
    Deleted,
}

/// A cluster, with the rules for judging its objects and the secrets that they may quote.
#[derive(Clone)]
pub struct Site {
    pub cluster: Arc<Cluster>,
    pub rules: Arc<Rules>,
    pub redactor: Arc<Redactor>,
    /// Whether a diagnosis must stay in the namespace of its object.
    pub is_confined: bool,
}

/// What is known of one kind.
pub(super) enum Sighting {
    NotServed,
    Objects(Collection, News<Arc<Progress>>),
    Unavailable(kubernetes::Error),
}

pub(super) fn observations(site: Site, target: &ObjectTarget) -> Observations<'_> {
    let namespace =
        target.namespace.clone().unwrap_or_else(|| site.cluster.default_namespace().to_owned());
    let watchers = target.kinds.iter().enumerate().map(|(index, spelling)| {
        let watcher = KindWatcher {
            site: site.clone(),
            spelling,
            namespace: namespace.clone(),
            target,
            follower: None,
            has_looked: false,
            refused_since: None,
        };
        watcher.sightings().map(move |sighting| (index, sighting)).boxed()
    });
    let sightings = select_all(watchers.collect::<Vec<_>>());

    let mut judge = Judge::new(site, target, namespace);
    let observe = move |(index, sighting): (usize, Result<Sighting, Failure>)| {
        sighting.map(|sighting| judge.observe(index, sighting)).transpose()
    };
    sightings.map(observe).filter_map(future::ready).boxed()
}

/// Refuses a spelling that could mean several kinds.
pub(super) fn ambiguous(spelling: &str, candidates: Vec<String>) -> Failure {
    Reason::KindAmbiguous
        .because(format!("{spelling:?} is ambiguous; write one of: {}", listing(candidates)))
}

/// Keeps watch for one kind, whether or not it is served yet.
struct KindWatcher<'a> {
    site: Site,
    spelling: &'a str,
    namespace: String,
    target: &'a ObjectTarget,
    follower: Option<Follower<Arc<Progress>>>,
    has_looked: bool,
    refused_since: Option<Instant>,
}

impl KindWatcher<'_> {
    fn sightings(self) -> impl Stream<Item = Result<Sighting, Failure>> {
        stream::unfold(self, |mut watcher| async { Some((watcher.next().await, watcher)) })
    }

    async fn next(&mut self) -> Result<Sighting, Failure> {
        let sighting = self.look().await?;
        let is_first = !std::mem::replace(&mut self.has_looked, true);
        match &sighting {
            Sighting::Unavailable(error) if !error.is_transient() => {
                if is_first
                    || self.refused_since.get_or_insert_with(Instant::now).elapsed()
                        >= REFUSAL_GRACE
                {
                    return Err(error.clone().into());
                }
            }
            _ => self.refused_since = None,
        }
        Ok(sighting)
    }

    async fn look(&mut self) -> Result<Sighting, Failure> {
        let mut follower = match self.follower.take() {
            Some(follower) => follower,
            None => {
                // Take the time before the pause, so that all waiters share one discovery request a
                // second.
                let not_before = Instant::now();
                if self.has_looked {
                    sleep(DISCOVERY_INTERVAL).await;
                }
                // Boxed, as it is rare and would make every waiter larger.
                match Box::pin(self.site.cluster.resolve(self.spelling, not_before)).await {
                    Ok(Resolution::Found(kind)) => {
                        let collection = Collection::new(kind, &self.namespace);
                        if self.target.is_confined && collection.namespace.is_none() {
                            let message = format!(
                                "{} is in no namespace, and the caller is limited to `namespaces`",
                                self.spelling
                            );
                            return Err(Reason::OutsideLimits.because(message));
                        }
                        let judge = verdicts::judge_of(self.target, &collection, &self.site);
                        self.site.cluster.follow(collection, self.target.filter.clone(), judge)
                    }
                    Ok(Resolution::NotServed) => return Ok(Sighting::NotServed),
                    Ok(Resolution::Ambiguous(candidates)) => {
                        return Err(ambiguous(self.spelling, candidates));
                    }
                    Err(error) => return Ok(Sighting::Unavailable(error)),
                }
            }
        };
        let sighting = match follower.next().await {
            Ok(news) => Sighting::Objects(follower.collection.clone(), news),
            // The kind has gone, or moved to another version. Only discovery can tell which.
            Err(error) if error.is(StatusCode::NOT_FOUND) => {
                let cause = format!(
                    "it no longer serves {} at {}",
                    self.spelling,
                    follower.collection.kind.api_version()
                );
                return Ok(Sighting::Unavailable(kubernetes::Error::Unreachable(cause)));
            }
            Err(error) => Sighting::Unavailable(error),
        };
        self.follower = Some(follower);
        Ok(sighting)
    }
}
