//! Turns what was seen of Kubernetes objects into an observation, with no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use formats::listing;
use kubernetes::health::{Criteria, Health, Verdict};
use kubernetes::{Collection, Digest, Filter, News, name_of};
use serde_json::Value;
use tokio::time::Instant;

use super::diagnosis::{MAX_SUSPECTS, Severity, Suspect, Trail};
use super::objects::Sighting;
use super::together::OUTSTANDING_SHOWN;
use super::{ObjectTarget, Observation, Site, Subjects, Until};
use crate::failure::{Failure, Reason};
use crate::proto::{ObjectStatus, Progress, Word, progress};
use crate::{engine, proto, views};

/// How long a kind must stay unserved before its objects count as deleted with it. A restarting
/// API server lists its custom kinds a moment late.
const UNSERVED_MEANS_GONE: Duration = Duration::from_secs(5);

pub struct Judge<'a> {
    site: Site,
    target: &'a ObjectTarget,
    namespace: String,
    /// One for each of the target's kinds.
    tallies: Vec<Tally>,
    /// Whether the last observation listed objects, so that the next need give only the changes.
    is_continuous: bool,
    absence: Option<Arc<Progress>>,
    last_activity: Instant,
    had_outage: bool,
    had_objects: bool,
    unserved_since: Option<Instant>,
}

/// The verdicts on the objects of one kind.
#[derive(Default)]
struct Tally {
    is_known: bool,
    outage: Option<kubernetes::Error>,
    /// `None` if the kind is not served.
    collection: Option<Collection>,
    objects: BTreeMap<String, Arc<Progress>>,
    /// The names of those that are not ready, the worst first.
    unready: BTreeSet<(Severity, String)>,
}

/// Judges each object of a collection.
pub fn judge_of(
    target: &ObjectTarget,
    collection: &Collection,
    site: &Site,
) -> Digest<Arc<Progress>> {
    let until = match target.until.clone() {
        Until::Conditions(conditions) => {
            Until::Criteria(Criteria { conditions, ..Criteria::default() })
        }
        until => until,
    };
    let (cluster, collection) = (target.cluster.clone(), collection.clone());
    let (rules, redactor) = (site.rules.clone(), site.redactor.clone());
    Arc::new(move |object| {
        let health = match &until {
            Until::Criteria(criteria) => criteria.assess(object, &rules),
            Until::Exists if object["metadata"]["deletionTimestamp"].is_null() => Health {
                verdict: Verdict::Ready,
                reason: "Exists".to_owned(),
                message: "it exists".to_owned(),
            },
            Until::Exists | Until::Deleted => presence(object),
            Until::Ready | Until::ReadyOrGone | Until::Conditions(_) => rules.assess(object),
        };
        let health = Health { message: redactor.scrub(&health.message), ..health };
        let subject = subject(&collection, &Filter::Name(name_of(object).to_owned()), &cluster);
        let found_value = match &until {
            Until::Criteria(criteria) => criteria.fields.first().and_then(|it| it.found_in(object)),
            _ => None,
        };
        Arc::new(report(subject, ObjectStatus { found_value, ..views::object(object, health) }))
    })
}

impl<'a> Judge<'a> {
    pub fn new(site: Site, target: &'a ObjectTarget, namespace: String) -> Self {
        Self {
            site,
            target,
            namespace,
            tallies: target.kinds.iter().map(|_| Tally::default()).collect(),
            is_continuous: false,
            absence: None,
            last_activity: Instant::now(),
            had_outage: false,
            had_objects: false,
            unserved_since: None,
        }
    }

    /// Takes a sighting of one of the target's kinds. Gives nothing until each has had one.
    pub fn observe(&mut self, kind: usize, sighting: Sighting) -> Option<Observation> {
        let is_whole = !matches!(sighting, Sighting::Objects(_, News::Changed(_)));
        let (present, gone) = self.tallies[kind].update(sighting, self.target);
        if !present.is_empty() || !gone.is_empty() {
            self.last_activity = Instant::now();
        }
        if self.tallies.iter().any(|tally| !tally.is_known) {
            return None;
        }
        let was_continuous = std::mem::take(&mut self.is_continuous);
        if let Some(error) = self.tallies.iter().find_map(|tally| tally.outage.clone()) {
            (self.had_outage, self.unserved_since) = (true, None);
            let outage = engine::outage(self.server(), &error);
            return Some(Observation::of_outage(
                self.server(),
                outage,
                error.into(),
                self.last_activity,
            ));
        }
        let is_served = self.tallies.iter().any(|tally| tally.collection.is_some());
        self.unserved_since =
            (!is_served).then(|| self.unserved_since.unwrap_or_else(Instant::now));
        if self.tallies.iter().all(|tally| tally.objects.is_empty()) {
            return Some(self.without_objects());
        }
        (self.is_continuous, self.had_objects, self.absence) = (true, true, None);
        Some(if was_continuous && !is_whole {
            self.with_objects(Subjects::Changed { present, gone }, OUTSTANDING_SHOWN)
        } else {
            let all = self.tallies.iter().flat_map(|tally| tally.objects.values().cloned());
            self.with_objects(self.all(all), usize::MAX)
        })
    }

