//! The operations on a chart's instance. The module `charts` does their work.

mod changes;
mod records;
mod uninstall;

pub use self::changes::{Install, Rollback, Upgrade};
pub use self::records::{Adopt, SetInstanceLabels};
pub use self::uninstall::Uninstall;
