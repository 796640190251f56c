//! What will be deployed: a bundle that has been checked against its local charms.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::resources::Resources;
use super::source::{self, Loaded, LocalCharm};
use crate::failure::{Failure, Reason};
use crate::formats::bundle::{self, CharmSource, CharmhubCharm, Endpoint};
use crate::formats::charm::Platform;
use crate::formats::constraints::Constraints;
use crate::formats::directives::{StorageRequest, UnitPlacement};
use crate::formats::names::Base;
use crate::formats::{fit, listing, values};
use crate::workflows::readiness::{Goal, Units, WaitSettings};
use crate::workflows::redaction::Secrets;

#[derive(Serialize, Deserialize)]
pub struct Workload {
    pub applications: BTreeMap<String, Application>,
    pub relations: Vec<[Endpoint; 2]>,
    pub needs_kubernetes: bool,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Application {
    pub charm: Charm,
    pub base: Option<Base>,
    pub units: u32,
    pub options: Map<String, Value>,
    pub trust: bool,
    #[serde(default)]
    pub provisions: Provisions,
}

/// What an application gets from the cloud and from the caller, beyond its charm and config.
#[derive(Default, Serialize, Deserialize)]
pub struct Provisions {
    pub constraints: Constraints,
    pub placement: Vec<UnitPlacement>,
    pub storage: BTreeMap<String, StorageRequest>,
    pub resources: Resources,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Charm {
    Local { name: String, artifact: String, platforms: Vec<Platform> },
    Charmhub(CharmhubCharm),
}

impl Workload {
    /// Reports all that is wrong at once.
    pub fn check(loaded: &Loaded, trust_consented: bool) -> Result<Self, Failure> {
        let Loaded { bundle, charms, .. } = loaded;
        let local = |name: &str| match &bundle.applications.get(name)?.charm {
            CharmSource::Local(path) => charms.get(path),
            CharmSource::Charmhub(_) => None,
        };

        let mut findings = Vec::new();
        let mut applications = BTreeMap::new();
        for (name, application) in &bundle.applications {
            if let Some(local) = local(name).filter(|local| !local.charm.resources.is_empty()) {
                findings.push(format!(
                    "application {name}: its local charm declares resources ({}), which only \
                     DeployApplication can give",
                    listing(local.charm.resources.keys())
                ));
            }
            match Application::check(application, local(name)) {
                Ok(checked) => drop(applications.insert(name.clone(), checked)),
                Err(problem) => findings.push(format!("application {name}: {problem}")),
            }
        }
        for ends @ [first, second] in &bundle.relations {
            let charms =
                [first, second].map(|end| local(&end.application).map(|local| &local.charm));
            if let Err(problem) = fit::check_relation(ends, charms) {
                findings.push(format!("relation [{first}, {second}]: {problem}"));
            }
        }
        if !findings.is_empty() {
            return Err(source::invalid(findings.join("; ")));
        }

        let asking: Vec<&String> =
            applications.iter().filter(|(_, a)| a.trust).map(|(name, _)| name).collect();
        if !asking.is_empty() && !trust_consented {
            let message = format!(
                "these applications ask for the cloud's credential: {}; consent with `trust`, or \
                 remove it from the bundle",
                listing(asking)
            );
            return Err(Reason::TrustRequired.because(message));
        }
        let idle = applications.iter().filter(|(name, application)| {
            let is_related = bundle.relations.iter().flatten().any(|end| end.application == **name);
            // Only the controller knows whether a store charm is a subordinate, but one is always related.
            application.units == 0
                && local(name).map_or(!is_related, |local| !local.charm.subordinate)
        });
        let idle = idle.map(|(name, _)| {
            format!(
                "{name} gets no units, so nothing of it will run; give it `num_units` or `scale`"
            )
        });
        let warnings = bundle.warnings.iter().cloned().chain(idle).collect();
        Ok(Self {
            applications,
            relations: bundle.relations.clone(),
            needs_kubernetes: bundle.kubernetes
                || charms.values().any(|local| local.charm.needs_kubernetes),
            warnings,
        })
    }

    pub fn of_one(name: String, application: Application) -> Self {
        let applications = [(name, application)].into();
        Self { applications, relations: Vec::new(), needs_kubernetes: false, warnings: Vec::new() }
    }

    pub fn goal(&self, wait: &WaitSettings) -> Goal {
        let units =
            self.applications.iter().map(|(name, it)| (name.clone(), Units::AtLeast(it.units)));
        Goal {
            units: units.collect(),
            relations: self.relations.clone(),
            accept: wait.accept.clone(),
        }
    }

    pub fn secrets(&self) -> Secrets {
        let applications = self.applications.values();
        let passwords: Vec<Value> =
            applications.clone().flat_map(|it| it.provisions.resources.passwords()).collect();
        Secrets::among(applications.flat_map(|it| it.options.values()).chain(&passwords))
    }
}

impl Application {
    pub fn check(wanted: &bundle::Application, local: Option<&LocalCharm>) -> Result<Self, String> {
        let mut options = wanted.options.clone();
        let charm = match (&wanted.charm, local) {
            (CharmSource::Charmhub(charm), _) => {
                // Only the controller knows this charm's options, and converts text to their types.
                options.retain(|_, value| !value.is_null());
                Charm::Charmhub(charm.clone())
            }
            (CharmSource::Local(_), Some(LocalCharm { charm, sha256, .. })) => {
                fit::check_application(wanted, charm)?;
                options =
                    values::options(&charm.options, options).map_err(|error| error.to_string())?;
                Charm::Local {
                    name: charm.name.clone(),
                    artifact: sha256.clone(),
                    platforms: charm.platforms.clone(),
                }
            }
            (CharmSource::Local(path), None) => {
                return Err(format!("its charm {path} was not sent"));
            }
        };
        Ok(Self {
            charm,
            base: wanted.base.clone(),
            units: wanted.units,
            options,
            trust: wanted.trust,
            provisions: Provisions::default(),
        })
    }
}
