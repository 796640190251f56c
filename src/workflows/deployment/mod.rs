//! From a caller's source to applications in a model, for instances and lone applications alike.
//!
//! `source` reads it, `plan` checks it against its local charms, and `deployer` makes the changes.

mod deployer;
mod plan;
mod resources;
mod source;

pub(super) use self::deployer::Deployer;
pub(super) use self::plan::{Application, Provisions, Workload};
pub(super) use self::resources::Resources;
pub use self::resources::SentResource;
pub(super) use self::source::invalid as invalid_source;
pub use self::source::{Content, Source};
