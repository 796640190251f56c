//! Turns what was seen of Kubernetes objects into an observation, with no I/O.

use std::time::Duration;

use formats::listing;
use kubernetes::health::{Health, Verdict};
use kubernetes::{Collection, Filter, Object, health, name_of};
use tokio::time::Instant;

use super::objects::Sighting;
use super::{ObjectTarget, Observation, Until};
use crate::failure::Reason;
use crate::proto::{ObjectStatus, Progress, Word, progress};
use crate::{engine, proto, views};

/// How long a kind must stay unserved before its objects count as deleted with it. A restarting
/// API server lists its custom kinds a moment late.
const UNSERVED_MEANS_GONE: Duration = Duration::from_secs(5);

pub struct Judge<'a> {
    target: &'a ObjectTarget,
    namespace: String,
    reported: Vec<Progress>,
    last_activity: Instant,
    had_outage: bool,
    had_objects: bool,
    unserved_since: Option<Instant>,
}

impl<'a> Judge<'a> {
    pub fn new(target: &'a ObjectTarget, namespace: String) -> Self {
        Self {
            target,
            namespace,
            reported: Vec::new(),
            last_activity: Instant::now(),
            had_outage: false,
            had_objects: false,
            unserved_since: None,
        }
    }

    /// Takes one sighting for each of the target's kinds.
    pub fn observe(&mut self, sightings: &[&Sighting]) -> Observation {
        let mut served = Vec::new();
        for sighting in sightings {
            match sighting {
                Sighting::Unavailable(error) => return self.outage(error),
                Sighting::Objects(collection, objects) => served.push((collection, objects)),
                Sighting::NotServed => {}
            }
        }
        self.unserved_since =
            served.is_empty().then(|| self.unserved_since.unwrap_or_else(Instant::now));

        let objects = served.iter().flat_map(|(collection, objects)| {
            objects.iter().map(move |object| (*collection, object))
        });
        let mut statuses: Vec<_> =
            objects.map(|(collection, object)| self.judge(collection, object)).collect();
        self.had_objects |= !statuses.is_empty();
        if statuses.is_empty() {
            statuses.push(self.absence(served.first().map(|(collection, _)| *collection)));
        }
        let fatal = statuses.iter().find_map(|(subject, status)| {
            let reason = match status.verdict() {
                proto::Verdict::Failed if !self.target.wait_while_failed => Reason::ObjectFailed,
                proto::Verdict::Suspended if !self.target.wait_while_suspended => {
                    Reason::ObjectSuspended
                }
                _ => return None,
            };
            let failure = reason.because(format!("{subject} is {}", in_words(status)));
            Some(failure.with("object", subject).with("object_reason", &status.reason))
        });

        let subjects: Vec<Progress> =
            statuses.into_iter().map(|(subject, status)| report(subject, status)).collect();
        if subjects != self.reported {
            (self.reported, self.last_activity) = (subjects.clone(), Instant::now());
        }
        let recovery = self.had_outage.then(|| engine::recovery(self.server()));
        Observation {
            outstanding: subjects
                .iter()
                .filter(|progress| progress.pending)
                .map(|progress| progress.subject.clone())
                .collect(),
            subjects: recovery.into_iter().chain(subjects).collect(),
            last_activity: self.last_activity,
            outage: None,
            fatal,
        }
    }

    fn judge(&self, collection: &Collection, object: &Object) -> (String, ObjectStatus) {
        let health = match &self.target.until {
            Until::Ready => health::assess(object),
            Until::Conditions(wanted) => health::assess_conditions(object, wanted),
            Until::Criteria(criteria) => criteria.assess(object),
            Until::Exists if object["metadata"]["deletionTimestamp"].is_null() => Health {
                verdict: Verdict::Ready,
                reason: "Exists".to_owned(),
                message: "it exists".to_owned(),
            },
            Until::Exists | Until::Deleted => presence(object),
        };
        (
            self.subject(Some(collection), &Filter::Name(name_of(object).to_owned())),
            views::object(object, health),
        )
    }

    /// The status to report when there are no objects. `collection` is `None` if the kind is not
    /// served.
    fn absence(&self, collection: Option<&Collection>) -> (String, ObjectStatus) {
        let name = match &self.target.filter {
            Filter::Name(name) => name.clone(),
            Filter::Labels(_) => String::new(),
        };
        let (reason, message) = match collection {
            None => (
                "KindNotServed",
                format!("the cluster does not serve {}", self.target.kinds.join(" or ")),
            ),
            Some(_) if self.had_objects && !matches!(self.target.until, Until::Deleted) => (
                "Deleted",
                "it was deleted during the wait, which goes on in case it is made again".to_owned(),
            ),
            Some(_) if name.is_empty() => ("NotFound", "no object matches".to_owned()),
            Some(_) => ("NotFound", "the object does not exist".to_owned()),
        };
        let is_gone =
            self.unserved_since.is_none_or(|since| since.elapsed() >= UNSERVED_MEANS_GONE);
        let met = matches!(self.target.until, Until::Deleted) && is_gone;
        let status = ObjectStatus {
            api_version: collection.map(|found| found.kind.api_version()).unwrap_or_default(),
            kind: collection.map(|found| found.kind.name.clone()).unwrap_or_default(),
            namespace: collection.and_then(|found| found.namespace.clone()).unwrap_or_default(),
            name,
            verdict: if met { proto::Verdict::Ready } else { proto::Verdict::Progressing }.into(),
            reason: reason.to_owned(),
            message,
        };
        (self.subject(collection, &self.target.filter), status)
    }

    fn outage(&mut self, error: &kubernetes::Error) -> Observation {
        (self.had_outage, self.unserved_since) = (true, None);
        Observation {
            outstanding: vec![self.server()],
            subjects: vec![engine::outage(self.server(), error)],
            last_activity: self.last_activity,
            outage: Some(error.clone().into()),
            fatal: None,
        }
    }

    /// Names the objects, as in `deployments.apps/web in shop`.
    fn subject(&self, collection: Option<&Collection>, filter: &Filter) -> String {
        let (kind, namespace) = match collection {
            Some(Collection { kind, namespace }) => (kind.spelling(), namespace.as_ref()),
            None => (self.target.kinds.first().cloned().unwrap_or_default(), Some(&self.namespace)),
        };
        let namespace = namespace.map(|name| format!(" in {name}")).unwrap_or_default();
        format!("{kind}{filter}{namespace}{}", self.on_cluster())
    }

    fn server(&self) -> String {
        format!("the API server{}", self.on_cluster())
    }

    fn on_cluster(&self) -> String {
        if self.target.cluster.is_empty() {
            String::new()
        } else {
            format!(" on {}", self.target.cluster)
        }
    }
}

/// The health of an object that should be gone and still exists.
fn presence(object: &Object) -> Health {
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

fn report(subject: String, status: ObjectStatus) -> Progress {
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
