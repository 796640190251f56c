//! `ModelService`.

use formats::names;
use formats::names::ModelName;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use juju::{LogFilter, Removal};
use serde_json::{Map, Value};
use tonic::{Request, Response, Status};
use tools::ssh::AuthorizedKey;

use super::fields::{InField, non_empty};
use super::paging::Page;
use super::streaming::Events;
use super::{Api, fields};
use crate::failure::Failure;
use crate::inventory::models::NamedModel;
use crate::proto::model_service_server::ModelService;
use crate::proto::{
    CheckModelsRequest, CheckModelsResponse, GetModelConfigRequest, GetModelConfigResponse,
    GetModelStatusRequest, GetModelStatusResponse, Heartbeat, ListModelsRequest,
    ListModelsResponse, LogLevel, StreamModelLogRequest, StreamModelLogResponse,
    WatchModelStatusRequest, WatchModelStatusResponse, Word, stream_model_log_response,
    watch_model_status_response,
};
use crate::workflows::InModel;
use crate::workflows::models::{
    AddSshKeys, CreateModel, CreateModelRequest, DestroyModel, DestroyModelRequest, RemoveSshKeys,
    SetModelConfig, SetModelConfigRequest, SetModelConstraints,
};
use crate::{proto, workflows};

/// Log filters are limited because they all go into one URL.
const MAX_LOG_FILTERS: usize = 100;
const MAX_MODULE_BYTES: usize = 256;
const MAX_CHECKED_MODELS: usize = 10_000;

#[tonic::async_trait]
impl ModelService for Api {
    type SetModelConstraintsStream = Events;
    type AddSshKeysStream = Events;
    type RemoveSshKeysStream = Events;
    type CreateModelStream = Events;
    type WatchModelStatusStream = BoxStream<'static, Result<WatchModelStatusResponse, Status>>;
    type SetModelConfigStream = Events;
    type StreamModelLogStream = BoxStream<'static, Result<StreamModelLogResponse, Status>>;
    type DestroyModelStream = Events;

    async fn create_model(
        &self,
        request: Request<proto::CreateModelRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<CreateModel, _>(request.options.take(), request, create).await
    }

    async fn list_models(
        &self,
        request: Request<ListModelsRequest>,
    ) -> Result<Response<ListModelsResponse>, Status> {
        let ListModelsRequest { controller, name_contains, page_size, page_token } =
            request.into_inner();
        let page = Page::new(page_size, &page_token)?;
        let mut models =
            workflows::models::list(&self.context, &controller, &name_contains).await?;
        models.retain(|(name, _)| Some(name) > page.after.as_ref());
        let next_page_token = page.finish(&mut models, |(name, _)| name);
        let models = models.into_iter().map(|(_, model)| model).collect();
        Ok(Response::new(ListModelsResponse { models, next_page_token }))
    }

    async fn check_models(
        &self,
        request: Request<CheckModelsRequest>,
    ) -> Result<Response<CheckModelsResponse>, Status> {
        let CheckModelsRequest { controller, models } = request.into_inner();
        at_most(MAX_CHECKED_MODELS, &models).in_field("models")?;
        let names: Result<Vec<ModelName>, _> = models.iter().map(|name| name.parse()).collect();
        let names = names.in_field("models")?;
        Ok(Response::new(workflows::models::check(&self.context, &controller, &names).await?))
    }

    async fn get_model_status(
        &self,
        request: Request<GetModelStatusRequest>,
    ) -> Result<Response<GetModelStatusResponse>, Status> {
        let GetModelStatusRequest { controller, model, include_storage } = request.into_inner();
        let status = workflows::models::status(
            &self.context,
            &named_model(controller, &model)?,
            include_storage,
        )
        .await?;
        Ok(Response::new(GetModelStatusResponse { status: Some(status) }))
    }

    async fn watch_model_status(
        &self,
        request: Request<WatchModelStatusRequest>,
    ) -> Result<Response<Self::WatchModelStatusStream>, Status> {
        use watch_model_status_response::Body;
        let WatchModelStatusRequest { controller, model } = request.into_inner();
        let news =
            workflows::models::watch(&self.context, &named_model(controller, &model)?).await?;
        let responses = self.engine.relay(news).map_ok(|news| WatchModelStatusResponse {
            body: Some(news.unwrap_or(Body::Heartbeat(Heartbeat {}))),
        });
        Ok(Response::new(responses.err_into().boxed()))
    }

