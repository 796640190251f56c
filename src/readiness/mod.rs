//! Checking and waiting for Juju applications and Kubernetes objects.
//!
//! Each target is a stream of [`Observation`]s, from `applications` or `objects`. `together` waits
//! until the latest of every stream is ready. `confirmation` reads a change back from Juju.

mod applications;
mod assessment;
mod board;
pub mod confirmation;
mod criteria;
mod diagnosis;
mod evidence;
mod expectations;
mod hidden_errors;
mod objects;
mod recovery;
pub mod resolving;
mod targets;
mod together;
mod unwanted;
mod verdicts;

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use juju::Model;
use juju::status::Status;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

pub use self::assessment::assess;
pub use self::criteria::{ApplicationCriteria, JujuCriteria, Pattern};
use self::diagnosis::Suspect;
pub use self::evidence::QUIET_LIMIT;
pub use self::expectations::Expectations;
pub use self::objects::{ObjectTarget, Site, Until};
pub use self::targets::{JujuTarget, Readiness, Target};
use crate::engine::{Operation, Outage};
use crate::failure::Failure;
use crate::inventory::CONTROLLER;
use crate::inventory::workloads::Goal;
use crate::proto::Progress;
use crate::redaction::Redactor;

/// How a caller wants a change to be waited for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WaitSettings {
    pub skip: bool,
    pub accept: Vec<String>,
    pub settle: Duration,
    pub error_grace: Duration,
    /// The caller named no grace, so a hook gets none where Juju will not retry it.
    #[serde(default)]
    pub grace_needs_retries: bool,
    /// The workload states that end the wait, once one has held for `error_grace`.
    #[serde(default)]
    pub fail_on: Vec<String>,
}

/// How one target stands.
struct Observation {
    /// What the target still lacks, each phrased to follow "waiting for". Empty when it is ready.
    outstanding: Vec<String>,
    /// How many more it lacks than are listed.
    unlisted: usize,
    subjects: Subjects,
    /// The few subjects that are likeliest to be at fault.
    suspects: Vec<Suspect>,
    /// When the target last changed, or when an expected quiet period will end.
    last_activity: Instant,
    /// Why the target could not be read this time.
    outage: Option<Failure>,
    /// Why more waiting cannot help, as far as this observation shows.
    fatal: Option<Failure>,
}

enum Subjects {
    All(Vec<Arc<Progress>>),
    /// What differs from the last observation, for a target that may have thousands of subjects.
    Changed {
        present: Vec<Arc<Progress>>,
        gone: Vec<String>,
    },
}

impl Observation {
    fn of_outage(
        awaited: String,
        outage: Progress,
        failure: Failure,
        last_activity: Instant,
    ) -> Self {
        let outage = Arc::new(outage);
        Self {
            outstanding: vec![awaited],
            unlisted: 0,
            suspects: vec![Suspect::plain(outage.clone())],
            subjects: Subjects::All(vec![outage]),
            last_activity,
            outage: Some(failure),
            fatal: None,
        }
    }
}

/// An endless stream of observations. An error means that the target cannot be read, now or later.
type Observations<'a> = BoxStream<'a, Result<Observation, Failure>>;

/// Waits for the effect of a change that this operation has just made.
pub async fn wait(
    operation: &Operation,
    model: &Arc<Model>,
    goal: &Goal,
    expectations: &Expectations,
    settings: &WaitSettings,
    redactor: &Redactor,
) -> Result<(), Failure> {
    let tracker = applications::Tracker::new(
        model,
        goal,
        JujuCriteria::NONE,
        settings,
        redactor,
        String::new(),
    );
    let wait = together::wait(operation, "", vec![tracker.expecting(expectations).observations()]);
    if expectations.0.iter().any(|expectation| expectation.needs_retry) {
        recovery::while_recovering(operation, model, expectations, wait).await
    } else {
        wait.await
    }
}

/// Waits for objects that this operation has just applied or deleted.
pub async fn wait_for_objects(
    operation: &Operation,
    site: &Site,
    targets: &[ObjectTarget],
) -> Result<(), Failure> {
    wait_for_settled_objects(operation, site, targets, Duration::ZERO).await
}

pub async fn wait_for_settled_objects(
    operation: &Operation,
    site: &Site,
    targets: &[ObjectTarget],
    settle: Duration,
) -> Result<(), Failure> {
    if targets.is_empty() {
        return Ok(());
    }
    let all = targets.iter().map(|target| objects::observations(site.clone(), target)).collect();
    together::wait_and_hold(operation, "", all, settle).await
}

/// Follows a model's status until `look` returns `Ok`. An `Err` from `look` names what is awaited.
pub async fn until<T>(
    operation: &Operation,
    model: &Arc<Model>,
    look: impl Fn(&Status) -> Result<T, String>,
) -> Result<T, juju::Error> {
    let outage = Outage::of(operation, CONTROLLER);
    let mut snapshots = model.snapshots();
    loop {
        let Some(status) = outage.screen(snapshots.next().await).await? else { continue };
        match look(&status) {
            Ok(answer) => return Ok(answer),
            Err(awaited) => operation.waiting_for(&awaited).await,
        };
    }
}
