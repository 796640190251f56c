//! RefreshApplication: another charm, or other resources, for an application that runs.

use std::collections::BTreeMap;

use formats::names::Base;
use formats::{bundle, values};
use juju::AddedCharm;
use juju::status::Status;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Change, Site};
use crate::failure::Failure;
use crate::operations::{Operation, Step, Update};
use crate::proto::{RefreshApplicationResult, outcome};
use crate::workflows::deployment::{Application, Resources, SentResource, Source, invalid_source};
use crate::workflows::persistence::persist;
use crate::workflows::readiness::{Expectations, Units, WaitSettings};
use crate::workflows::redaction::Secrets;

const ADD_CHARM: &str = "add charm";

pub struct RefreshRequest {
    /// A local charm.
    pub source: Option<Source>,
    pub channel: Option<String>,
    pub revision: Option<u32>,
    pub config: Map<String, Value>,
    pub resources: BTreeMap<String, SentResource>,
    pub force_units: bool,
    pub keep_charm: bool,
    pub wait: WaitSettings,
}

#[derive(Serialize, Deserialize)]
pub struct Refresh {
    successor: Successor,
    options: Map<String, Value>,
    resources: Resources,
    force_units: bool,
    wait: WaitSettings,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Successor {
    Local {
        name: String,
        artifact: String,
        base: Base,
    },
    Charmhub {
        channel: Option<String>,
        revision: Option<u32>,
    },
    /// The charm stays, and only its resources change.
    Same,
}

impl Change for Refresh {
    const KIND: &'static str = "RefreshApplication";
    type Request = RefreshRequest;

    async fn plan(site: &Site<'_>, request: RefreshRequest) -> Result<Self, Failure> {
        let RefreshRequest {
            source,
            channel,
            revision,
            config: mut options,
            resources,
            force_units,
            keep_charm,
            wait,
        } = request;
        site.require().await?;
        let current = site.model.charm_of(site.name).await?;
        let (lone, local) = match source {
            Some(source) => source
                .load_charm(site.suppliers())
                .await
                .map(|(lone, local)| (Some(lone), local))?,
            None => (None, None),
        };
        let successor = if let (Some(lone), Some(local)) = (lone, &local) {
            let wanted = bundle::Application { base: current.base(), units: 0, options, ..lone };
            options = Application::check(&wanted, Some(local))
                .map_err(|problem| invalid_source(format!("application {}: {problem}", site.name)))?
                .options;
            // Only 2.9 reads an upload's base, and it keeps the application's own.
            let base = wanted.base.unwrap_or_else(|| Base::new("ubuntu", "22.04"));
            Successor::Local {
                name: local.charm.name.clone(),
                artifact: local.sha256.clone(),
                base,
            }
        } else if !current.is_local() && !keep_charm {
            Successor::Charmhub { channel, revision }
        } else if channel.is_none() && revision.is_none() && !resources.is_empty() {
            Successor::Same
        } else {
            let problem = format!(
                "{} runs a local charm, which has no channel or revisions; send the new one",
                site.name
            );
            return Err(Failure::invalid_field("source", problem));
        };
        options.retain(|_, value| !value.is_null());

        let charm = local.as_ref().map(|local| &local.charm);
        let resources = Resources::keep(resources, charm, site.artifacts).await?;
        if let Some(local) = local {
            site.artifacts.keep(&local.sha256, local.zip).await?;
        }
        Ok(Self { successor, options, resources, force_units, wait })
    }

    async fn run(
        &self,
        operation: &Operation,
        site: &Site<'_>,
    ) -> Result<outcome::Result, Failure> {
        let passwords: Vec<Value> = self.resources.passwords().collect();
        let secrets = &Secrets::among(self.options.values().chain(&passwords));
        let (previous_url, charm) = self.add_charm(operation, site, secrets).await?;
        let note = |expected: &mut Expectations, status: &Status| {
            expected.refresh(status, site.name, !self.resources.is_empty(), self.force_units);
        };
        let mut expectations = site.expect(operation, "expect upgrade-charm", note).await?;
        self.set_charm(operation, site, &charm, secrets).await?;
        site.deployer(operation, secrets).confirm_charm(site.name, &charm.url).await?;
        if !self.options.is_empty() {
            let configured = site.configure(operation, &self.options, &[], secrets).await;
            let refreshed = |failure: Failure| failure.noting(format!("It now runs {}", charm.url));
            expectations.extend(configured.map_err(refreshed)?);
        }
        site.await_ready(operation, Units::AtLeast(0), &expectations, &self.wait, secrets).await?;
        Ok(outcome::Result::RefreshApplication(RefreshApplicationResult {
            application: site.name.to_owned(),
            charm: site.charm(&*site.status(operation).await?),
            previous_url,
        }))
    }
}

impl Refresh {
    /// Gives the old charm's URL and the new charm, the same after a crash as before.
    async fn add_charm(
        &self,
        operation: &Operation,
        site: &Site<'_>,
        secrets: &Secrets,
    ) -> Result<(String, AddedCharm), Failure> {
        if let Step::Done(charms) = operation.step(ADD_CHARM) {
            return Ok(charms);
        }
        let (model, deployer) = (&site.model, site.deployer(operation, secrets));
        let current = match self.successor {
            Successor::Local { .. } => persist(operation, || model.charm_of(site.name)).await?,
            _ => persist(operation, || model.downloaded_charm_of(site.name)).await?,
        };
        let previous_url = current.url.clone();
        let successor = match &self.successor {
            Successor::Local { name, artifact, base } => {
                current.replaced_by_upload(deployer.upload(name, artifact, base).await?)
            }
            Successor::Charmhub { channel, revision } => {
                let add = || {
                    operation.shield(model.add_successor(&current, channel.as_deref(), *revision))
                };
                persist(operation, add)
                    .await
                    .map_err(|error| deployer.failure("find the new charm", error))?
            }
            Successor::Same => current,
        };
        self.check_options(operation, site, &successor).await?;
        let charms = (previous_url, successor);
        operation.commit(Update::new().done(ADD_CHARM, &charms)).await;
        Ok(charms)
    }

    /// The options are set after the charm, and one that it refuses must come to light before.
    async fn check_options(
        &self,
        operation: &Operation,
        site: &Site<'_>,
        charm: &AddedCharm,
    ) -> Result<(), Failure> {
        if self.options.is_empty() {
            return Ok(());
        }
        let declared = persist(operation, || site.model.charm_options(&charm.url)).await?;
        // Juju may not know them until it has downloaded the charm.
        if declared.is_empty() {
            return Ok(());
        }
        values::options(&declared, self.options.clone()).map(drop).map_err(|mismatches| {
            Failure::invalid_field("config", format!("charm {}: {mismatches}", charm.url))
        })
    }

    async fn set_charm(
        &self,
        operation: &Operation,
        site: &Site<'_>,
        charm: &AddedCharm,
        secrets: &Secrets,
    ) -> Result<(), Failure> {
        let refresh = juju::Refresh {
            application: site.name,
            charm,
            resources: &self.resources.read(site.artifacts).await?,
            keeps_resources: matches!(self.successor, Successor::Same),
            storage: &BTreeMap::new(),
            force_units: self.force_units,
        };
        let doing = format!("refreshing {} to {}", site.name, charm.url);
        site.apply(operation, &doing, secrets, || site.model.refresh(&refresh)).await
    }
}
