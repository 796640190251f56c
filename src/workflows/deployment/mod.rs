//! From a caller's source to applications in a model, for instances and lone applications alike.
//!
//! `source` reads it, and `workload` checks it against its local charms. `observe` reads the
//! `live` model, `planner` compares the two and gives each `change`, `applier` makes them, and
//! `effects` sees that they took.
//! `footprint` remembers what earlier workloads put there, which is all that may be withdrawn.

mod applier;
mod calls;
mod change;
mod departures;
mod deployer;
mod effects;
mod footprint;
mod live;
mod machines;
mod observe;
mod planner;
mod resources;
mod source;
mod units;
mod workload;

pub(super) use self::applier::Applier;
pub use self::applier::Manner;
pub(super) use self::change::Change;
pub(super) use self::deployer::Deployer;
pub(super) use self::footprint::Footprint;
pub(super) use self::live::Live;
pub(super) use self::observe::{observe, pin_to_model, resolve_channels};
pub use self::planner::Policy;
pub(super) use self::planner::{Plan, plan};
pub(super) use self::resources::Resources;
pub use self::resources::SentResource;
pub use self::source::{
    Amendments, Content, Fetched, Main, Overlay, Parameters, Source, SourceKind, overlay_references,
};
pub(super) use self::source::{Suppliers, invalid as invalid_source};
pub(super) use self::workload::{Application, Workload};
