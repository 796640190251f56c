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
    for ended in join_all(names.iter().map(|name| survey(context, name).boxed())).await {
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
        match look(context, controller, &instance).await {
            Err(outage) if outage.reason.code() == Code::Unavailable => Err(outage),
            _ => Ok(()),
        }
    };
    stream::iter(all.into_iter().map(Ok)).try_for_each_concurrent(LOOKS_AT_ONCE, look_at).await
}
