//! The Helm back end.
//!
//! Helm renders a chart, records the revision and applies its objects, through a gate that the
//! operation holds. The operation itself runs the hooks and does the waiting, as journalled steps,
//! so that a crash repeats no hook and the release is pending only until it has been applied.
//! All that is read of a release comes from Helm's records.

mod change;
mod differences;
mod history;
mod hooks;
mod planning;
mod queries;
mod remote;
mod removal;
mod rollout;
mod session;
mod source;
mod storage;

use tools::helm::Helm;

pub use self::change::{Plan, Policy};
pub use self::planning::{ChangeRequest, InstallRequest, PlaceRequest, UpgradeRequest};
pub use self::removal::{RemovalPlan, RemovalRequest};
pub use self::rollout::Manner;
pub use self::source::{ChartSource, GivenValues, inspect};
use crate::inventory::artifacts::Artifacts;
use crate::inventory::clusters::Clusters;
use crate::inventory::instances::Instances;
use crate::inventory::repositories::Repositories;

#[derive(Clone, Copy)]
pub struct Charts<'a> {
    pub helm: &'a Helm,
    pub instances: &'a Instances,
    pub clusters: &'a Clusters,
    pub artifacts: &'a Artifacts,
    pub repositories: &'a Repositories,
}
