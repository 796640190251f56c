//! From a caller's source to applications in a model, for instances and lone applications alike.
//!
//! `source` reads the source, and `admission` checks it against its local charms. `observe` reads
//! the `live` model, `planner` compares the two, `applier` makes the changes, and `effects`
//! confirms them. Every call goes through one [`Deployer`]. `teardown` destroys the model again.

mod admission;
mod applier;
mod calls;
mod departures;
mod deployer;
mod effects;
mod live;
mod machines;
mod new_machines;
mod observe;
mod planner;
mod source;
mod teardown;
mod units;

pub use self::applier::{Applier, ApplyOptions};
pub use self::deployer::Deployer;
pub use self::live::Live;
pub use self::new_machines::NewMachines;
pub use self::observe::{HeadStart, observe, observe_now, pin_to_model, resolve_channels};
pub use self::planner::{Count, Plan, Policy, plan};
pub use self::source::{
    Amendments, Fetched, Loaded, MAX_OVERLAYS, Main, Overlay, Source, SourceKind, Suppliers,
    invalid as invalid_source, overlay_references,
};
pub use self::teardown::Teardown;
