//! Checks a bundle against its local charms, and so makes a workload of it.

use std::collections::BTreeMap;

use formats::bundle::CharmSource;
use formats::{bundle, fit, values};

use super::source;
use super::source::{Loaded, LocalCharm};
use crate::failure::Failure;
use crate::inventory::artifacts::Artifacts;
use crate::inventory::workloads::{Application, Charm, Resources, Workload};

impl Workload {
    /// Reports all of a bundle's problems at once, or else stores the charms and files that it
    /// needs.
    pub async fn admit(loaded: Loaded, artifacts: &Artifacts) -> Result<Self, Failure> {
        let mut workload = Self::check(&loaded)?;
        let mut files = BTreeMap::new();
        for (path, content) in &loaded.files {
            files.insert(path.clone(), artifacts.keep_file(content).await?);
        }
        for (name, application) in &mut workload.applications {
            let Some(named) = loaded.bundle.applications.get(name) else { continue };
            let sent = Resources::named(&named.resources, &files);
            application.resources = Resources::keep(sent, None, artifacts).await?;
        }
        for local in loaded.charms.values() {
            artifacts.keep(&local.zip).await?;
        }
        Ok(workload)
    }

    fn check(loaded: &Loaded) -> Result<Self, Failure> {
        let Loaded { bundle, charms, .. } = loaded;
        let local = |name: &str| loaded.charm_of(name);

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
            // Only the controller knows whether a Charmhub charm is a subordinate, but a
            // subordinate is always related.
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
            overrides: Some(loaded.overrides.clone()),
        })
    }
}

impl Application {
    /// Checks an application against its charm. Its resources are left for [`Resources::keep`].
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
