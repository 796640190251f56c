//! Deploying an application, and changing its charm.
//!
//! From 3.6 on, the controller resolves a Charmhub charm by itself in `DeployFromRepository`. For a
//! local charm, and on 2.9, the client adds the charm and its resources and then calls `Deploy`.

use std::collections::BTreeMap;

use formats::bundle::CharmhubCharm;
use formats::constraints::Constraints;
use formats::directives::{DeviceRequest, StorageRequest, UnitPlacement};
use formats::names::Base;
use formats::{fit, yaml};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::applications::APPLICATION;
use super::charms::{AddedCharm, wire_base};
use super::resources::{Resource, Resources};
use super::storage::tag_of;
use crate::session::Session;
use crate::wire::{Bulk, Empty, Method, or_default};
use crate::{Error, Model, Refusal};

const DEPLOY: Method = APPLICATION.method("Deploy");
const DEPLOY_FROM_REPOSITORY: Method = APPLICATION.method("DeployFromRepository");
const SET_CHARM: Method = APPLICATION.method("SetCharm");
/// The first version of the facade that has `DeployFromRepository`.
const WITH_REPOSITORY: u32 = 19;

pub struct Deployment<'a> {
    pub application: &'a str,
    pub charm: CharmOrigin<'a>,
    pub units: u32,
    pub options: &'a Map<String, Value>,
    pub trust: bool,
    pub constraints: &'a Constraints,
    pub placement: &'a [UnitPlacement],
    pub storage: &'a BTreeMap<String, StorageRequest>,
    pub devices: &'a BTreeMap<String, DeviceRequest>,
    pub bindings: &'a BTreeMap<String, String>,
    pub resources: &'a Resources,
    pub extras: &'a DeployExtras,
}

/// What only a deployment of one application can ask for.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DeployExtras {
    /// The ids of detached storage for the one new unit.
    pub attach_storage: Vec<String>,
    /// Passes over the charm's bases and `assumes`.
    pub force: bool,
}

pub enum CharmOrigin<'a> {
    /// A charm that [`Model::upload_charm`] has put on the controller.
    Uploaded { url: &'a str, base: &'a Base, architecture: &'a str },
    /// A charm that the controller downloads.
    Charmhub { charm: &'a CharmhubCharm, base: Option<&'a Base> },
}

pub struct Refresh<'a> {
    pub application: &'a str,
    pub charm: &'a AddedCharm,
    pub resources: &'a Resources,
    /// Whether Charmhub resources that are not in `resources` keep their revisions, instead of
    /// moving to the latest.
    pub keeps_resources: bool,
    /// Directives for the storage that the new charm adds.
    pub storage: &'a BTreeMap<String, StorageRequest>,
    /// Refreshes units that are in error, too. Juju 4 ignores it.
    pub force_units: bool,
    /// Passes over the charm's bases and `assumes`.
    pub force: bool,
}

impl Model {
    /// Makes the application. [`Self::finish_deployment`] must follow.
    pub async fn deploy(&self, deployment: &Deployment<'_>) -> Result<(), Error> {
        let session = self.link.session().await?;
        let charm = match deployment.charm {
            CharmOrigin::Uploaded { url, base, architecture } => {
                AddedCharm::uploaded(&session, url, base, architecture)?
            }
            CharmOrigin::Charmhub { charm, base } if has_repository(&session)? => {
                return self.deploy_from_repository(&session, deployment, charm, base).await;
            }
            CharmOrigin::Charmhub { charm, base } => {
                let architecture = self.architecture(deployment.constraints).await?;
                self.add_from_charmhub(&session, charm, base, &architecture).await?
            }
        };
        self.deploy_added(deployment, &charm).await
    }

    /// Uploads the resources that Juju takes only once the application exists. The
    /// call is idempotent.
    pub async fn finish_deployment(&self, deployment: &Deployment<'_>) -> Result<(), Error> {
        if matches!(deployment.charm, CharmOrigin::Charmhub { .. })
            && !deployment.resources.is_empty()
            && has_repository(&*self.link.session().await?)?
        {
            self.attach_resources(deployment.application, deployment.resources).await?;
        }
        Ok(())
    }

