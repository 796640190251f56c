//! What the service does: a folder for each domain, and a stateless type for each operation.
//!
//! Each workflow runs in the one [`Context`], and is registered once, in `list`. No lower layer
//! imports a workflow.

pub mod actions;
pub mod applications;
pub mod back_ends;
pub mod charts;
pub mod clouds;
pub mod clusters;
mod context;
pub mod controllers;
pub mod instances;
mod juju_account;
mod list;
pub mod machines;
mod model_change;
pub mod models;
pub mod relations;
pub mod repositories;
pub mod secrets;
pub mod spaces;
pub mod storage;
pub mod topologies;
pub mod units;
pub mod waits;

pub use self::context::{Context, Programs};
pub use self::list::{Listed, OPERATIONS};
pub use self::model_change::InModel;
