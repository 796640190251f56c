//! DeployApplication: one charm, into a model that exists.

use std::collections::BTreeMap;

use formats::charm::Charm;
use formats::constraints::Constraints;
use formats::directives::{StorageRequest, UnitPlacement};
use formats::names::Base;
use formats::{bundle, listing};
use juju::DeployExtras;
use juju::status::Status;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::bindings::require_spaces;
use super::reference::check_placement;
use super::{ApplicationRef, Change};
use crate::deployment::{Source, invalid_source};
use crate::engine::{Operation, Update};
use crate::failure::{Failure, Reason};
use crate::inventory::workloads::{Application, Resources, SentResource, Workload};
use crate::proto::{DeployApplicationResult, outcome};
use crate::readiness::confirmation::{confirm, missing_unless};
use crate::readiness::{Expectations, WaitSettings};
use crate::workflows::storage;

pub struct DeployRequest {
    pub source: Source,
    pub base: Option<Base>,
    pub units: Option<u32>,
    pub config: Map<String, Value>,
    pub constraints: Constraints,
    pub placement: Vec<UnitPlacement>,
    pub storage: BTreeMap<String, StorageRequest>,
    pub resources: BTreeMap<String, SentResource>,
    pub trust: bool,
    pub bindings: BTreeMap<String, String>,
    pub extras: DeployExtras,
    pub wait: WaitSettings,
}

#[derive(Serialize, Deserialize)]
pub struct DeployApplication {
    workload: Workload,
    placement: Vec<UnitPlacement>,
    #[serde(default)]
    extras: DeployExtras,
    wait: WaitSettings,
}

impl Change for DeployApplication {
    const KIND: &'static str = "DeployApplication";
    type Request = DeployRequest;

    async fn plan(target: &ApplicationRef<'_>, request: DeployRequest) -> Result<Self, Failure> {
        let DeployRequest {
            source,
            base,
            units,
            config,
            constraints,
            placement,
            storage,
            resources,
            trust,
            bindings,
            extras,
            wait,
        } = request;
        let status = target.model.status().await?;
        require_free(&status, target.name)?;

        let (lone, local) = source.load_charm(target.context.suppliers(None)).await?;
        if base.is_some() && lone.base.is_some() && base != lone.base {
            return Err(Failure::invalid_field("base", "it differs from the source's; set one"));
        }
        let wanted = bundle::Application {
            base: base.or(lone.base),
            units: units.unwrap_or(lone.units),
            options: config,
            trust,
            ..lone
        };
        // With force, the charm is not held to the base.
        let forced_base = wanted.base.clone().filter(|_| extras.force);
        let wanted = bundle::Application { base: wanted.base.filter(|_| !extras.force), ..wanted };
        let mut application = Application::check(&wanted, local.as_ref())
            .map_err(|problem| invalid_source(format!("application {}: {problem}", target.name)))?;
        application.base = forced_base.or(application.base);
        check_placement(&status, &placement, wanted.units)?;
        require_spaces(&target.model, &bindings).await?;
        check_attachments(target, &extras.attach_storage, wanted.units).await?;
        let charm = local.as_ref().map(|local| &local.charm);
        if let Some(charm) = charm {
            check_needs(charm, &status, &constraints, &storage, &resources)?;
        }

        application.resources =
            Resources::keep(resources, charm, &target.context.artifacts).await?;
        application.provisions =
            bundle::Provisions { constraints, storage, bindings, ..Default::default() };
        if let Some(local) = local {
            target.context.artifacts.keep(&local.zip).await?;
        }
        Ok(Self {
            workload: Workload::of_one(target.name.to_owned(), application),
            placement,
            extras,
            wait,
        })
    }

