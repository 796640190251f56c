//! An instance as it is now: whether it is ready, and how it has drifted.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::OptionFuture;
use jiff::Timestamp;
use juju::Controller;
use juju::status::Status;

use crate::deployment::{HeadStart, Policy};
use crate::failure::Failure;
use crate::inventory::instances::Stored;
use crate::inventory::instances::record::Instance;
use crate::inventory::workloads::Workload;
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

    let begun =
        (with_drift && instance.revision > 0).then(|| begin_drift(context, controller, &instance));
    let look = look(context, controller, &instance);
    let ((outstanding, seen), begun) = tokio::try_join!(look, OptionFuture::from(begun).map(Ok))?;
    response.outstanding = outstanding;
    let Some((status, uuid)) = seen else { return Ok(response) };
    response.ready = response.outstanding.is_empty();
    response.model = Some(views::model(&status));
    if let Some(begun) = begun {
        match async { drift(controller, &instance, &uuid, &status, begun?).await }.await {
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

/// The reads for drift that need not wait for the status.
async fn begin_drift(
    context: &Context,
    controller: &Controller,
    instance: &Instance,
) -> Result<(Workload, HeadStart), Failure> {
    let current = context.instances.applied(instance, instance.revision).await?.workload;
    let Some(uuid) = &instance.model_uuid else { return Ok((current, HeadStart::default())) };
    let head_start =
        HeadStart::to_compare(&controller.model(uuid), &current, &instance.footprint).await;
    Ok((current, head_start))
}

async fn drift(
    controller: &Controller,
    instance: &Instance,
    uuid: &str,
    status: &Status,
    (current, head_start): (Workload, HeadStart),
) -> Result<Vec<proto::Change>, Failure> {
    let (model, name) = (controller.model(uuid), instance.model.to_string());
    let live = deployment::observe(controller, &model, &name, status, head_start).await?;
    let exactly = Policy { converge: true, ..Policy::adopting(true) };
    Ok(deployment::plan(&current, &live, &instance.footprint, &exactly).view())
}