    async fn get_model_config(
        &self,
        request: Request<GetModelConfigRequest>,
    ) -> Result<Response<GetModelConfigResponse>, Status> {
        let GetModelConfigRequest { controller, model } = request.into_inner();
        Ok(Response::new(
            workflows::models::config(&self.context, &named_model(controller, &model)?).await?,
        ))
    }

    async fn set_model_config(
        &self,
        request: Request<proto::SetModelConfigRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<SetModelConfig, _>(request.options.take(), request, set_config).await
    }

    async fn stream_model_log(
        &self,
        request: Request<StreamModelLogRequest>,
    ) -> Result<Response<Self::StreamModelLogStream>, Status> {
        use stream_model_log_response::Body;
        let (model, filter) = log(request.into_inner())?;
        let records = workflows::models::log(&self.context, &model, filter).await?;
        let responses = self.engine.relay(records).map_ok(|record| StreamModelLogResponse {
            body: Some(record.map_or(Body::Heartbeat(Heartbeat {}), Body::Record)),
        });
        Ok(Response::new(responses.err_into().boxed()))
    }

    async fn destroy_model(
        &self,
        request: Request<proto::DestroyModelRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<DestroyModel, _>(request.options.take(), request, destroy).await
    }

    async fn get_model_constraints(
        &self,
        request: Request<proto::GetModelConstraintsRequest>,
    ) -> Result<Response<proto::GetModelConstraintsResponse>, Status> {
        let proto::GetModelConstraintsRequest { controller, model } = request.into_inner();
        let model = named_model(controller, &model)?.open(&self.context.controllers).await?;
        let constraints = model.model_constraints().await.map_err(Failure::from)?.to_string();
        Ok(Response::new(proto::GetModelConstraintsResponse { constraints }))
    }

    async fn list_ssh_keys(
        &self,
        request: Request<proto::ListSshKeysRequest>,
    ) -> Result<Response<proto::ListSshKeysResponse>, Status> {
        let proto::ListSshKeysRequest { controller, model, page_size, page_token } =
            request.into_inner();
        let page = Page::new(page_size, &page_token)?;
        let model = named_model(controller, &model)?.open(&self.context.controllers).await?;
        let (keys, next_page_token) = page
            .cut(workflows::models::ssh_keys(&model).await.map_err(Failure::from)?, |it| {
                it.fingerprint.clone()
            });
        Ok(Response::new(proto::ListSshKeysResponse { keys, next_page_token }))
    }

    async fn set_model_constraints(
        &self,
        request: Request<proto::SetModelConstraintsRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<InModel<SetModelConstraints>, _>(
            request.options.take(),
            request,
            set_model_constraints,
        )
        .await
    }

    async fn add_ssh_keys(
        &self,
        request: Request<proto::AddSshKeysRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<InModel<AddSshKeys>, _>(request.options.take(), request, add_ssh_keys).await
    }

    async fn remove_ssh_keys(
        &self,
        request: Request<proto::RemoveSshKeysRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<InModel<RemoveSshKeys>, _>(request.options.take(), request, remove_ssh_keys)
            .await
    }
}

pub(super) fn named_model(controller: String, model: &str) -> Result<NamedModel, Failure> {
    Ok(NamedModel { controller, name: model.parse().in_field("model")? })
}

pub(super) fn at_most(limit: usize, items: &[String]) -> Result<(), String> {
    if items.len() <= limit { Ok(()) } else { Err(format!("give at most {limit}")) }
}

fn create(request: proto::CreateModelRequest) -> Result<CreateModelRequest, Failure> {
    let proto::CreateModelRequest {
        controller,
        model,
        cloud,
        region,
        credential,
        config,
        options: _,
    } = request;
    let model = named_model(controller, &model)?;
    names::check_model(&model.name.name).in_field("model")?;
    Ok(CreateModelRequest {
        model,
        cloud: non_empty(cloud),
        region: non_empty(region),
        credential: non_empty(credential),
        config: settings("config", config)?,
    })
}

