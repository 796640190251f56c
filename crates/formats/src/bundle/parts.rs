//! What a bundle asks for, once its documents have been merged and checked.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::constraints::Constraints;
use crate::directives::{DeviceRequest, StorageRequest};
use crate::names::Base;

/// What an application gets from the cloud and the model, beyond its charm and config.
///
/// This struct is serialised into stored revisions, so each field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Provisions {
    pub constraints: Constraints,
    /// One placement for each unit. The list is empty if every unit gets a new machine.
    pub placement: Vec<Placement>,
    pub storage: BTreeMap<String, StorageRequest>,
    pub devices: BTreeMap<String, DeviceRequest>,
    /// Spaces by endpoint. The empty name gives the default.
    pub bindings: BTreeMap<String, String>,
    /// Audiences by endpoint. The empty name means all endpoints, and is what `expose: true` sets.
    pub exposure: BTreeMap<String, Audience>,
    pub annotations: BTreeMap<String, String>,
    pub offers: BTreeMap<String, Offer>,
}

/// Where one unit goes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// `lxd` or `kvm`, for a new container on the host.
    pub container: Option<String>,
    pub host: Host,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Host {
    #[default]
    New,
    /// One of the bundle's `machines`, by its key there.
    Machine(String),
    /// The machine of one of the bundle's units. `index` is below that application's count.
    Unit { application: String, index: u32 },
}

/// Who may reach an exposed endpoint. With neither list, anyone may.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Audience {
    pub cidrs: BTreeSet<String>,
    pub spaces: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offer {
    pub endpoints: BTreeSet<String>,
    /// `read`, `consume` or `admin`, by user.
    pub acl: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub base: Option<Base>,
    pub constraints: Constraints,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Resource {
    /// A revision of the resource on Charmhub.
    Revision(u32),
    /// A file that the caller sent, by the path that `Loaded::files` has it under.
    File(String),
    /// An OCI image's address.
    Image(String),
}
