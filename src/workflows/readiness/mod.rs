//! Checking and waiting for Juju applications and Kubernetes objects.
//!
//! Each target is a stream of [`Observation`]s, from `applications` or `objects`. `together` waits
//! until the latest of every stream is ready, and `steps` does that for one step after another.

mod applications;
mod assessment;
mod evidence;
mod expectations;
mod hidden_errors;
mod new_cluster;
mod objects;
mod recovery;
mod steps;
mod targets;
mod together;
mod verdicts;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use formats::bundle::Endpoint;
use futures::stream::BoxStream;
use juju::Model;
use kubernetes::Cluster;
pub use kubernetes::Filter;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

pub(super) use self::assessment::assess;
pub(super) use self::evidence::QUIET_LIMIT;
pub(super) use self::expectations::Expectations;
pub use self::new_cluster::{NewCluster, WaitForCluster};
pub use self::objects::{ObjectTarget, Until};
pub use self::steps::{Wait, WaitStep};
pub use self::targets::{JujuTarget, Readiness, Target};
use super::redaction::Secrets;
use crate::failure::Failure;
use crate::operations::Operation;
use crate::proto::Progress;

/// What must be true of a model. Applications that it does not name do not count.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Goal {
    pub units: BTreeMap<String, Units>,
    pub relations: Vec<[Endpoint; 2]>,
    /// Juju's words for the acceptable workload states.
    pub accept: Vec<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Units {
    /// All are ready, and there are this many or more: as many as its scale on Kubernetes, and
    /// for a subordinate one for each principal unit.
    AtLeast(u32),
    /// All are ready, and there are just this many.
    Exactly(u32),
    /// This many are ready, whatever the others do.
    Ready(u32),
}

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
}

/// How one target stands.
struct Observation {
    /// What it is waited for, each fit to follow "waiting for". Empty when it is ready.
    outstanding: Vec<String>,
    subjects: Vec<Progress>,
    /// When it last changed, or when the silence that it is waited for will end.
    heard: Instant,
    /// Why it could not be read this time.
    outage: Option<Failure>,
    /// Why more waiting cannot help, as far as this observation shows.
    dead_end: Option<Failure>,
}

/// Never ends. An error says that the target cannot be read, now or later.
type Observations<'a> = BoxStream<'a, Result<Observation, Failure>>;

/// Waits for the effect of a change that this operation has just made.
pub(super) async fn wait(
    operation: &Operation,
    model: &Arc<Model>,
    goal: &Goal,
    expectations: &Expectations,
    settings: &WaitSettings,
    secrets: &Secrets,
) -> Result<(), Failure> {
    let tracker = applications::Tracker::new(model, goal, settings, secrets, String::new());
    let wait = together::wait(operation, "", vec![tracker.expecting(expectations).observations()]);
    if expectations.0.iter().any(|it| it.needs_retry) {
        recovery::while_recovering(operation, model, expectations, wait).await
    } else {
        wait.await
    }
}

/// Waits for objects that this operation has just applied or deleted.
pub(super) async fn wait_for_objects(
    operation: &Operation,
    cluster: &Arc<Cluster>,
    targets: &[ObjectTarget],
) -> Result<(), Failure> {
    if targets.is_empty() {
        return Ok(());
    }
    let all = targets.iter().map(|it| objects::observations(cluster.clone(), it)).collect();
    together::wait(operation, "", all).await
}
