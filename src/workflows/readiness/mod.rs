//! Deciding whether Juju applications are ready, and waiting until they are.

mod assessment;
mod wait;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(super) use self::assessment::assess;
pub(super) use self::wait::wait;

/// What must be true of a model. Applications that it does not name do not count.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Goal {
    /// The fewest units of each application. A subordinate needs one for each principal unit.
    pub units: BTreeMap<String, u32>,
    /// Juju's words for the acceptable workload states.
    pub accept: Vec<String>,
}

/// How a caller wants a change to be waited for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WaitSettings {
    pub skip: bool,
    pub accept: Vec<String>,
    pub settle: Duration,
    pub error_grace: Duration,
}
