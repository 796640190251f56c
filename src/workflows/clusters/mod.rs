//! Adding and removing Kubernetes clusters, with their place on Juju controllers.

mod add;
mod cloud;
mod remove;

pub use self::add::{AddCluster, AddRequest, Target};
pub use self::remove::{RemoveCluster, RemoveRequest};
