//! An async client for Juju controllers, versions 2.9 to 4. Differences between series end here.
//!
//! A [`Controller`] and its [`Model`]s connect at their first call, and again after an outage. No
//! call lacks a deadline, and an [`Error`] tells whether the controller may have acted.
//!
//! ```
//! use charmline_juju::{Controller, Timing, client_store};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let juju_data = folder.path().join("juju");
//! # let series = sandbox::Series::V3_6;
//! # let options = sandbox::Options { juju_data: juju_data.clone(), series, record: None };
//! # let sandbox = sandbox::Sandbox::start(options).await?;
//! // The folder in which `juju login` leaves its files, such as ~/.local/share/juju.
//! let mut store = client_store::read(&juju_data)?;
//! let current = store.current.ok_or("there is no current controller")?;
//! let profile = store.controllers.remove(&current).ok_or("the controller is not listed")??;
//! let controller = Controller::new(profile, Timing::default())?;
//!
//! let models = controller.models().await?;
//! let own = models.iter().find(|model| model.name == "controller").ok_or("no such model")?;
//! let status = controller.model(&own.uuid).status().await?;
//! assert!(status.model.version.starts_with("3.6"));
//! # sandbox.shutdown().await;
//! # Ok(())
//! # }
//! ```
//!
//! From the socket up, the modules are `dial` (TCP and TLS), `connection` (many calls
//! on one websocket), `login` (and redirects), `session` (facade versions), `link`
//! (one reused session) and `facades` (the typed calls). `snapshots` shares one
//! stream of status among all who wait on a model.

mod access;
pub mod client_store;
mod connection;
mod content;
mod controller;
mod cookies;
mod debug_log;
mod dial;
mod doubts;
mod error;
mod facades;
mod link;
mod login;
mod normalise;
mod recent;
mod refusal;
mod series;
mod session;
mod shared_call;
mod snapshots;
pub mod status;
mod task_reads;
mod upload;
mod wire;

#[cfg(test)]
mod captures;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod samples;

pub use self::access::Proof;
pub use self::content::Content;
pub use self::controller::{Controller, LoginInfo, Model, Profile, Timing};
pub use self::debug_log::{LogFilter, LogRecord};
pub use self::error::Error;
pub use self::facades::actions::{ActionSpec, Task};
pub use self::facades::annotations::{Annotations, Entity};
pub use self::facades::application_config::ApplicationConfig;
pub use self::facades::applications::Exposure;
pub use self::facades::charms::AddedCharm;
pub use self::facades::clouds::{Cloud, Credential, Region};
pub use self::facades::deployment::{CharmOrigin, DeployExtras, Deployment, Refresh};
pub use self::facades::history::TaskFilter;
pub use self::facades::hook_history::PastState;
pub use self::facades::machines::ManualHost;
pub use self::facades::model_config::ModelSetting;
pub use self::facades::models::{ModelSummary, NewModel, Removal, StorageItem};
pub use self::facades::offers::Offer;
pub use self::facades::resources::{Image, Resource, ResourceSpec, Resources};
pub use self::facades::secrets::Secret;
pub use self::facades::spaces::{Space, Subnet};
pub use self::facades::ssh::SshHost;
pub use self::facades::storage::{LastingStorage, Storage};
pub use self::facades::storage_pools::StoragePool;
pub use self::facades::unit_info::RelationData;
pub use self::facades::units::UnitRemoval;
pub use self::refusal::Refusal;
pub use self::snapshots::Snapshots;
