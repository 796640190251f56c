//! Looks at every instance now and then, so that lists and the feed know its readiness.

use std::sync::Arc;
use std::time::Duration;

use formats::labels::Selector;
use futures::future::join_all;
use futures::{FutureExt, TryStreamExt, stream};
use tokio::time::sleep;

use super::status::look;
use crate::caller;
use crate::failure::{Code, Failure};
use crate::inventory::instances::record::Instance;
use crate::workflows::Context;

const LOOKS_AT_ONCE: usize = 4;

/// Runs until it is dropped. One replica makes each round.
pub async fn keep_surveying(context: Arc<Context>, interval: Duration) {
    loop {
        sleep(interval).await;
        // The claim is a little short, so that a lone replica always finds it over.
        if matches!(context.store.claim_survey(interval.mul_f32(0.9)).await, Ok(true)) {
            caller::as_server(survey_all(&context)).await;
        }
    }
}

async fn survey_all(context: &Context) {
    let names = context.controllers.names();
    let clusters = context.clusters.list("", u32::MAX).await.unwrap_or_default();
    let of_juju = names.iter().map(|name| survey(context, name).boxed());
    let of_charts = clusters.iter().map(|cluster| survey_charts(context, &cluster.name).boxed());
    for ended in join_all(of_juju.chain(of_charts)).await {
        if let Err(failure) = ended {
            tracing::debug!("some instances keep their last known readiness: {}", failure.message);
        }
    }
}

/// It gives up on a controller that is down, and passes over an instance that fails otherwise.
async fn survey(context: &Context, controller: &str) -> Result<(), Failure> {
    let all = context.instances.matching(controller, &Selector::default(), "", u32::MAX).await?;
    let controller = &context.controllers.get(controller)?;
    let look_at = |listed: Instance| async move {
        // A long round's list is stale by its end.
        let Some(instance) = context.instances.find(&listed.controller, &listed.name).await? else {
            return Ok(());
        };
        only_outage(look(context, controller, &instance).await)
    };
    stream::iter(all.into_iter().map(Ok)).try_for_each_concurrent(LOOKS_AT_ONCE, look_at).await
}

async fn survey_charts(context: &Context, cluster: &str) -> Result<(), Failure> {
    for listed in
        context.instances.charts(Some(cluster), &Selector::default(), "", u32::MAX).await?
    {
        if let Some(instance) = context.instances.find_chart(&listed.name).await? {
            only_outage(context.charts().status(&instance, false).await)?;
        }
    }
    Ok(())
}

fn only_outage<T>(looked: Result<T, Failure>) -> Result<(), Failure> {
    looked.err().filter(|failure| failure.reason.code() == Code::Unavailable).map_or(Ok(()), Err)
}
