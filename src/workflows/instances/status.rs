//! An instance as it is now: whether it is ready, and how it has drifted.

use juju::Controller;
use juju::status::Status;

use crate::deployment::Policy;
use crate::failure::Failure;
use crate::inventory::instances::record::Instance;
use crate::workflows::Context;
use crate::{deployment, proto, readiness, views};

pub async fn status(
    context: &Context,
    controller: &str,
    name: &str,
    with_drift: bool,
) -> Result<proto::GetInstanceStatusResponse, Failure> {
    let controller = &context.controllers.get(controller)?;
    let instance = context.instances.get(controller.name(), name).await?;
    let mut response =
        proto::GetInstanceStatusResponse { instance: Some(instance.view()), ..Default::default() };

    let read = async {
        let uuid = instance.locate_model(controller).await?.ok_or(juju::Error::ModelGone)?;
        Ok((controller.model(&uuid).status().await?, uuid))
    };
    let (status, uuid) = match read.await {
        Err(juju::Error::ModelGone) => {
            response.outstanding.push(format!("model {}: absent", instance.model));
            return Ok(response);
        }
        read => read?,
    };
    let outstanding = readiness::assess(&instance.goal, &status).outstanding(str::to_owned);
    response.outstanding = instance.busy_reason().into_iter().chain(outstanding).collect();
    response.ready = response.outstanding.is_empty();
    response.model = Some(views::model(&status));
    if with_drift && instance.revision > 0 {
        match drift(context, controller, &instance, &uuid, &status).await {
            Ok(drift) => response.drift = drift,
            Err(failure) => response.drift_error = failure.message,
        }
    }
    Ok(response)
}

async fn drift(
    context: &Context,
    controller: &Controller,
    instance: &Instance,
    uuid: &str,
    status: &Status,
) -> Result<Vec<proto::Change>, Failure> {
    let current = context.instances.applied(instance, instance.revision).await?.workload;
    let live = deployment::observe(
        controller,
        &controller.model(uuid),
        &instance.model.to_string(),
        status,
    )
    .await?;
    let exactly = Policy { converge: true, ..Policy::adopting(true) };
    Ok(deployment::plan(&current, &live, &instance.footprint, &exactly).view())
}
