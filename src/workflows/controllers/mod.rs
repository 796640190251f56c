//! Registering, removing, bootstrapping and destroying controllers.

mod bootstrap;
mod command;
mod destroy;
mod home;
mod register;
mod remains;
mod remove;

pub use self::bootstrap::BootstrapController;
pub use self::destroy::{DestroyController, DestroyRequest, Plan as DestroyPlan};
pub use self::register::RegisterController;
pub use self::remove::{RemoveController, RemoveRequest};
