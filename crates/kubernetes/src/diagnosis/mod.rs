//! Finds what keeps an object from being ready: the objects at fault beneath it, their warning
//! events, and the last lines of a crashed container.

mod beneath;
mod evidence;

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use self::beneath::Reference;
pub use self::evidence::{Crash, Warning};
use super::health::{Health, Object, Rules, Verdict};
use super::{Cluster, Collection, Digest, Error, Filter, Resolution};

const MAX_DEPTH: usize = 4;
const MAX_READS: usize = 100;
const CONCURRENT_READS: usize = 8;
/// The pods of one workload mostly fail alike.
const CULPRITS_BENEATH_EACH: usize = 2;

/// An object that is not ready, with what the cluster knows of why.
pub struct Culprit {
    pub collection: Collection,
    pub name: String,
    pub health: Health,
    pub warnings: Vec<Warning>,
    pub crash: Option<Crash>,
}

/// One search, which reads nothing after its deadline and records what it could not read.
pub struct Inquiry<'a> {
    /// If set, no reference is followed out of this namespace.
    pub only_namespace: Option<String>,
    cluster: &'a Cluster,
    digest: Digest<Suspect>,
    deadline: Instant,
    /// What has been read, since dependencies may form a circle.
    visited: Mutex<HashSet<(String, String, String)>>,
    gaps: Mutex<Vec<String>>,
}

/// What the search needs of an object.
struct Suspect {
    uid: String,
    health: Health,
    beneath: Vec<Reference>,
    crash: Option<Crash>,
}

impl<'a> Inquiry<'a> {
    pub fn new(cluster: &'a Cluster, rules: Arc<Rules>, deadline: Instant) -> Self {
        let digest = Arc::new(move |value: &Value| {
            let (object, health) = (Object(value), rules.assess(value));
            let uid = object.text("/metadata/uid").to_owned();
            Suspect { uid, health, beneath: beneath::references(object), crash: Crash::of(object) }
        });
        Self {
            only_namespace: None,
            cluster,
            digest,
            deadline,
            visited: Mutex::default(),
            gaps: Mutex::default(),
        }
    }

    /// The deepest culprits come first, and the object itself last.
    pub async fn examine(&self, collection: &Collection, name: &str) -> Vec<Culprit> {
        let filter = Filter::Name(name.to_owned());
        self.is_first_visit(collection, &filter);
        let Some((name, suspect)) = self.read(collection, &filter).await.pop() else {
            return Vec::new();
        };
        self.pursue(collection.clone(), name, suspect, 0).await
    }

    /// What could not be read, and why.
    pub fn gaps(self) -> Vec<String> {
        self.gaps.into_inner()
    }

    fn pursue(
        &self,
        collection: Collection,
        name: String,
        Suspect { uid, health, beneath, mut crash }: Suspect,
        depth: usize,
    ) -> BoxFuture<'_, Vec<Culprit>> {
        async move {
            let subject = format!("{}/{name}", collection.kind.spelling());
            let warnings = evidence::warnings(self.cluster, &collection, &uid);
            let warnings = self.attempt(format!("the events of {subject}"), warnings);
            let last_lines = async {
                let read = crash.as_mut()?.read_log(self.cluster, &collection, &name);
                self.attempt(format!("the log of {subject}"), read).await
            };
            let deeper = async {
                let beneath = beneath.into_iter().filter(|_| depth < MAX_DEPTH);
                let reads =
                    stream::iter(beneath.map(|it| self.unready(it).boxed()).collect::<Vec<_>>());
                let mut found = reads.buffered(CONCURRENT_READS).concat().await;
                found.sort_by_key(|(.., suspect)| {
                    (suspect.crash.is_none(), suspect.health.verdict == Verdict::Progressing)
                });
                found.truncate(CULPRITS_BENEATH_EACH);
                let pursue = |(collection, name, it)| self.pursue(collection, name, it, depth + 1);
                join_all(found.into_iter().map(pursue)).await
            };
            let (warnings, _, deeper) = tokio::join!(warnings, last_lines, deeper);
            let own =
                Culprit { collection, name, health, warnings: warnings.unwrap_or_default(), crash };
            deeper.into_iter().flatten().chain([own]).collect()
        }
        .boxed()
    }

    /// The objects of a reference that are not ready. A named one that is absent is among them.
    async fn unready(&self, reference: Reference) -> Vec<(Collection, String, Suspect)> {
        let Reference { kind, namespace, filter } = reference;
        let resolution = self.cluster.resolve(&kind, Instant::now());
        let Some(Resolution::Found(kind)) =
            self.attempt(format!("the kind {kind}"), resolution).await
        else {
            return Vec::new();
        };
        let collection = Collection::new(kind, &namespace);
        if let Some(home) =
            self.only_namespace.as_ref().filter(|it| collection.namespace.as_ref() != Some(it))
        {
            let gap = format!(
                "a {} was not read, as it is outside namespace {home}",
                collection.kind.name
            );
            self.gaps.lock().push(gap);
            return Vec::new();
        }
        if !self.is_first_visit(&collection, &filter) {
            return Vec::new();
        }
        let found = self.read(&collection, &filter).await.into_iter();
        let unready = found.filter(|(_, suspect)| suspect.health.verdict != Verdict::Ready);
        unready.map(|(name, suspect)| (collection.clone(), name, suspect)).collect()
    }

    fn is_first_visit(&self, collection: &Collection, filter: &Filter) -> bool {
        let (mut visited, namespace) = (self.visited.lock(), collection.namespace.clone());
        if visited.len() >= MAX_READS {
            self.note_gap(format!("only the first {MAX_READS} objects were read"));
            return false;
        }
        visited.insert((
            collection.kind.spelling(),
            namespace.unwrap_or_default(),
            filter.to_string(),
        ))
    }

    async fn read(&self, collection: &Collection, filter: &Filter) -> Vec<(String, Suspect)> {
        let (client, digest) = (&self.cluster.client, &self.digest);
        let read = async {
            Ok(match filter {
                Filter::Name(name) => {
                    let found = collection.get(client, name, digest).await?;
                    vec![(name.clone(), found.unwrap_or_else(Suspect::absent))]
                }
                Filter::Labels(_) => collection.list(client, filter, digest).await?.objects,
            })
        };
        let what = format!("{}{filter}", collection.kind.spelling());
        self.attempt(what, read).await.unwrap_or_default()
    }

    async fn attempt<T>(
        &self,
        what: String,
        read: impl Future<Output = Result<T, Error>>,
    ) -> Option<T> {
        let cause = match timeout_at(self.deadline, read).await {
            Ok(Ok(found)) => return Some(found),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer came in time".to_owned(),
        };
        self.note_gap(format!("cannot read {what}: {cause}"));
        None
    }

    fn note_gap(&self, gap: String) {
        let mut gaps = self.gaps.lock();
        if !gaps.contains(&gap) {
            gaps.push(gap);
        }
    }
}

impl Suspect {
    fn absent() -> Self {
        let (reason, message) = ("NotFound".to_owned(), "the object does not exist".to_owned());
        let health = Health { verdict: Verdict::Progressing, reason, message };
        Self { uid: String::new(), health, beneath: Vec::new(), crash: None }
    }
}
