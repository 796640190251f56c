//! Finding a model, and the things in it, by name.

use std::pin::pin;
use std::sync::Arc;

use formats::listing;
use formats::names::{self, ModelName};
use futures::future::{Either, select};
use juju::Model;
use juju::status::{Status, Unit};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::controllers::Controllers;
use crate::caller::{self, Scope};
use crate::engine::{Claim, part_of};
use crate::failure::{Failure, Reason};

/// A model as a request names it.
pub struct NamedModel {
    pub controller: String,
    pub name: ModelName,
}

/// A model that was found. A plan keeps its UUID, and so never changes a later model of the same
/// name.
#[derive(Clone, Serialize, Deserialize)]
pub struct FoundModel {
    pub controller: String,
    /// Written `owner/name`.
    pub name: String,
    pub uuid: String,
}

impl NamedModel {
    /// A claim on something in the model. Its lock comes later, from [`FoundModel::lock_on`].
    pub fn claim(&self, what: &str) -> Claim {
        Claim::on(format!("{what} in {}", self.name))
    }

    pub async fn find(&self, controllers: &Controllers) -> Result<FoundModel, Failure> {
        let controller = controllers.get(&self.controller)?;
        let found = controllers.find_model(&controller, &self.name).await?;
        let controller = controller.name().to_owned();
        Ok(FoundModel { controller, name: found.full_name(), uuid: found.uuid })
    }

    /// Finds the model, and reads from it. To save a round trip, the read begins at once on the
    /// model that last had this name, and begins again if the name turns out to mean another.
    pub async fn find_and_read<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        controllers: &Controllers,
        read: impl Fn(Arc<Model>) -> F,
    ) -> Result<(FoundModel, T), Failure> {
        let controller = controllers.get(&self.controller)?;
        let ModelName { owner, name } = &self.name;
        let guess = controller
            .last_uuid_of(owner.as_deref().unwrap_or(controller.user()), name)
            .filter(|_| caller::may_use(&Scope::Model(name.clone())));
        let finding = pin!(self.find(controllers));
        let found = match guess {
            None => finding.await?,
            Some(uuid) => match select(finding, pin!(read(controller.model(&uuid)))).await {
                Either::Left((Ok(found), reading)) if found.uuid == uuid => {
                    return Ok((found, reading.await?));
                }
                Either::Left((found, _)) => found?,
                Either::Right((answer, finding)) => match finding.await? {
                    found if found.uuid == uuid => return Ok((found, answer?)),
                    found => found,
                },
            },
        };
        let answer = read(controller.model(&found.uuid)).await?;
        Ok((found, answer))
    }

    pub async fn open(&self, controllers: &Controllers) -> Result<Arc<Model>, Failure> {
        self.find(controllers).await?.open(controllers)
    }
}

impl FoundModel {
    pub fn open(&self, controllers: &Controllers) -> Result<Arc<Model>, Failure> {
        Ok(controllers.get(&self.controller)?.model(&self.uuid))
    }

    pub fn lock(&self) -> String {
        model_lock(&self.controller, &self.name)
    }

    pub fn lock_on(&self, part: &str) -> String {
        part_of(&self.lock(), part)
    }
}

/// The lock on a model, written `owner/name`, and so on all that is in it.
pub fn model_lock(controller: &str, model: &str) -> String {
    format!("model {model} on controller {controller}")
}

/// The keys of `config` for which the model has another value.
pub async fn differing_settings<'a>(
    model: &Model,
    config: &'a Map<String, Value>,
) -> Result<Vec<&'a str>, juju::Error> {
    if config.is_empty() {
        return Ok(Vec::new());
    }
    let settings = model.settings().await?;
    let differing = config.iter().filter(|(key, value)| match settings.get(*key) {
        Some(setting) => !setting.shows(value),
        // Juju 4 keeps authorised keys apart from the settings.
        None => *key != "authorized-keys",
    });
    Ok(differing.map(|(key, _)| key.as_str()).collect())
}

pub fn require_application(status: &Status, application: &str) -> Result<(), Failure> {
    if status.applications.contains_key(application) {
        return Ok(());
    }
    let known = listing(status.applications.keys());
    let message =
        format!("model {} has no application {application:?} (it has: {known})", status.model.name);
    Err(Reason::ApplicationNotFound.because(message).in_field("application"))
}

/// Finds a unit by its name, or as `APPLICATION/leader`.
pub fn find_unit<'a>(status: &'a Status, name: &str) -> Result<(&'a str, &'a Unit), Failure> {
    let application = names::unit_order(name).0;
    require_application(status, application)?;
    let (units, wants_leader) = (status.units_of(application), names::led_by(name).is_some());
    let found = units.iter().find(|(known, unit)| *known == name || wants_leader && unit.leader);
    found.copied().ok_or_else(|| {
        let absent = if wants_leader { "leader yet".to_owned() } else { format!("unit {name}") };
        let known = listing(units.iter().map(|(name, _)| name));
        Reason::UnitNotFound.because(format!("{application} has no {absent} (it has: {known})"))
    })
}

pub fn require_machine(status: &Status, id: &str) -> Result<(), Failure> {
    status.machine(id).map(drop).ok_or_else(|| {
        let known = listing(status.all_machines().iter().map(|(id, _)| id));
        let model = &status.model.name;
        Reason::MachineNotFound
            .because(format!("model {model} has no machine {id} (it has: {known})"))
    })
}

/// Refuses a container that the application's charm does not declare.
pub async fn require_container(
    model: &Model,
    status: &Status,
    application: &str,
    container: &str,
) -> Result<(), Failure> {
    let charm = status.applications.get(application).filter(|_| status.model.is_kubernetes());
    let charm =
        charm.ok_or(Failure::invalid_field("container", "only a unit on Kubernetes has one"))?;
    let declared = model.charm_metadata(&charm.charm).await?.containers;
    if declared.contains_key(container) {
        return Ok(());
    }
    let problem = format!(
        "{application} has no container {container:?} (it has: {})",
        listing(declared.keys())
    );
    Err(Failure::invalid_field("container", problem))
}