    /// Lists at most `listed` of the objects that are not ready.
    fn with_objects(&self, subjects: Subjects, listed: usize) -> Observation {
        let worst = |count| {
            let all = self.tallies.iter().flat_map(|tally| tally.worst().take(count));
            let mut all: Vec<_> = all.collect();
            all.sort_by_key(|(severity, ..)| *severity);
            all.into_iter().take(count)
        };
        let suspect = |(severity, collection, progress): (_, &Collection, &Arc<Progress>)| {
            let (site, cluster) = (self.site.clone(), self.target.cluster.clone());
            let trail = Trail::Object { site, cluster, collection: collection.clone() };
            Suspect { severity, progress: progress.clone(), trail }
        };
        let outstanding: Vec<_> = worst(listed).map(|(.., it)| it.subject.clone()).collect();
        let unready: usize = self.tallies.iter().map(|tally| tally.unready.len()).sum();
        Observation {
            unlisted: unready - outstanding.len(),
            outstanding,
            subjects,
            suspects: worst(MAX_SUSPECTS).map(suspect).collect(),
            last_activity: self.last_activity,
            outage: None,
            fatal: worst(1).find_map(|(.., progress)| fatal(progress, self.target)),
        }
    }

    fn without_objects(&mut self) -> Observation {
        let collection = self.tallies.iter().find_map(|tally| tally.collection.as_ref());
        let absence = Arc::new(self.absence(collection));
        if self.absence.replace(absence.clone()).as_ref() != Some(&absence) {
            self.last_activity = Instant::now();
        }
        let pending = absence.pending.then(|| absence.clone());
        Observation {
            outstanding: pending.iter().map(|absence| absence.subject.clone()).collect(),
            unlisted: 0,
            subjects: self.all([absence]),
            suspects: pending.into_iter().map(Suspect::plain).collect(),
            last_activity: self.last_activity,
            outage: None,
            fatal: None,
        }
    }

    fn all(&self, subjects: impl IntoIterator<Item = Arc<Progress>>) -> Subjects {
        let recovery = self.had_outage.then(|| Arc::new(engine::recovery(self.server())));
        Subjects::All(recovery.into_iter().chain(subjects).collect())
    }

    /// The status to report when there are no objects. `collection` is `None` if the kind is not
    /// served.
    fn absence(&self, collection: Option<&Collection>) -> Progress {
        let name = match &self.target.filter {
            Filter::Name(name) => name.clone(),
            Filter::Labels(_) => String::new(),
        };
        let may_be_gone = matches!(self.target.until, Until::Deleted | Until::ReadyOrGone);
        let (reason, message) = match collection {
            None => (
                "KindNotServed",
                format!("the cluster does not serve {}", self.target.kinds.join(" or ")),
            ),
            Some(_) if self.had_objects && !may_be_gone => (
                "Deleted",
                "it was deleted during the wait, which goes on in case it is made again".to_owned(),
            ),
            Some(_) if name.is_empty() => ("NotFound", "no object matches".to_owned()),
            Some(_) => ("NotFound", "the object does not exist".to_owned()),
        };
        let is_gone =
            self.unserved_since.is_none_or(|since| since.elapsed() >= UNSERVED_MEANS_GONE);
        let met = may_be_gone && is_gone;
        let status = ObjectStatus {
            api_version: collection.map(|found| found.kind.api_version()).unwrap_or_default(),
            kind: collection.map(|found| found.kind.name.clone()).unwrap_or_default(),
            namespace: collection.and_then(|found| found.namespace.clone()).unwrap_or_default(),
            name,
            verdict: if met { proto::Verdict::Ready } else { proto::Verdict::Progressing }.into(),
            reason: reason.to_owned(),
            message,
            found_value: None,
        };
        let ObjectTarget { cluster, kinds, filter, .. } = self.target;
        let unserved = || {
            let kind = kinds.first().map_or("", String::as_str);
            format!("{kind}{filter} in {}{}", self.namespace, on_cluster(cluster))
        };
        report(collection.map_or_else(unserved, |found| subject(found, filter, cluster)), status)
    }

