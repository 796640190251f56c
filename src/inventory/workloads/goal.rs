//! What must be true of a model for it to be ready.

use std::collections::BTreeMap;

use formats::bundle::Endpoint;
use serde::{Deserialize, Serialize};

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
    /// All units are ready, and there are at least this many. There must also be as many as the
    /// application's scale on Kubernetes, and for a subordinate one for each principal unit.
    AtLeast(u32),
    /// All units are ready, and there are exactly this many.
    Exactly(u32),
    /// At least this many units are ready, whatever the others do.
    Ready(u32),
}
