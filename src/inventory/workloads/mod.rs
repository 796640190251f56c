//! What is wanted in a model: a bundle that has been checked against its local charms.
//!
//! Revisions and plans store these types, so each new field needs a default.

mod change;
mod export;
mod footprint;
mod goal;
mod overrides;
mod resources;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use formats::bundle::{CharmhubCharm, Endpoint, Machine, Parameters, Provisions};
use formats::charm::Platform;
use formats::listing;
use formats::names::Base;
use formats::offer_url::OfferUrl;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::change::{Action, Change};
pub use self::footprint::{Footprint, Uploads};
pub use self::goal::{Goal, Units};
pub use self::overrides::{KeptOverlay, Overrides};
pub use self::resources::{Resources, SentResource};
use crate::failure::{Failure, Reason};
use crate::redaction::Redactor;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub applications: BTreeMap<String, Application>,
    pub machines: BTreeMap<String, Machine>,
    pub relations: BTreeSet<[Endpoint; 2]>,
    pub saas: BTreeMap<String, OfferUrl>,
    pub needs_kubernetes: bool,
    pub warnings: Vec<String>,
    /// Unknown for a revision from a version that did not keep them.
    pub overrides: Option<Overrides>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Application {
    pub charm: Charm,
    pub base: Option<Base>,
    pub units: u32,
    pub options: Map<String, Value>,
    pub trust: bool,
    pub resources: Resources,
    pub provisions: Provisions,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Charm {
    Local {
        name: String,
        artifact: String,
        platforms: Vec<Platform>,
    },
    Charmhub(CharmhubCharm),
    /// A charm that somebody else uploaded, so that only the controller has it.
    InModel {
        url: String,
    },
}

impl Workload {
    pub fn of_one(name: String, application: Application) -> Self {
        Self { applications: [(name, application)].into(), ..Self::default() }
    }

    /// Applies parameters to a workload whose source is not at hand. The controller checks the
    /// options.
    pub fn amend(&mut self, parameters: BTreeMap<String, Parameters>) -> Result<(), Failure> {
        let known = listing(self.applications.keys());
        if let Some(overrides) = &mut self.overrides {
            overrides.add_parameters(parameters.clone());
        }
        for (name, Parameters { config, scale }) in parameters {
            let refuse = |problem| Failure::invalid_field("parameters", problem);
            let application = self.applications.get_mut(&name).ok_or_else(|| {
                refuse(format!("the instance has no application {name:?} (it has: {known})"))
            })?;
            if config.contains_key("trust") {
                return Err(refuse(format!("{name}: `trust` is no option; set it in the source")));
            }
            application.options.extend(config);
            application.options.retain(|_, value| !value.is_null());
            application.units = scale.unwrap_or(application.units);
            application.provisions.placement.truncate(application.units as usize);
        }
        Ok(())
    }

    /// Refuses if any application asks for trust that it does not have already.
    pub fn require_no_new_trust(&self, has_it: impl Fn(&str) -> bool) -> Result<(), Failure> {
        let asking = self.applications.iter().filter(|(name, app)| app.trust && !has_it(name));
        let asking: Vec<&String> = asking.map(|(name, _)| name).collect();
        if asking.is_empty() {
            return Ok(());
        }
        Err(Reason::TrustRequired.because(format!(
            "these applications ask for the cloud's credential: {}; consent with `trust`, or \
             remove it from the bundle",
            listing(asking)
        )))
    }

    pub fn goal(&self, accept: &[String]) -> Goal {
        let units =
            self.applications.iter().map(|(name, app)| (name.clone(), Units::AtLeast(app.units)));
        Goal {
            units: units.collect(),
            relations: self.relations.iter().cloned().collect(),
            accept: accept.to_vec(),
        }
    }

    pub fn artifacts(&self) -> BTreeSet<&str> {
        let applications = self.applications.values();
        applications.flat_map(|app| app.resources.artifacts().chain(app.charm.artifact())).collect()
    }

    /// A redactor for these workloads' option values and resource passwords.
    pub fn redactor<'a>(workloads: impl IntoIterator<Item = &'a Self>) -> Redactor {
        let applications: Vec<_> =
            workloads.into_iter().flat_map(|workload| workload.applications.values()).collect();
        let passwords: Vec<Value> =
            applications.iter().flat_map(|app| app.resources.passwords()).collect();
        Redactor::among(applications.iter().flat_map(|app| app.options.values()).chain(&passwords))
    }
}

impl Charm {
    /// The platforms that a local charm names. Other charms give none.
    pub fn platforms(&self) -> &[Platform] {
        match self {
            Self::Local { platforms, .. } => platforms,
            Self::Charmhub(_) | Self::InModel { .. } => &[],
        }
    }

    pub fn artifact(&self) -> Option<&str> {
        match self {
            Self::Local { artifact, .. } => Some(artifact),
            Self::Charmhub(_) | Self::InModel { .. } => None,
        }
    }
}

impl fmt::Display for Charm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local { name, artifact, .. } => write!(f, "local {name} {artifact:.7}"),
            Self::InModel { url } => f.write_str(url),
            Self::Charmhub(CharmhubCharm { name, channel, revision }) => {
                write!(f, "ch:{name}")?;
                channel.iter().try_for_each(|channel| write!(f, " {channel}"))?;
                revision.iter().try_for_each(|revision| write!(f, " revision {revision}"))
            }
        }
    }
}
