//! An application: a charm, its settings, and how many units it should have.

use std::collections::{BTreeMap, BTreeSet};

use formats::names::Base;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Bag, Bindings, Code, Constraints, Lifecycle, Options, Resource, Status, StorageDefaults,
};
use crate::error::{Error, Result};

pub struct Application {
    pub name: String,
    pub code: Code,
    pub origin: Origin,
    /// Counts the changes of charm or resources, each of which a unit takes as an upgrade.
    pub charm_version: u64,
    /// Whether units in error take the new charm too.
    pub force_units: bool,
    pub options: Options,
    /// Agents compare this, so a change that is undone before they look causes no hook.
    pub config_hash: u64,
    pub constraints: Constraints,
    pub bindings: Bindings,
    pub storage: BTreeMap<String, StorageDirective>,
    pub storage_defaults: StorageDefaults,
    /// The detached storage that the first unit takes in place of new.
    pub inherited_storage: Vec<String>,
    pub resources: BTreeMap<String, Resource>,
    /// By endpoint, where the empty name stands for all.
    pub exposed: BTreeMap<String, Exposure>,
    /// Zero on machines, where units are added one by one.
    pub scale: usize,
    pub lifecycle: Lifecycle,
    /// Whether the application's removal also destroys its storage.
    pub destroys_storage: bool,
    pub leader: Option<String>,
    pub leader_settings: Bag,
    /// The application status that the leader set, if any.
    pub status: Option<Status>,
    pub created: Timestamp,
}

/// Where a charm came from, and what it runs on.
#[derive(Clone)]
pub struct Origin {
    pub url: String,
    /// Empty for a local charm.
    pub channel: String,
    pub base: Base,
    pub architecture: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct StorageDirective {
    pub pool: String,
    /// In MiB.
    pub size: u64,
    pub count: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Exposure {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub expose_to_spaces: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub expose_to_cidrs: BTreeSet<String>,
}

impl Application {
    pub fn new(name: &str, code: Code, origin: Origin, options: Options) -> Self {
        Self {
            name: name.to_owned(),
            code,
            origin,
            charm_version: 0,
            force_units: false,
            config_hash: options.hash(),
            options,
            constraints: Constraints::default(),
            bindings: Bindings::default(),
            storage: BTreeMap::new(),
            storage_defaults: StorageDefaults::default(),
            inherited_storage: Vec::new(),
            resources: BTreeMap::new(),
            exposed: BTreeMap::new(),
            scale: 0,
            lifecycle: Lifecycle::default(),
            destroys_storage: false,
            leader: None,
            leader_settings: Bag::default(),
            status: None,
            created: Timestamp::now(),
        }
    }

    pub fn is_subordinate(&self) -> bool {
        self.code.is_subordinate()
    }

    pub fn check_alive(&self) -> Result<()> {
        match self.lifecycle.is_alive() {
            true => Ok(()),
            false => Err(Error::new(format!("application {:?} is not alive", self.name))),
        }
    }

    pub fn configure(&mut self, options: Options) {
        (self.config_hash, self.options) = (options.hash(), options);
    }

    /// Kubernetes is asked for no pod while the name of an image is missing.
    pub fn lacks_image(&self) -> bool {
        self.resources.values().any(Resource::is_blank_image)
    }
}

impl Origin {
    pub fn is_local(&self) -> bool {
        self.url.starts_with("local:")
    }

    pub fn revision(&self) -> Option<u32> {
        revision_in(&self.url)
    }
}

pub fn revision_in(charm_url: &str) -> Option<u32> {
    charm_url.rsplit_once('-')?.1.parse().ok()
}
