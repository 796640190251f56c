//! DeployApplication: one charm, into a model that exists.

use std::collections::BTreeMap;

use formats::charm::Charm;
use formats::constraints::Constraints;
use formats::directives::{StorageRequest, UnitPlacement};
use formats::names::Base;
use formats::{bundle, listing};
use juju::status::Status;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::site::check_placement;
use super::{Change, Site};
use crate::failure::{Failure, Reason};
use crate::operations::{Operation, Update};
use crate::proto::{DeployApplicationResult, outcome};
use crate::workflows::confirmation::{confirm, unless};
use crate::workflows::deployment::{
    Application, Resources, SentResource, Source, Workload, invalid_source,
};
use crate::workflows::readiness::{self, Expectations, WaitSettings};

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
    pub wait: WaitSettings,
}

#[derive(Serialize, Deserialize)]
pub struct Deploy {
    workload: Workload,
    placement: Vec<UnitPlacement>,
    wait: WaitSettings,
}

impl Change for Deploy {
    const KIND: &'static str = "DeployApplication";
    type Request = DeployRequest;

    async fn plan(site: &Site<'_>, request: DeployRequest) -> Result<Self, Failure> {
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
            wait,
        } = request;
        let status = site.model.status().await?;
        require_free(&status, site.name)?;

        let (lone, local) = source.load_charm(site.suppliers()).await?;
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
        let mut application = Application::check(&wanted, local.as_ref())
            .map_err(|problem| invalid_source(format!("application {}: {problem}", site.name)))?;
        check_placement(&status, &placement, wanted.units)?;
        let charm = local.as_ref().map(|local| &local.charm);
        if let Some(charm) = charm {
            check_needs(charm, &status, &constraints, &storage, &resources)?;
        }

        application.resources = Resources::keep(resources, charm, site.artifacts).await?;
        application.provisions = bundle::Provisions { constraints, storage, ..Default::default() };
        if let Some(local) = local {
            site.artifacts.keep(&local.sha256, local.zip).await?;
        }
        Ok(Self { workload: Workload::of_one(site.name.to_owned(), application), placement, wait })
    }

    async fn run(
        &self,
        operation: &Operation,
        site: &Site<'_>,
    ) -> Result<outcome::Result, Failure> {
        let Self { workload, placement, wait } = self;
        let (secrets, mut goal) = (&Workload::secrets([workload]), workload.goal(&wait.accept));
        let deployer = site.deployer(operation, secrets);
        for (name, application) in &workload.applications {
            let step = format!("deploy {name}");
            if !operation.has_begun(&step) {
                operation.commit(Update::new().headline(format!("deploying {name}"))).await;
            }
            deployer.deploy(&step, name, application, application.units, placement).await?;
            confirm(operation, || dropped_settings(site, application)).await?;
        }
        deployer.excuse_subordinates(workload, &mut goal).await?;
        if !wait.skip {
            readiness::wait(operation, &site.model, &goal, &Expectations::default(), wait, secrets)
                .await?;
        }
        let status = site.status(operation).await?;
        Ok(outcome::Result::DeployApplication(DeployApplicationResult {
            application: site.name.to_owned(),
            charm: site.charm(&status),
            units: site.units(&status),
        }))
    }
}

/// What the deployment took along, and the application does not show.
async fn dropped_settings(
    site: &Site<'_>,
    wanted: &Application,
) -> Result<Vec<String>, juju::Error> {
    let config = site.model.application_config(site.name).await?;
    let options = config.lacking(&wanted.options).into_iter().map(|key| format!("option {key}"));
    let constraints = wanted.provisions.constraints.0.iter();
    let constraints =
        constraints.filter(|(key, value)| config.constraints.0.get(*key) != Some(value));
    let constraints = constraints.map(|(key, _)| format!("constraint {key}"));
    Ok(options
        .chain(constraints)
        .chain(unless(config.is_trusted() == wanted.trust, "trust"))
        .collect())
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
