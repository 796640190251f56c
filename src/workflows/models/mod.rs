//! Models: making, reading, configuring and destroying them.

mod config;
mod constraints;
mod create;
mod destroy;
mod reading;
mod ssh_keys;

use juju::ModelSummary;

pub use self::config::{SetModelConfig, SetModelConfigRequest};
pub use self::constraints::SetModelConstraints;
pub use self::create::{CreateModel, CreateModelRequest};
pub use self::destroy::{DestroyModel, DestroyModelRequest};
pub use self::reading::{check, config, list, log, status, watch};
pub use self::ssh_keys::{AddSshKeys, RemoveSshKeys, ssh_keys};
use crate::proto;

fn view(model: &ModelSummary) -> proto::Model {
    proto::Model {
        name: model.name.clone(),
        owner: model.owner().to_owned(),
        uuid: model.uuid.clone(),
        cloud: model.cloud().to_owned(),
        region: model.cloud_region.clone(),
        credential: model.credential_name(),
        kubernetes: model.is_kubernetes(),
        raw_state: model.status.status.clone(),
        message: model.status.info.clone(),
        dying: !model.is_alive(),
    }
}