fn set_config(request: proto::SetModelConfigRequest) -> Result<SetModelConfigRequest, Failure> {
    let proto::SetModelConfigRequest { controller, model, config, reset_keys: reset, options: _ } =
        request;
    let set = settings("config", config)?;
    if set.is_empty() && reset.is_empty() {
        return Err(Failure::invalid_field("config", "give a key to set, or one in `reset_keys`"));
    }
    if let Some(key) = reset.iter().find(|key| set.contains_key(*key)) {
        return Err(Failure::invalid_field("reset_keys", format!("{key:?} is also being set")));
    }
    Ok(SetModelConfigRequest { model: named_model(controller, &model)?, set, reset })
}

pub(super) fn settings(
    field: &'static str,
    config: Option<prost_types::Struct>,
) -> Result<Map<String, Value>, Failure> {
    let settings = proto::from_struct(config.unwrap_or_default());
    let settings = settings.ok_or("a number must be finite").in_field(field)?;
    let problem = settings.iter().find_map(|(key, value)| match key.as_str() {
        "" => Some("a key is empty".to_owned()),
        "name" | "type" | "uuid" => Some(format!("{key:?} is Juju's to set")),
        _ => value.is_null().then(|| format!("{key:?} has no value")),
    });
    problem.map_or(Ok(settings), Err).in_field(field)
}

fn log(request: StreamModelLogRequest) -> Result<(NamedModel, LogFilter), Failure> {
    let StreamModelLogRequest {
        controller,
        model,
        backlog,
        follow,
        level,
        sources,
        modules,
        since,
    } = request;
    at_most(MAX_LOG_FILTERS, &sources).in_field("sources")?;
    at_most(MAX_LOG_FILTERS, &modules).in_field("modules")?;
    for source in &sources {
        if source.starts_with(|first: char| first.is_ascii_digit()) {
            names::check_machine(source)
        } else if source.contains('/') {
            names::application_of(source).map(drop)
        } else {
            names::check_application(source)
        }
        .in_field("sources")?;
    }
    if modules.iter().any(|module| !(1..=MAX_MODULE_BYTES).contains(&module.len())) {
        let problem = format!("a module's name has 1 to {MAX_MODULE_BYTES} bytes");
        return Err(Failure::invalid_field("modules", problem));
    }
    let level = LogLevel::try_from(level).in_field("level")?;
    let level = (level != LogLevel::Unspecified).then(|| level.word());
    let since = since.map(|time| proto::from_timestamp(time).ok_or("it is out of range"));
    let since = since.transpose().in_field("since")?;
    let filter = LogFilter { backlog, follow, level, sources, modules, since };
    Ok((named_model(controller, &model)?, filter))
}

fn destroy(request: proto::DestroyModelRequest) -> Result<DestroyModelRequest, Failure> {
    let proto::DestroyModelRequest { controller, model, force, destroy_storage, wait, options: _ } =
        request;
    Ok(DestroyModelRequest {
        model: named_model(controller, &model)?,
        removal: Removal { force, destroy_storage },
        skip_wait: fields::wait_settings(wait)?.skip,
    })
}

fn set_model_constraints(
    request: proto::SetModelConstraintsRequest,
) -> Result<(NamedModel, SetModelConstraints), Failure> {
    let proto::SetModelConstraintsRequest { controller, model, constraints, options: _ } = request;
    let constraints = constraints.parse().in_field("constraints")?;
    Ok((named_model(controller, &model)?, SetModelConstraints { constraints }))
}

fn add_ssh_keys(request: proto::AddSshKeysRequest) -> Result<(NamedModel, AddSshKeys), Failure> {
    let proto::AddSshKeysRequest { controller, model, keys, options: _ } = request;
    // The message quotes none, in case it is a private key.
    let parse = |key: &String| AuthorizedKey::parse(key).map(|key| key.line);
    let keys = keys.iter().map(parse).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty());
    let keys = keys
        .ok_or("give one or more public keys, each as in `ssh-ed25519 AAAA... me@host`")
        .in_field("keys")?;
    Ok((named_model(controller, &model)?, AddSshKeys { keys }))
}

fn remove_ssh_keys(
    request: proto::RemoveSshKeysRequest,
) -> Result<(NamedModel, RemoveSshKeys), Failure> {
    let proto::RemoveSshKeysRequest { controller, model, keys, options: _ } = request;
    if keys.is_empty() || keys.contains(&String::new()) {
        return Err(Failure::invalid_field("keys", "name one or more"));
    }
    Ok((named_model(controller, &model)?, RemoveSshKeys { keys }))
}
