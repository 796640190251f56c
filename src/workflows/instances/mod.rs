//! The operations on instances, each in a file of its own.
//!
//! `apply` makes a revision for Install, Upgrade and Rollback, and `undo` takes one back. `change`
//! is the rest of what Upgrade and Rollback share.

mod actions;
mod adopt;
mod apply;
mod change;
mod history;
mod install;
mod labels;
mod new_model;
mod preview;
mod rollback;
mod sources;
mod status;
mod survey;
mod undo;
mod uninstall;
mod upgrade;

pub use self::actions::{UpgradeAction, UpgradeActions};
pub use self::adopt::{Adopt, AdoptRequest};
pub use self::change::ChangeRequest;
pub use self::install::{Install, InstallRequest};
pub use self::labels::SetInstanceLabels;
pub use self::new_model::NewModelRequest;
pub use self::rollback::{Rollback, RollbackRequest};
pub use self::sources::inspect;
pub use self::status::status;
pub use self::survey::keep_surveying;
pub use self::uninstall::{Uninstall, UninstallRequest};
pub use self::upgrade::{Upgrade, UpgradeRequest};
