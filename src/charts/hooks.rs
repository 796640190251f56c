//! Runs a chart's hooks in Helm's order and by its deletion policies, each at most once.
//!
//! A hook's object is marked with its step, so that after a crash it is found and not made again.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use formats::chart::manifest::{Object, set_member};
use formats::chart::release::Hook;
use formats::shorten;
use futures::{FutureExt, StreamExt};
use kubernetes::health::Criteria;
use kubernetes::{Digest, Filter, News, Selector, name_of};
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::history::Revision;
use super::remote::{Placed, Remote};
use super::source;
use crate::engine::{Operation, Step, Update};
use crate::failure::{Failure, Reason};
use crate::proto::{self, LogLine};
use crate::readiness::{self, Site, Until};
use crate::redaction::Redactor;

const MARK: &str = "charmline/hook";
const EVENTS: &str = "helm.sh/hook";
const EXPIRY: &str = "ttlSecondsAfterFinished";
const DISCOVERY_INTERVAL: Duration = Duration::from_millis(500);
const DISCOVERY_ATTEMPTS: usize = 10;
/// How long a hook's log may go on after the hook has ended.
const LOG_DRAIN_LIMIT: Duration = Duration::from_secs(5);
const LINES_AT_ONCE: usize = 100;
const MAX_LINE_BYTES: usize = 4096;

pub struct Hooks<'a> {
    pub operation: &'a Operation,
    pub remote: &'a Remote<'a>,
    pub redactor: Arc<Redactor>,
    /// Begins each step's name, to tell the hooks of an undo from those of its change.
    pub label: &'a str,
}

/// One object of a hook.
struct Due<'a> {
    hook: &'a Hook,
    object: Object,
    step: String,
}

/// Whether an operation on this release made the object, as a hook.
pub fn was_made_for(remote: &Remote<'_>, live: &Value) -> bool {
    let mark = live["metadata"]["annotations"][MARK].as_str().unwrap_or_default();
    mark.split(' ').next() == Some(&remote.place.to_string())
}

/// Gives a name to an object that has only `generateName`, the same one for each `seed`.
pub fn named(mut object: Object, seed: &str) -> Object {
    if object.name().is_empty() {
        let suffix = &hex::encode(Sha256::digest(seed))[..5];
        object.0["metadata"]["name"] =
            format!("{}{suffix}", object.text("/metadata/generateName")).into();
    }
    object
}

/// The objects that the hooks of these revisions made, and that are still there.
pub async fn left_by(remote: &Remote<'_>, revisions: &[Revision]) -> Result<Vec<Placed>, Failure> {
    let (mut left, mut seen) = (Vec::new(), HashSet::new());
    for revision in revisions {
        for hook in revision.hook_objects().await?.into_iter().filter(|it| !is_definition(it)) {
            let filter = match hook.name() {
                "" => Filter::Labels(Selector::everything()),
                name => Filter::Name(name.to_owned()),
            };
            let placed = match remote.place_one(named(hook, ""), Instant::now()).await {
                Err(failure) if failure.reason == Reason::OutsideLimits => None,
                placed => placed?,
            };
            let Some(placed) = placed.filter(|it| seen.insert(it.identity())) else { continue };
            let (kind, collection) = (placed.object.kind(), &placed.collection);
            for live in remote.read(|| remote.cluster.objects(collection, &filter)).await? {
                let object = Object(json!({"kind": kind, "metadata": {"name": name_of(&live)}}));
                let placed = Placed { object, collection: collection.clone() };
                left.extend(was_made_for(remote, &live).then_some(placed));
            }
        }
    }
    Ok(left)
}