    fn server(&self) -> String {
        format!("the API server{}", on_cluster(&self.target.cluster))
    }
}

impl Tally {
    /// Gives the verdicts that have changed, and the subjects that have gone.
    fn update(
        &mut self,
        sighting: Sighting,
        target: &ObjectTarget,
    ) -> (Vec<Arc<Progress>>, Vec<String>) {
        (self.is_known, self.outage) = (true, None);
        let (collection, news) = match sighting {
            Sighting::Unavailable(error) => {
                self.outage = Some(error);
                return Default::default();
            }
            Sighting::NotServed => (None, News::All(Vec::new())),
            Sighting::Objects(collection, news) => (Some(collection), news),
        };
        self.collection = collection;
        let changes: BTreeMap<_, _> = match news {
            News::Changed(changes) => changes.into_iter().collect(),
            News::All(all) => {
                let earlier = self.objects.keys().map(|name| (name.clone(), None));
                earlier.chain(all.into_iter().map(|(name, it)| (name, Some(it)))).collect()
            }
        };
        let (mut present, mut gone) = (Vec::new(), Vec::new());
        for (name, latest) in changes {
            if self.objects.get(&name) == latest.as_ref() {
                continue;
            }
            let entry = |progress: &Progress| Some((severity(progress, target)?, name.clone()));
            if let Some(earlier) = self.objects.remove(&name) {
                entry(&earlier).map(|entry| self.unready.remove(&entry));
                gone.extend(latest.is_none().then(|| earlier.subject.clone()));
            }
            if let Some(latest) = latest {
                self.unready.extend(entry(&latest));
                self.objects.insert(name, latest.clone());
                present.push(latest);
            }
        }
        (present, gone)
    }

    fn worst(&self) -> impl Iterator<Item = (Severity, &Collection, &Arc<Progress>)> {
        self.unready.iter().filter_map(|(severity, name)| {
            Some((*severity, self.collection.as_ref()?, self.objects.get(name)?))
        })
    }
}

pub fn status_of(progress: &Progress) -> Option<&ObjectStatus> {
    let Some(progress::Detail::Object(status)) = &progress.detail else { return None };
    Some(status)
}

/// `None` for an object that is ready.
fn severity(progress: &Progress, target: &ObjectTarget) -> Option<Severity> {
    match status_of(progress)?.verdict() {
        proto::Verdict::Ready => None,
        proto::Verdict::Progressing => Some(Severity::Pending),
        _ if fatal(progress, target).is_some() => Some(Severity::Fatal),
        _ => Some(Severity::Failing),
    }
}

fn fatal(
    progress @ Progress { subject, message, .. }: &Progress,
    target: &ObjectTarget,
) -> Option<Failure> {
    let status = status_of(progress)?;
    let reason = match status.verdict() {
        proto::Verdict::Failed if !target.wait_while_failed => Reason::ObjectFailed,
        proto::Verdict::Suspended if !target.wait_while_suspended => Reason::ObjectSuspended,
        _ => return None,
    };
    let failure = reason.because(format!("{subject} is {message}"));
    Some(failure.with("object", subject).with("object_reason", &status.reason))
}

/// Names objects, as in `deployments.apps/web in shop`.
pub fn subject(
    Collection { kind, namespace }: &Collection,
    filter: &Filter,
    cluster: &str,
) -> String {
    let namespace = namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
    format!("{}{filter}{namespace}{}", kind.spelling(), on_cluster(cluster))
}

fn on_cluster(cluster: &str) -> String {
    if cluster.is_empty() { String::new() } else { format!(" on {cluster}") }
}

/// The health of an object that should be gone and still exists.
fn presence(object: &Value) -> Health {
    let metadata = &object["metadata"];
    let finalizers =
        metadata["finalizers"].as_array().into_iter().flatten().filter_map(|name| name.as_str());
    let (reason, message) = match metadata["deletionTimestamp"].as_str() {
        Some(_) => {
            ("Terminating", format!("it is being deleted (finalizers: {})", listing(finalizers)))
        }
        None => ("Exists", "it has not been deleted".to_owned()),
    };
    Health { verdict: Verdict::Progressing, reason: reason.to_owned(), message }
}

pub fn report(subject: String, status: ObjectStatus) -> Progress {
    let pending = status.verdict() != proto::Verdict::Ready;
    Progress {
        subject,
        message: in_words(&status),
        pending,
        detail: Some(progress::Detail::Object(Box::new(status))),
    }
}

fn in_words(status: &ObjectStatus) -> String {
    let parts = [&status.reason, &status.message].map(String::as_str);
    let why: Vec<&str> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    views::in_words(&status.verdict().word(), &why.join(": "))
}
