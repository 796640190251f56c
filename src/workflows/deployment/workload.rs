//! What is wanted in a model: a bundle that has been checked against its local charms.
//!
//! Revisions store it, so each new field needs a default.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use formats::bundle::{self, CharmSource, CharmhubCharm, Endpoint, Machine, Provisions};
use formats::charm::Platform;
use formats::names::Base;
use formats::offer_url::OfferUrl;
use formats::{fit, listing, values};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::resources::Resources;
use super::source::{self, Loaded, LocalCharm, Parameters};
use crate::failure::{Failure, Reason};
use crate::workflows::artifacts::Artifacts;
use crate::workflows::readiness::{Goal, Units};
use crate::workflows::redaction::Secrets;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub applications: BTreeMap<String, Application>,
    pub machines: BTreeMap<String, Machine>,
    pub relations: BTreeSet<[Endpoint; 2]>,
    pub saas: BTreeMap<String, OfferUrl>,
    pub needs_kubernetes: bool,
    pub warnings: Vec<String>,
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
    /// One that somebody else uploaded, so that only the controller has it.
    InModel {
        url: String,
    },
}

impl Workload {
    /// Reports all that is wrong at once, or else stores the charms and files that it needs.
    pub async fn admit(loaded: Loaded, artifacts: &Artifacts) -> Result<Self, Failure> {
        let mut workload = Self::check(&loaded)?;
        for (name, application) in &mut workload.applications {
            let Some(named) = loaded.bundle.applications.get(name) else { continue };
            let sent = Resources::named(&named.resources, &loaded.files);
            application.resources = Resources::keep(sent, None, artifacts).await?;
        }
        for local in loaded.charms.into_values() {
            artifacts.keep(&local.sha256, local.zip).await?;
        }
        Ok(workload)
    }

    fn check(loaded: &Loaded) -> Result<Self, Failure> {
        let Loaded { bundle, charms, .. } = loaded;
        let local = |name: &str| match &bundle.applications.get(name)?.charm {
            CharmSource::Local(path) => charms.get(path),
            CharmSource::Charmhub(_) => None,
        };

        let mut findings = Vec::new();
        let mut applications = BTreeMap::new();
        for (name, application) in &bundle.applications {
            let checked = local(name)
                .map_or(Ok(()), |local| fit::check_provisions(application, &local.charm))
                .and_then(|()| Application::check(application, local(name)));
            match checked {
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
            machines: bundle.machines.clone(),
            relations: bundle.relations.iter().cloned().collect(),
            saas: bundle.saas.clone(),
            needs_kubernetes: bundle.kubernetes
                || charms.values().any(|local| local.charm.needs_kubernetes),
            warnings,
        })
    }

    pub fn of_one(name: String, application: Application) -> Self {
        Self { applications: [(name, application)].into(), ..Self::default() }
    }

    /// For a workload whose source is not at hand. The controller checks the options.
    pub fn amend(&mut self, parameters: BTreeMap<String, Parameters>) -> Result<(), Failure> {
        let known = listing(self.applications.keys());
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
        let asking = self.applications.iter().filter(|(name, it)| it.trust && !has_it(name));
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
            self.applications.iter().map(|(name, it)| (name.clone(), Units::AtLeast(it.units)));
        Goal {
            units: units.collect(),
            relations: self.relations.iter().cloned().collect(),
            accept: accept.to_vec(),
        }
    }

    pub fn artifacts(&self) -> BTreeSet<&str> {
        let applications = self.applications.values();
        applications.flat_map(|it| it.resources.artifacts().chain(it.charm.artifact())).collect()
    }

    /// What must not be quoted while a model goes from one of these to another.
    pub fn secrets<'a>(workloads: impl IntoIterator<Item = &'a Self>) -> Secrets {
        let applications: Vec<_> =
            workloads.into_iter().flat_map(|it| it.applications.values()).collect();
        let passwords: Vec<Value> =
            applications.iter().flat_map(|it| it.resources.passwords()).collect();
        Secrets::among(applications.iter().flat_map(|it| it.options.values()).chain(&passwords))
    }
}

impl Application {
    /// Its resources are left for [`Resources::keep`].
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
            resources: Resources::default(),
            provisions: wanted.provisions.clone(),
        })
    }
}

impl Charm {
    /// Empty unless it is at hand and names them.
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