    async fn run(
        &self,
        operation: &Operation,
        target: &ApplicationRef<'_>,
    ) -> Result<outcome::Result, Failure> {
        let Self { workload, placement, extras, wait } = self;
        let (redactor, mut goal) = (&Workload::redactor([workload]), workload.goal(&wait.accept));
        let mut deployer = target.deployer(operation, redactor)?;
        deployer.extras = extras.clone();
        for (name, application) in &workload.applications {
            let step = format!("deploy {name}");
            if !operation.has_begun(&step) {
                for id in &extras.attach_storage {
                    storage::until_free(operation, &target.model, id).await?;
                }
                operation.commit(Update::new().headline(format!("deploying {name}"))).await;
            }
            deployer.deploy(&step, name, application, application.units, placement).await?;
            confirm(operation, || dropped_settings(target, application)).await?;
            confirm(operation, || target.missing_bindings(&application.provisions.bindings))
                .await?;
        }
        deployer.expect_no_subordinate_units(workload, &mut goal).await?;
        deployer.await_ready(&goal, &Expectations::default(), wait).await?;
        let status = target.status(operation).await?;
        Ok(outcome::Result::DeployApplication(DeployApplicationResult {
            application: target.name.to_owned(),
            charm: target.charm(&status),
            units: target.units(&status),
        }))
    }
}

/// The settings that were sent with the deployment, and that the application does not show.
async fn dropped_settings(
    target: &ApplicationRef<'_>,
    wanted: &Application,
) -> Result<Vec<String>, juju::Error> {
    let config = target.model.application_config(target.name).await?;
    let options = config.lacking(&wanted.options).into_iter().map(|key| format!("option {key}"));
    let constraints = wanted.provisions.constraints.0.iter();
    let constraints =
        constraints.filter(|(key, value)| config.constraints.0.get(*key) != Some(value));
    let constraints = constraints.map(|(key, _)| format!("constraint {key}"));
    Ok(options
        .chain(constraints)
        .chain(missing_unless(config.is_trusted() == wanted.trust, "trust"))
        .collect())
}

async fn check_attachments(
    target: &ApplicationRef<'_>,
    ids: &[String],
    units: u32,
) -> Result<(), Failure> {
    const FIELD: &str = "attach_storage";
    if !ids.is_empty() && units != 1 {
        return Err(Failure::invalid_field(FIELD, "it needs exactly one unit"));
    }
    for id in ids {
        if let Some(unit) =
            storage::find(&target.model, id).await.map_err(|it| it.in_field(FIELD))?.unit
        {
            return Err(Failure::invalid_field(
                FIELD,
                format!("{id} is attached to {unit}; detach it first"),
            ));
        }
    }
    Ok(())
}

fn require_free(status: &Status, name: &str) -> Result<(), Failure> {
    let remedy = match status.applications.get(name) {
        None => return Ok(()),
        Some(existing) if existing.is_alive() => "refresh it, or choose another name",
        Some(_) => "it is being removed, so wait until it is gone",
    };
    let message = format!("model {} has an application {name}; {remedy}", status.model.name);
    Err(Reason::ApplicationExists.because(message).in_field("application"))
}

fn check_needs(
    charm: &Charm,
    status: &Status,
    constraints: &Constraints,
    storage: &BTreeMap<String, StorageRequest>,
    resources: &BTreeMap<String, SentResource>,
) -> Result<(), Failure> {
    if charm.needs_kubernetes && !status.model.is_kubernetes() {
        let message = format!(
            "charm {} needs Kubernetes, and model {} is on machines",
            charm.name, status.model.name
        );
        return Err(Reason::CloudUnsuitable.because(message));
    }
    if charm.subordinate && !constraints.is_empty() {
        return Err(Failure::invalid_field("constraints", "a subordinate takes none"));
    }
    if let Some(name) = storage.keys().find(|name| !charm.stores.contains(name)) {
        let problem =
            format!("the charm has no store {name:?} (it has: {})", listing(&charm.stores));
        return Err(Failure::invalid_field("storage", problem));
    }
    let missing: Vec<_> =
        charm.resources.keys().filter(|name| !resources.contains_key(*name)).collect();
    if !missing.is_empty() {
        let problem = format!("a local charm needs all of its own, so add: {}", listing(missing));
        return Err(Failure::invalid_field("resources", problem));
    }
    Ok(())
}
