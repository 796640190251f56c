//! From a caller's source to applications in a model, for instances and lone applications alike.
//!
//! `source` reads it, `plan` checks it against its local charms, and `deployer` makes the changes.

mod deployer;
mod plan;
mod resources;
mod source;

pub(super) use self::deployer::Deployer;
pub(super) use self::plan::Workload;
pub use self::source::{Content, Source};
