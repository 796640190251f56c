//! Machines: from the model's cloud, or hosts that are enrolled over SSH.

mod create;
mod enrol;
mod host;
mod remove;
mod scripts;
mod waiting;

use std::sync::Arc;

use formats::listing;
use juju::status::{Machine, Status};

pub use self::create::{CreateMachine, CreateMachineRequest};
pub use self::enrol::{EnrolMachine, EnrolMachineRequest};
pub use self::remove::{RemoveMachines, RemoveMachinesRequest};
use super::Context;
use crate::failure::{Failure, Reason};
use crate::inventory::controllers::Controllers;
use crate::inventory::models::{FoundModel, NamedModel};
use crate::{proto, views};

pub async fn list(
    context: &Context,
    model: &NamedModel,
) -> Result<Vec<proto::MachineStatus>, Failure> {
    let status = model.open(&context.controllers).await?.status().await?;
    Ok(status.all_machines().into_iter().map(|(id, found)| views::machine(id, found)).collect())
}

/// Finds a model that can have machines, and reads its status.
async fn find_machine_model(
    controllers: &Controllers,
    model: &NamedModel,
) -> Result<(FoundModel, Arc<Status>), Failure> {
    let model = model.find(controllers).await?;
    let status = model.open(controllers)?.status().await?;
    if status.model.is_kubernetes() {
        let message = format!("model {} is on Kubernetes, which has no machines", model.name);
        return Err(Reason::CloudUnsuitable.because(message).in_field("model"));
    }
    Ok((model, status))
}

fn find<'a>(status: &'a Status, id: &str) -> Result<&'a Machine, Failure> {
    status.machine(id).ok_or_else(|| {
        let known = listing(status.all_machines().into_iter().map(|(id, _)| id));
        let message = format!("model {} has no machine {id} (it has: {known})", status.model.name);
        Reason::MachineNotFound.because(message)
    })
}
