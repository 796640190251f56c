//! The operations on TOSCA applications. `crate::topologies` does their work.

mod deploy;
mod undeploy;
mod update;

pub use self::deploy::DeployTopology;
pub use self::undeploy::{UndeployRequest, UndeployTopology};
pub use self::update::UpdateTopology;
