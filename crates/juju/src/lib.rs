//! A native client for Juju's controller protocol. Differences between series end here.
//!
//! From the socket up: `dial` (TCP and TLS), `connection` (many calls on one websocket), `login`
//! (and redirects), `session` (facade versions), `link` (one reused session for a controller or a
//! model), then [`Controller`] and [`Model`], whose typed calls are in `facades`. `snapshots` shares
//! one stream of status among all who wait on a model.

mod access;
pub mod client_store;
mod connection;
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
mod refusal;
mod series;
mod session;
mod shared_call;
mod snapshots;
pub mod status;
mod upload;
mod wire;

#[cfg(test)]
mod captures;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod samples;

pub use self::access::Proof;
pub use self::controller::{Controller, Greeting, Model, Profile, Timing};
pub use self::debug_log::{LogFilter, LogRecord};
pub use self::error::Error;
pub use self::facades::actions::{ActionSpec, Task};
pub use self::facades::annotations::{Annotations, Entity};
pub use self::facades::application_config::ApplicationConfig;
pub use self::facades::applications::Exposure;
pub use self::facades::charms::AddedCharm;
pub use self::facades::clouds::{Cloud, Credential, Region};
pub use self::facades::deployment::{CharmOrigin, Deployment, Refresh};
pub use self::facades::history::TaskFilter;
pub use self::facades::machines::ManualHost;
pub use self::facades::model_config::ModelSetting;
pub use self::facades::models::{ModelSummary, NewModel, Removal, StorageItem};
pub use self::facades::offers::Offer;
pub use self::facades::resources::{Image, Resource, ResourceSpec, Resources};
pub use self::facades::secrets::Secret;
pub use self::facades::storage::LastingStorage;
pub use self::facades::units::UnitRemoval;
pub use self::refusal::Refusal;
pub use self::snapshots::Snapshots;
