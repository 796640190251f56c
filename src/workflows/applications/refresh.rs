//! RefreshApplication: another charm, or other resources, for an application that runs.

use std::collections::BTreeMap;

use formats::directives::StorageRequest;
use formats::names::Base;
use formats::{bundle, values};
use juju::AddedCharm;
use juju::status::Status;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::config::TRUST;
use super::{ApplicationRef, Change};
use crate::deployment::{Source, invalid_source};
use crate::engine::Operation;
use crate::failure::Failure;
use crate::inventory::workloads::{Application, Resources, SentResource, Units};
use crate::proto::{RefreshApplicationResult, outcome};
use crate::readiness::confirmation::{confirm, missing_unless};
use crate::readiness::{Expectations, WaitSettings};
use crate::redaction::Redactor;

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
    pub extras: RefreshExtras,
    pub wait: WaitSettings,
}

#[derive(Serialize, Deserialize)]
pub struct RefreshApplication {
    successor: Successor,
    options: Map<String, Value>,
    resources: Resources,
    force_units: bool,
    #[serde(default)]
    extras: RefreshExtras,
    wait: WaitSettings,
}

#[derive(Default, Serialize, Deserialize)]
pub struct RefreshExtras {
    pub base: Option<Base>,
    /// Directives for the stores that the new charm adds.
    pub storage: BTreeMap<String, StorageRequest>,
    pub trust: Option<bool>,
    /// Passes over the charm's bases and `assumes`.
    pub force: bool,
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

impl Change for RefreshApplication {
    const KIND: &'static str = "RefreshApplication";
    type Request = RefreshRequest;

    async fn plan(target: &ApplicationRef<'_>, request: RefreshRequest) -> Result<Self, Failure> {
        let RefreshRequest {
            source,
            channel,
            revision,
            config: mut options,
            resources,
            force_units,
            keep_charm,
            extras,
            wait,
        } = request;
        target.require().await?;
        let current = target.model.charm_of(target.name).await?;
        let (lone, local) = match source {
            Some(source) => source
                .load_charm(target.context.suppliers(None))
                .await
                .map(|(lone, local)| (Some(lone), local))?,
            None => (None, None),
        };
        let successor = if let (Some(lone), Some(local)) = (lone, &local) {
            let base = extras.base.clone().or(current.base());
            let wanted = bundle::Application {
                base: base.clone().filter(|_| !extras.force),
                units: 0,
                options,
                ..lone
            };
            options = Application::check(&wanted, Some(local))
                .map_err(|problem| {
                    invalid_source(format!("application {}: {problem}", target.name))
                })?
                .options;
            // Only Juju 2.9 reads an upload's base, and it keeps the application's own.
            let base = base.unwrap_or_else(|| Base::new("ubuntu", "22.04"));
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
                target.name
            );
            return Err(Failure::invalid_field("source", problem));
        };
        options.retain(|_, value| !value.is_null());

        let charm = local.as_ref().map(|local| &local.charm);
        let resources = Resources::keep(resources, charm, &target.context.artifacts).await?;
        if let Some(local) = local {
            target.context.artifacts.keep(&local.zip).await?;
        }
        Ok(Self { successor, options, resources, force_units, extras, wait })
    }

    async fn run(
        &self,
        operation: &Operation,
        target: &ApplicationRef<'_>,
    ) -> Result<outcome::Result, Failure> {
        let passwords: Vec<Value> = self.resources.passwords().collect();
        let redactor = &Redactor::among(self.options.values().chain(&passwords));
        let (previous_url, charm) =
            operation.remember(ADD_CHARM, self.add_charm(operation, target, redactor)).await?;
        let note = |expected: &mut Expectations, status: &Status| {
            expected.refresh(status, target.name, !self.resources.is_empty(), self.force_units);
        };
        let mut expectations = target.expect(operation, "expect upgrade-charm", note).await?;
        self.set_charm(operation, target, &charm, redactor).await?;
        target.deployer(operation, redactor)?.confirm_charm(target.name, &charm.url).await?;
        if let Some(base) = &self.extras.base {
            let shown = || async { Ok(target.model.charm_of(target.name).await?.base()) };
            let missing = || async {
                Ok(missing_unless(shown().await?.as_ref() == Some(base), format!("base {base}")))
            };
            confirm(operation, missing).await?;
        }
        let mut options = self.options.clone();
        options.extend(self.extras.trust.map(|trust| (TRUST.to_owned(), trust.into())));
        if !options.is_empty() {
            let configured = target.configure(operation, &options, &[], redactor).await;
            let refreshed = |failure: Failure| failure.noting(format!("It now runs {}", charm.url));
            expectations.extend(configured.map_err(refreshed)?);
        }
        target
            .await_ready(operation, Units::AtLeast(0), &expectations, &self.wait, redactor)
            .await?;
        Ok(outcome::Result::RefreshApplication(RefreshApplicationResult {
            application: target.name.to_owned(),
            charm: target.charm(&*target.status(operation).await?),
            previous_url,
        }))
    }
}

impl RefreshApplication {
    /// Gives the old charm's URL and the new charm.
    async fn add_charm(
        &self,
        operation: &Operation,
        target: &ApplicationRef<'_>,
        redactor: &Redactor,
    ) -> Result<(String, AddedCharm), Failure> {
        let (model, deployer) = (&target.model, target.deployer(operation, redactor)?);
        let current = match self.successor {
            Successor::Local { .. } => operation.retry_read(|| model.charm_of(target.name)).await?,
            _ => operation.retry_read(|| model.downloaded_charm_of(target.name)).await?,
        };
        let previous_url = current.url.clone();
        let current = self.extras.base.iter().fold(current, AddedCharm::on_base);
        let successor = match &self.successor {
            Successor::Local { name, artifact, base } => {
                current.replaced_by_upload(deployer.upload(name, artifact, base).await?)
            }
            Successor::Charmhub { channel, revision } => operation
                .retry_write(|| model.add_successor(&current, channel.as_deref(), *revision))
                .await
                .map_err(|error| deployer.failure("find the new charm", error))?,
            Successor::Same => current,
        };
        self.check_options(operation, target, &successor).await?;
        Ok((previous_url, successor))
    }

    /// Checks the options before the refresh, since they are set only after the charm has changed.
    async fn check_options(
        &self,
        operation: &Operation,
        target: &ApplicationRef<'_>,
        charm: &AddedCharm,
    ) -> Result<(), Failure> {
        if self.options.is_empty() {
            return Ok(());
        }
        let declared = operation.retry_read(|| target.model.charm_options(&charm.url)).await?;
        // Juju may not know the options until it has downloaded the charm.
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
        target: &ApplicationRef<'_>,
        charm: &AddedCharm,
        redactor: &Redactor,
    ) -> Result<(), Failure> {
        let refresh = juju::Refresh {
            application: target.name,
            charm,
            resources: &self.resources.for_upload(&target.context.artifacts).await?,
            keeps_resources: matches!(self.successor, Successor::Same),
            storage: &self.extras.storage,
            force: self.extras.force,
            force_units: self.force_units,
        };
        let doing = format!("refreshing {} to {}", target.name, charm.url);
        target.apply(operation, &doing, redactor, || target.model.refresh(&refresh)).await
    }
}
