//! The operations that only wait. `crate::readiness` judges their targets.

mod new_cluster;
mod steps;

pub use self::new_cluster::{Maker, NewCluster, WaitForCluster};
pub use self::steps::{Wait, WaitStep};