    /// Changes the application's charm. The call is safe to retry. Set options in a separate call,
    /// as Juju often drops those that are sent with a charm.
    pub async fn refresh(&self, refresh: &Refresh<'_>) -> Result<(), Error> {
        match self.set_charm(refresh).await {
            Err(error) if error.is(Refusal::is_charm_gone) && !refresh.charm.is_local() => {
                self.add_charm_again(refresh.charm).await?;
                self.set_charm(refresh).await
            }
            answer => answer,
        }
    }

    async fn set_charm(&self, refresh: &Refresh<'_>) -> Result<(), Error> {
        let Refresh { application, charm, resources, keeps_resources, storage, force_units, force } =
            *refresh;
        let declared = self.charm_metadata(&charm.url).await?.resources;
        let mut keeps = self.resources_of(application).await?;
        keeps.retain(|_, resource| keeps_resources || charm.is_local() || resource.is_upload());
        let pending =
            self.stage_resources(application, charm, &declared, resources, &keeps).await?;
        let mut params = json!({
            "application": application,
            "charm-url": charm.url,
            "charm-origin": charm.origin,
            "resource-ids": pending,
            "force-units": force_units,
        });
        let session = self.link.session().await?;
        if force {
            params["force"] = true.into();
            params[if session.major() >= 3 { "force-base" } else { "force-series" }] = true.into();
        }
        let key = if session.major() >= 4 { "storage-directives" } else { "storage-constraints" };
        for (name, StorageRequest { pool, size_mib, count }) in storage {
            // A size that is absent is the charm's minimum.
            let size = Some(size_mib).filter(|size| **size > 0);
            params[key][name] = json!({"pool": pool, "size": size, "count": count});
        }
        session.call::<Empty>(SET_CHARM, &params).await.map(drop)
    }

    /// The architecture that these constraints ask for, or else the model's.
    pub async fn preferred_architecture(
        &self,
        constraints: &Constraints,
    ) -> Result<Option<String>, Error> {
        let named_in = |constraints: &Constraints| {
            constraints.0.get("arch")?.as_str().filter(|name| !name.is_empty()).map(str::to_owned)
        };
        match named_in(constraints) {
            Some(own) => Ok(Some(own)),
            None => Ok(named_in(&self.model_constraints().await?)),
        }
    }

    async fn architecture(&self, constraints: &Constraints) -> Result<String, Error> {
        let preferred = self.preferred_architecture(constraints).await?;
        Ok(preferred.unwrap_or_else(|| fit::DEFAULT_ARCHITECTURE.to_owned()))
    }

    async fn deploy_added(
        &self,
        deployment: &Deployment<'_>,
        charm: &AddedCharm,
    ) -> Result<(), Error> {
        let Deployment { application, resources, .. } = *deployment;
        let metadata = self.charm_metadata(&charm.url).await?;
        let pending = self
            .stage_resources(application, charm, &metadata.resources, resources, &BTreeMap::new())
            .await?;
        let mut argument = json!({
            "application": application,
            "charm-url": charm.url,
            "charm-origin": charm.origin,
            // A subordinate gets no units, as in `DeployFromRepository`, since a caller cannot tell
            // whether a Charmhub charm is subordinate.
            "num-units": if metadata.subordinate { 0 } else { deployment.units },
            "config-yaml": config_yaml(deployment)?,
            "constraints": deployment.constraints,
            "placement": self.wire_placement(deployment.placement),
            "storage": wire_storage(deployment.storage),
            "devices": wire_devices(deployment.devices),
            "endpoint-bindings": deployment.bindings,
            "resources": pending,
        });
        if deployment.trust {
            argument["config"] = json!({"trust": "true"});
        }
        let DeployExtras { attach_storage, force } = deployment.extras;
        if *force {
            argument["Force"] = true.into();
        }
        if !attach_storage.is_empty() {
            argument["attach-storage"] = attach_storage.iter().map(|id| tag_of(id)).collect();
        }
        if let Some(series) = charm.series() {
            argument["series"] = series.into();
        }
        let reply: Bulk<Empty> =
            self.link.call(DEPLOY, &json!({"applications": [argument]})).await?;
        reply.only(DEPLOY).map(drop)
    }

