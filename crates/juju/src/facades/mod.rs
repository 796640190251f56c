//! Typed calls, grouped by subject. Each file names its facades with the versions that it knows.
//!
//! Juju ignores a misspelt key, so the tests check every request against its published schemas.

pub mod actions;
pub mod annotations;
pub mod application_config;
pub mod applications;
mod charmhub;
pub mod charms;
pub mod clouds;
pub mod constraints;
pub mod deployment;
mod exec;
pub mod history;
pub mod hook_history;
pub mod machines;
pub mod model_config;
pub mod models;
pub mod offers;
mod relations;
pub mod resources;
pub mod secrets;
pub mod spaces;
pub mod ssh;
mod ssh_keys;
pub mod storage;
pub mod storage_pools;
pub mod unit_info;
pub mod units;
pub mod watching;
