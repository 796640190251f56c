//! An instance as it is now: whether it is ready, and how it has drifted.

use std::sync::Arc;

use jiff::Timestamp;
use juju::Controller;
use juju::status::Status;

use crate::deployment::Policy;
use crate::failure::Failure;
use crate::inventory::instances::Stored;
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

    let (outstanding, seen) = look(context, controller, &instance).await?;
    response.outstanding = outstanding;
    let Some((status, uuid)) = seen else { return Ok(response) };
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

/// What the instance lacks now, and its model's status and UUID unless that is gone.
pub(super) async fn look(
    context: &Context,
    controller: &Controller,
    instance: &Instance,
) -> Result<(Vec<String>, Option<(Arc<Status>, String)>), Failure> {
    let began = Timestamp::now();
    let read = async {
        let uuid = instance.locate_model(controller).await?.ok_or(juju::Error::ModelGone)?;
        Ok((controller.model(&uuid).status().await?, uuid))
    };
    let (outstanding, seen) = match read.await {
        Err(juju::Error::ModelGone) => (vec![format!("model {}: absent", instance.model)], None),
        read => {
            let (status, uuid) = read?;
            let lacking = readiness::assess(&instance.goal, &status).outstanding(str::to_owned);
            let busy = context.instances.busy_reason(instance).await?;
            (busy.into_iter().chain(lacking).collect(), Some((status, uuid)))
        }
    };
    context.instances.note_readiness(instance, &outstanding, began).await;
    Ok((outstanding, seen))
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
