//! RegisterController: log in, and only then store how.

use std::sync::Arc;

use juju::Controller;
use serde::{Deserialize, Serialize};

use super::Controllers;
use super::known::{Known, greet};
use super::record::{self, Details, ENDPOINTS, Endpoints, REGISTRATIONS, Registration};
use crate::failure::{Failure, Reason};
use crate::operations::{Claim, Operation, Planned, Update, Workflow};
use crate::proto::{Outcome, RegisterControllerResult, outcome};

pub struct RegisterController(pub(super) Arc<Controllers>);

#[derive(Serialize, Deserialize)]
pub struct Plan {
    registration: Registration,
    endpoints: Endpoints,
}

impl Workflow for RegisterController {
    const KIND: &'static str = "RegisterController";
    type Request = Details;
    type Plan = Plan;

    fn claim(&self, details: &Details) -> Result<Claim, Failure> {
        let claim = record::claim(&details.name)?;
        self.earlier(&details.name)?;
        Ok(claim)
    }

    async fn plan(&self, _: &str, details: Details) -> Result<Planned<Plan>, Failure> {
        let (profile, timing) = (details.profile(), self.0.timing);
        // The system's roots are read from disk.
        let trial = tokio::task::spawn_blocking(move || Controller::new(profile, timing)).await?;
        let trial = trial.map_err(|problem| Failure::invalid_field("ca_certificate", problem))?;
        let greeting = greet(&trial).await?;
        let own = trial.clouds().await?.into_iter().filter(|(_, cloud)| cloud.is_controller_cloud);
        // JAAS stands in front of many controllers, and has no one cloud of its own.
        let cloud = <[_; 1]>::try_from(Vec::from_iter(own)).ok().map(|[(name, _)]| name);

        let endpoints =
            Endpoints { configured: details.endpoints.clone(), learned: trial.learned_endpoints() };
        let registration =
            Registration { details, greeting, cloud, is_default: false, origin: None };
        self.replaced_by(&registration)?;
        Ok(Plan { registration, endpoints }.into())
    }

    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        let (controllers, name) = (&self.0, &plan.registration.details.name);
        let _turn = controllers.registering.lock().await;
        // Again, as the plan was made before the lock was taken.
        let earlier = self.replaced_by(&plan.registration)?;
        let is_default = match &earlier {
            Some(earlier) => earlier.is_default,
            None => controllers.known.read().is_empty(),
        };
        let origin = earlier.as_ref().and_then(|earlier| earlier.origin.clone());
        let registration = Registration { is_default, origin, ..plan.registration.clone() };
        let update = Update::new()
            .put(record::encode(REGISTRATIONS, name, &registration)?)
            .put(record::encode(ENDPOINTS, name, &plan.endpoints)?);

        // An identical repeat keeps its connections.
        let known = if earlier.is_some_and(|earlier| earlier.details == registration.details) {
            controllers.find(name, "name")?
        } else {
            let timing = controllers.timing;
            tokio::task::spawn_blocking(move || Known::registered(registration, timing))
                .await?
                .into()
        };
        known.handle()?.recall_endpoints(plan.endpoints.learned.clone());
        known.note(&Ok(plan.registration.greeting.clone()));
        let store = async {
            operation.commit(update).await;
            controllers.set(name, Some(known));
        };
        operation.shield(store).await;
        let result = RegisterControllerResult { controller: Some(controllers.describe(name)?) };
        Ok(outcome::Result::RegisterController(result.into()).into())
    }
}

impl RegisterController {
    fn earlier(&self, name: &str) -> Result<Option<Registration>, Failure> {
        self.0.known.read().get(name).map(|known| known.require_registered().cloned()).transpose()
    }

    /// Instances and clusters refer to a controller by name, so a name keeps to one controller.
    fn replaced_by(&self, new: &Registration) -> Result<Option<Registration>, Failure> {
        let name = &new.details.name;
        match self.earlier(name)? {
            Some(earlier) if earlier.greeting.uuid != new.greeting.uuid => {
                let message = format!(
                    "controller {name} has the UUID {}, and this one has {}; remove it first, or \
                     choose another name",
                    earlier.greeting.uuid, new.greeting.uuid
                );
                Err(Reason::ControllerExists.because(message).in_field("name"))
            }
            earlier => Ok(earlier),
        }
    }
}
