//! RegisterController: log in, and store the address and credentials only if that works.

use juju::Controller;
use serde::{Deserialize, Serialize};

use crate::engine::{Claim, Operation, Planned, Update, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::controllers::known::check_login;
use crate::inventory::controllers::record;
use crate::inventory::controllers::record::{
    Details, ENDPOINTS, Endpoints, REGISTRATIONS, Registration,
};
use crate::proto::{Outcome, RegisterControllerResult, outcome};
use crate::workflows::Context;

pub struct RegisterController;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    registration: Registration,
    endpoints: Endpoints,
}

impl Workflow<Context> for RegisterController {
    const KIND: &'static str = "RegisterController";
    type Request = Details;
    type Plan = Plan;

    fn claim(context: &Context, details: &Details) -> Result<Claim, Failure> {
        let claim = record::claim(&details.name)?;
        earlier(context, &details.name)?;
        Ok(claim)
    }

    async fn plan(context: &Context, _: &str, details: Details) -> Result<Planned<Plan>, Failure> {
        let (profile, timing) = (details.profile(), context.controllers.timing());
        // Making a handle reads the system's root certificates from disk, which blocks.
        let trial = tokio::task::spawn_blocking(move || Controller::new(profile, timing)).await?;
        let trial = trial.map_err(|problem| Failure::invalid_field("ca_certificate", problem))?;
        let greeting = check_login(&trial).await?;
        let own = trial.clouds().await?.into_iter().filter(|(_, cloud)| cloud.is_controller_cloud);
        // JAAS stands in front of many controllers, and has no one cloud of its own.
        let cloud = <[_; 1]>::try_from(Vec::from_iter(own)).ok().map(|[(name, _)]| name);

        let endpoints =
            Endpoints { configured: details.endpoints.clone(), learned: trial.learned_endpoints() };
        let registration =
            Registration { details, greeting, cloud, is_default: false, origin: None };
        replaced_by(context, &registration)?;
        Ok(Plan { registration, endpoints }.into())
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let (controllers, name) = (&context.controllers, &plan.registration.details.name);
        let _turn = controllers.registration_turn().await;
        // Check again, as the plan was made before the lock was taken.
        let earlier = replaced_by(context, &plan.registration)?;
        let is_default = match &earlier {
            Some(earlier) => earlier.is_default,
            None => controllers.is_empty(),
        };
        let origin = earlier.as_ref().and_then(|earlier| earlier.origin.clone());
        let registration = Registration { is_default, origin, ..plan.registration.clone() };
        let update = Update::new()
            .put(record::encode(REGISTRATIONS, name, &registration)?)
            .put(record::encode(ENDPOINTS, name, &plan.endpoints)?);

        // A controller that is registered again with the same details keeps its connections.
        let known = if earlier.is_some_and(|earlier| earlier.details == registration.details) {
            controllers.find(name, "name")?
        } else {
            controllers.open(registration).await?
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

fn earlier(context: &Context, name: &str) -> Result<Option<Registration>, Failure> {
    context.controllers.known(name).map(|known| known.require_registered().cloned()).transpose()
}

/// Returns the registration that `new` replaces, and refuses if that is for another controller,
/// since instances and clusters refer to a controller by name.
fn replaced_by(context: &Context, new: &Registration) -> Result<Option<Registration>, Failure> {
    let name = &new.details.name;
    match earlier(context, name)? {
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