impl Hooks<'_> {
    pub async fn run(&self, revision: &Revision, event: &str) -> Result<(), Failure> {
        let mut all = Vec::new();
        for hook in revision.release.hooks_for(event) {
            for object in hook.objects().map_err(source::invalid)? {
                let step = format!("{}{event} hook {}", self.label, all.len() + 1);
                all.push(Due { hook, object: named(object, &self.mark(&step)), step });
            }
        }
        let (mut succeeded, mut ended) = (Vec::new(), Ok(()));
        for due in &all {
            let step = format!("{} ended", due.step);
            let run = async { Ok::<_, Failure>(self.run_one(due).await) };
            ended = self.operation.remember(&step, run).await?;
            if ended.is_err() {
                self.tidy(due, Hook::ON_FAILURE).await?;
                break;
            }
            succeeded.push(due);
        }
        // A later hook may need an earlier one, so none is deleted until now.
        for due in succeeded.into_iter().rev() {
            self.tidy(due, Hook::ON_SUCCESS).await?;
        }
        ended.map_err(|failure| failure.within(&format!("a {event} hook did not succeed: ")))
    }

    async fn run_one(&self, due: &Due<'_>) -> Result<(), Failure> {
        let Due { object, step, .. } = due;
        self.operation.commit(Update::new().headline(format!("running {step}, {object}"))).await;
        let placed = self.place(due).await?;
        let live = match (self.operation.step::<()>(step), self.remote.live(&placed).await?) {
            (_, Some(live)) if self.is_own(due, &live) => live,
            (Step::Done(()), _) => return Err(vanished(object)),
            (_, earlier) => self.make(due, &placed, earlier).await?,
        };
        self.operation.commit(Update::new().done(step, &())).await;
        let until = match (object.group(), object.kind()) {
            ("batch", "Job") | ("apiextensions.k8s.io", "CustomResourceDefinition") => Until::Ready,
            ("", "Pod") => {
                let ended = "jsonpath={.status.phase}=Succeeded"
                    .parse()
                    .map_err(|it| Reason::Internal.because(it));
                Until::Criteria(Criteria { fields: vec![ended?], ..Criteria::default() })
            }
            _ => return Ok(()),
        };
        self.follow(&placed, &live, until).await.map_err(|failure| match failure.reason {
            Reason::ObjectFailed => Failure { reason: Reason::HookFailed, ..failure },
            _ => failure,
        })
    }

    /// An earlier hook may have just defined its kind.
    async fn place(&self, due: &Due<'_>) -> Result<Placed, Failure> {
        let mut object = due.object.clone();
        set_member(&mut object.0, ["metadata", "annotations"], MARK, &self.mark(&due.step));
        for _ in 0..DISCOVERY_ATTEMPTS {
            if let Some(placed) = self.remote.place_one(object.clone(), Instant::now()).await? {
                return Ok(placed);
            }
            sleep(DISCOVERY_INTERVAL).await;
        }
        Err(Reason::KindNotServed
            .because(format!("the cluster does not serve the kind of {object}")))
    }

    async fn make(
        &self,
        due: &Due<'_>,
        placed: &Placed,
        earlier: Option<Value>,
    ) -> Result<Value, Failure> {
        let (object, step) = (&due.object, &due.step);
        if self.operation.has_begun(step) {
            let warning = format!(
                "the server stopped as it was about to make {object}, and no such hook is there \
                 now; it is made, and runs a second time only if somebody deleted it meanwhile"
            );
            self.operation.commit(Update::new().warn(warning)).await;
        }
        if let Some(earlier) = earlier.filter(|_| !is_definition(object)) {
            self.make_way(due, placed, &earlier).await?;
        }
        // A Job must not expire before its end has been seen. `tidy` gives it its expiry back.
        let mut lasting =
            Placed { object: placed.object.clone(), collection: placed.collection.clone() };
        if placed.expires() {
            lasting.object.0["spec"].as_object_mut().map(|spec| spec.remove(EXPIRY));
        }
        self.operation.commit(Update::new().intend(step)).await;
        self.remote.apply(&lasting).await.map_err(|error| {
            let failure = Failure::from(error);
            let message = format!("cannot make {object}: {}", self.redactor.mask(&failure.message));
            Failure { message, ..failure }
        })
    }

    /// Deletes the object that has the hook's name, unless the hook can be applied over it.
    async fn make_way(
        &self,
        due: &Due<'_>,
        placed: &Placed,
        earlier: &Value,
    ) -> Result<(), Failure> {
        let (object, marks) = (&due.object, &earlier["metadata"]["annotations"]);
        let is_of_another = marks[MARK].is_string() && !was_made_for(self.remote, earlier);
        let is_spent_hook = marks[EVENTS].is_string() && !(is_of_another && placed.is_storage());
        if !is_spent_hook && !self.remote.owns(earlier) {
            return Err(Reason::ObjectExists.because(format!(
                "{object} exists, and does not belong to this release; delete it, or rename the hook"
            )));
        }
        // Applying a Job or a pod over an earlier one would not run it.
        let is_replaced =
            due.hook.is_deleted(Hook::BEFORE_CREATION) || matches!(object.kind(), "Job" | "Pod");
        if !is_replaced || placed.is_storage() {
            return Ok(());
        }
        let status = &earlier["status"];
        if status["active"].as_u64() > Some(0) || status["phase"] == "Running" {
            let warning = format!("an earlier {object} has not ended, and is stopped and replaced");
            self.operation.commit(Update::new().warn(warning)).await;
        }
        self.remote.delete(placed, earlier).await?;
        let gone = [self.remote.target(placed, Until::Deleted)];
        readiness::wait_for_objects(self.operation, &self.site(), &gone).await
    }

    /// Waits for the hook's end, and streams its log meanwhile.
    async fn follow(&self, placed: &Placed, live: &Value, until: Until) -> Result<(), Failure> {
        let (over, site) = (CancellationToken::new(), self.site());
        let wait = async {
            let (_ends_the_log, targets) =
                (over.clone().drop_guard(), [self.remote.target(placed, until)]);
            tokio::select! {
                biased;
                ended = readiness::wait_for_objects(self.operation, &site, &targets) => ended,
                () = self.disappearance(placed, live) => Err(vanished(&placed.object)),
            }
        };
        let log = async {
            let lines = self.remote.cluster.logs(live, over.clone());
            let too_late = over.cancelled().then(|()| sleep(LOG_DRAIN_LIMIT));
            let mut batches =
                std::pin::pin!(lines.take_until(too_late).ready_chunks(LINES_AT_ONCE));
            while let Some(batch) = batches.next().await.filter(|_| !is_definition(&placed.object))
            {
                let time = Some(proto::timestamp(jiff::Timestamp::now()));
                let line = |(source, text): (String, String)| LogLine {
                    source,
                    text: shorten(&self.redactor.mask(&text), MAX_LINE_BYTES),
                    time,
                };
                self.operation.note_activity();
                self.operation.commit(Update::new().log(batch.into_iter().map(line))).await;
            }
        };
        tokio::join!(wait, log).0
    }

    /// Completes if the object is deleted.
    async fn disappearance(&self, placed: &Placed, live: &Value) {
        let uid = live["metadata"]["uid"].clone();
        let is_same: Digest<bool> = Arc::new(move |object| object["metadata"]["uid"] == uid);
        let filter = Filter::Name(placed.object.name().to_owned());
        let mut follower = self.remote.cluster.follow(placed.collection.clone(), filter, is_same);
        loop {
            match follower.next().await {
                Ok(News::All(all)) if all.iter().all(|(_, is_same)| !is_same) => return,
                Ok(News::Changed(some)) if some.iter().any(|(_, it)| *it != Some(true)) => return,
                _ => {}
            }
        }
    }

    /// Deletes a hook that has ended, if its policy asks for that and it holds no data.
    async fn tidy(&self, due: &Due<'_>, when: &str) -> Result<(), Failure> {
        if !self.operation.has_begun(&due.step) {
            return Ok(());
        }
        let placed = self.place(due).await?;
        let holds_data = is_definition(&due.object) || placed.is_storage();
        match self.remote.live(&placed).await?.filter(|live| self.is_own(due, live)) {
            Some(live) if due.hook.is_deleted(when) && !holds_data => {
                Ok(self.remote.delete(&placed, &live).await?)
            }
            Some(live) if placed.expires() && live["spec"][EXPIRY].is_null() => {
                Ok(self.remote.apply(&placed).await.map(drop)?)
            }
            _ => Ok(()),
        }
    }

    fn mark(&self, step: &str) -> String {
        format!("{} {} {step}", self.remote.place, self.operation.id())
    }

    fn is_own(&self, due: &Due<'_>, live: &Value) -> bool {
        live["metadata"]["annotations"][MARK] == self.mark(&due.step)
    }

    fn site(&self) -> Site {
        self.remote.site(self.redactor.clone())
    }
}

/// Deleting a definition would delete every object of its kind, so no hook's policy does.
fn is_definition(object: &Object) -> bool {
    object.is("apiextensions.k8s.io", "CustomResourceDefinition")
}

fn vanished(hook: &Object) -> Failure {
    Reason::OutcomeUnknown.because(format!(
        "{hook} was started, and was deleted before its end was seen, so whether it did its work \
         cannot be known; it was not run again"
    ))
}