    async fn deploy_from_repository(
        &self,
        session: &Session,
        deployment: &Deployment<'_>,
        charm: &CharmhubCharm,
        base: Option<&Base>,
    ) -> Result<(), Error> {
        // Anything but a number announces an upload.
        let resources = deployment.resources.iter().map(|(name, resource)| match resource {
            Resource::Revision(revision) => (name, revision.to_string()),
            Resource::File(_) | Resource::Image(_) => (name, "upload".to_owned()),
        });
        let mut argument = json!({
            "CharmName": charm.name,
            "ApplicationName": deployment.application,
            "num-units": deployment.units,
            "ConfigYAML": config_yaml(deployment)?,
            "Trust": deployment.trust,
            "Cons": deployment.constraints,
            "Placement": self.wire_placement(deployment.placement),
            "Devices": wire_devices(deployment.devices),
            "endpoint-bindings": deployment.bindings,
            "resources": Value::from_iter(resources),
        });
        let storage = if session.major() >= 4 { "storage" } else { "Storage" };
        let DeployExtras { attach_storage, force } = deployment.extras;
        let more = [
            ("force", force.then_some(true.into())),
            ("AttachStorage", (!attach_storage.is_empty()).then(|| json!(attach_storage))),
            (storage, Some(wire_storage(deployment.storage))),
            ("channel", charm.channel.clone().map(Value::from)),
            ("revision", charm.revision.map(Value::from)),
            ("base", base.map(wire_base)),
        ];
        for (key, value) in more {
            if let Some(value) = value {
                argument[key] = value;
            }
        }
        let reply: Bulk<Findings> =
            session.call(DEPLOY_FROM_REPOSITORY, &json!({"Args": [argument]})).await?;
        reply.only(DEPLOY_FROM_REPOSITORY)?.into_result()
    }

    pub(super) fn wire_placement(&self, placement: &[UnitPlacement]) -> Value {
        let wire = |place: &UnitPlacement| match place {
            UnitPlacement::Machine(id) => json!({"scope": "#", "directive": id}),
            UnitPlacement::Container { kind, host } => {
                json!({"scope": kind, "directive": host.as_deref().unwrap_or_default()})
            }
            UnitPlacement::Cloud(words) => json!({"scope": self.uuid, "directive": words}),
        };
        placement.iter().map(wire).collect()
    }
}

fn has_repository(session: &Session) -> Result<bool, Error> {
    Ok(session.version(APPLICATION)? >= WITH_REPOSITORY)
}

/// YAML is the one form of config that both ways to deploy take.
fn config_yaml(&Deployment { application, options, .. }: &Deployment<'_>) -> Result<String, Error> {
    if options.is_empty() {
        return Ok(String::new());
    }
    yaml::write(&json!({application: options}))
        .map_err(|error| Error::Malformed { method: DEPLOY.name, cause: error.to_string() })
}

fn wire_storage(storage: &BTreeMap<String, StorageRequest>) -> Value {
    let wire = |request: &StorageRequest| json!({"Pool": request.pool, "Size": request.size_mib, "Count": request.count});
    storage.iter().map(|(name, request)| (name, wire(request))).collect()
}

/// The schemas before 4.0 give devices the keys of storage, as both types have one name in Go.
fn wire_devices(devices: &BTreeMap<String, DeviceRequest>) -> Value {
    let wire = |request: &DeviceRequest| json!({"Type": request.kind, "Count": request.count, "Attributes": request.attributes});
    devices.iter().map(|(name, request)| (name, wire(request))).collect()
}

/// `DeployFromRepository` lists all that is wrong, instead of giving one error.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Findings {
    #[serde(rename = "Errors", deserialize_with = "or_default")]
    errors: Vec<Option<Refusal>>,
}

impl Findings {
    fn into_result(self) -> Result<(), Error> {
        let merged = self.errors.into_iter().flatten().reduce(|first, next| Refusal {
            message: format!("{}; {}", first.message, next.message),
            ..first
        });
        merged.map_or(Ok(()), |refusal| Err(refusal.of(DEPLOY_FROM_REPOSITORY.name)))
    }
}
