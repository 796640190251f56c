//! The calls that only read models.

use formats::names::ModelName;
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use juju::{LogFilter, LogRecord, ModelSummary, Refusal};

use super::view;
use crate::caller::{self, Scope};
use crate::failure::Failure;
use crate::inventory::models::NamedModel;
use crate::proto::watch_model_status_response::Body;
use crate::proto::{LogLevel, Word};
use crate::workflows::Context;
use crate::{proto, views};

/// Each model comes with its `owner/name`, by which they are sorted.
pub async fn list(
    context: &Context,
    controller: &str,
    name_contains: &str,
) -> Result<Vec<(String, proto::Model)>, Failure> {
    let controller = &context.controllers.get(controller)?;
    let barred = context.controllers.barred_clouds(controller).await?;
    let mut models = controller.model_summaries().await?;
    models.retain(|model| model.name.contains(name_contains) && !barred.contains(model.cloud()));
    models.retain(|model| caller::may_use(&Scope::Model(model.name.clone())));
    models.sort_by_cached_key(ModelSummary::full_name);
    Ok(models.iter().map(|model| (model.full_name(), view(model))).collect())
}

pub async fn check(
    context: &Context,
    controller: &str,
    names: &[ModelName],
) -> Result<proto::CheckModelsResponse, Failure> {
    let models = context.controllers.get(controller)?.models().await?;
    let mut response = proto::CheckModelsResponse::default();
    for wanted in names {
        caller::authorise(Scope::Model(wanted.name.clone())).map_err(|it| it.in_field("models"))?;
        let exists = models.iter().any(|model| {
            model.name == wanted.name
                && wanted.owner.as_ref().is_none_or(|owner| owner == model.owner())
        });
        let list = if exists { &mut response.existing } else { &mut response.missing };
        list.push(wanted.to_string());
    }
    Ok(response)
}

pub async fn status(
    context: &Context,
    model: &NamedModel,
    with_storage: bool,
) -> Result<proto::ModelStatus, Failure> {
    let controller = &context.controllers.get(&model.controller)?;
    let models = controller.models_for_reader().await?;
    let found = context.controllers.find_model_among(controller, &models, &model.name).await?;
    let model = controller.model(&found.uuid);
    let mut status = views::model(&*model.status().await?);
    if with_storage {
        status.storage = model.storage().await?.into_iter().map(views::storage).collect();
    }
    Ok(status)
}

/// Streams a model's status whenever it changes, and reports each outage once.
pub async fn watch(
    context: &Context,
    model: &NamedModel,
) -> Result<impl Stream<Item = Result<Body, Failure>> + use<>, Failure> {
    let snapshots = model.open(&context.controllers).await?.snapshots();
    let readings = stream::unfold(snapshots, |mut snapshots| async {
        let news = match snapshots.next().await {
            Ok(status) => Ok(Body::Status(views::model(&status))),
            Err(error) if error.is_transient() => Ok(Body::Outage(error.to_string())),
            Err(error) if error.is(Refusal::is_not_found) => Err(juju::Error::ModelGone),
            Err(error) => Err(error),
        };
        Some((news.map_err(Failure::from), snapshots))
    });
    let mut latest = None;
    Ok(readings.try_filter(move |news| {
        future::ready(match (latest.replace(news.clone()), news) {
            (Some(Body::Outage(_)), Body::Outage(_)) => false,
            (before, _) => before.as_ref() != Some(news),
        })
    }))
}

pub async fn config(
    context: &Context,
    model: &NamedModel,
) -> Result<proto::GetModelConfigResponse, Failure> {
    let settings = model.open(&context.controllers).await?.settings().await?;
    let (values, sources) = settings
        .into_iter()
        .map(|(key, setting)| ((key.clone(), setting.value), (key, setting.source)))
        .unzip();
    Ok(proto::GetModelConfigResponse { config: Some(proto::to_struct(values)), sources })
}

pub async fn log(
    context: &Context,
    model: &NamedModel,
    filter: LogFilter,
) -> Result<impl Stream<Item = Result<proto::LogRecord, Failure>> + use<>, Failure> {
    let log = model.open(&context.controllers).await?.debug_log(filter).await?;
    let records = stream::try_unfold(log, |mut log| async {
        Ok::<_, juju::Error>(log.next().await?.map(|record| (record, log)))
    });
    Ok(records.map(|record| Ok(log_record(record?))))
}

fn log_record(record: LogRecord) -> proto::LogRecord {
    proto::LogRecord {
        time: record.time.map(proto::timestamp),
        source: record.source(),
        level: LogLevel::from_word(&record.level).unwrap_or_default().into(),
        raw_level: record.level,
        module: record.module,
        text: record.message,
    }
}
