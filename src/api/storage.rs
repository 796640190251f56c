//! `StorageService`.

use formats::directives::StorageRequest;
use formats::names;
use juju::StoragePool;
use serde_json::Value;
use tonic::{Request, Response, Status};

use super::Api;
use super::fields::{InField, wait_settings};
use super::models::named_model;
use super::paging::Page;
use super::streaming::Events;
use crate::failure::{Failure, Reason};
use crate::inventory::models::NamedModel;
use crate::proto;
use crate::proto::storage_service_server::StorageService;
use crate::workflows::InModel;
use crate::workflows::storage::{
    self, AddStorage, AttachStorage, CreateStoragePool, DetachStorage, RemoveStorage,
    RemoveStoragePool,
};

#[tonic::async_trait]
impl StorageService for Api {
    type AddStorageStream = Events;
    type AttachStorageStream = Events;
    type DetachStorageStream = Events;
    type RemoveStorageStream = Events;
    type CreateStoragePoolStream = Events;
    type RemoveStoragePoolStream = Events;

    async fn list_storage(
        &self,
        request: Request<proto::ListStorageRequest>,
    ) -> Result<Response<proto::ListStorageResponse>, Status> {
        let proto::ListStorageRequest { controller, model, page_size, page_token } =
            request.into_inner();
        let page = Page::new(page_size, &page_token)?;
        let model = named_model(controller, &model)?.open(&self.context.controllers).await?;
        let (storage, next_page_token) =
            page.cut(storage::list(&model).await?, |it| in_order(&it.id));
        Ok(Response::new(proto::ListStorageResponse { storage, next_page_token }))
    }

    async fn list_storage_pools(
        &self,
        request: Request<proto::ListStoragePoolsRequest>,
    ) -> Result<Response<proto::ListStoragePoolsResponse>, Status> {
        let proto::ListStoragePoolsRequest { controller, model, page_size, page_token } =
            request.into_inner();
        let page = Page::new(page_size, &page_token)?;
        let model = named_model(controller, &model)?.open(&self.context.controllers).await?;
        let (pools, next_page_token) =
            page.cut(storage::pools(&model).await?, |it| it.name.clone());
        Ok(Response::new(proto::ListStoragePoolsResponse { pools, next_page_token }))
    }

    async fn add_storage(
        &self,
        request: Request<proto::AddStorageRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<InModel<AddStorage>, _>(request.options.take(), request, add_storage).await
    }

    async fn attach_storage(
        &self,
        request: Request<proto::AttachStorageRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<InModel<AttachStorage>, _>(request.options.take(), request, attach_storage)
            .await
    }

    async fn detach_storage(
        &self,
        request: Request<proto::DetachStorageRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<InModel<DetachStorage>, _>(request.options.take(), request, detach_storage)
            .await
    }

    async fn remove_storage(
        &self,
        request: Request<proto::RemoveStorageRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<InModel<RemoveStorage>, _>(request.options.take(), request, remove_storage)
            .await
    }

    async fn create_storage_pool(
        &self,
        request: Request<proto::CreateStoragePoolRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<InModel<CreateStoragePool>, _>(
            request.options.take(),
            request,
            create_storage_pool,
        )
        .await
    }

    async fn remove_storage_pool(
        &self,
        request: Request<proto::RemoveStoragePoolRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<InModel<RemoveStoragePool>, _>(
            request.options.take(),
            request,
            remove_storage_pool,
        )
        .await
    }
}

fn add_storage(request: proto::AddStorageRequest) -> Result<(NamedModel, AddStorage), Failure> {
    let proto::AddStorageRequest { controller, model, unit, store, directive, wait, options: _ } =
        request;
    names::check_unit_or_leader(&unit).in_field("unit")?;
    names::check_endpoint(&store).in_field("store")?;
    let request = storage_request(directive.unwrap_or_default());
    if request.count == 0 {
        return Err(Failure::invalid_field("directive.count", "it must be more than zero"));
    }
    Ok((
        named_model(controller, &model)?,
        AddStorage { unit, store, request, wait: wait_settings(wait)? },
    ))
}

fn attach_storage(
    request: proto::AttachStorageRequest,
) -> Result<(NamedModel, AttachStorage), Failure> {
    let proto::AttachStorageRequest { controller, model, unit, storage, wait, options: _ } =
        request;
    names::check_unit_or_leader(&unit).in_field("unit")?;
    Ok((
        named_model(controller, &model)?,
        AttachStorage { unit, id: storage, wait: wait_settings(wait)? },
    ))
}

fn detach_storage(
    request: proto::DetachStorageRequest,
) -> Result<(NamedModel, DetachStorage), Failure> {
    let proto::DetachStorageRequest { controller, model, storage, force, wait, options: _ } =
        request;
    let skip_wait = wait_settings(wait)?.skip;
    Ok((
        named_model(controller, &model)?,
        DetachStorage { id: storage, unit: None, force, skip_wait },
    ))
}

fn remove_storage(
    request: proto::RemoveStorageRequest,
) -> Result<(NamedModel, RemoveStorage), Failure> {
    let proto::RemoveStorageRequest {
        controller,
        model,
        storage,
        destroy_storage,
        wait,
        options: _,
    } = request;
    let undecided = "say whether to delete its data or to leave its volume, with `destroy_storage`";
    let destroy = destroy_storage.ok_or(Reason::StorageDecisionRequired.because(undecided))?;
    Ok((
        named_model(controller, &model)?,
        RemoveStorage { id: storage, destroy, skip_wait: wait_settings(wait)?.skip },
    ))
}

fn create_storage_pool(
    request: proto::CreateStoragePoolRequest,
) -> Result<(NamedModel, CreateStoragePool), Failure> {
    let proto::CreateStoragePoolRequest {
        controller,
        model,
        name,
        provider,
        attributes,
        options: _,
    } = request;
    names::check_endpoint(&name).in_field("name")?;
    let is_plain = |value: &Value| value.is_string() || value.is_number() || value.is_boolean();
    let attrs =
        proto::from_struct(attributes.unwrap_or_default()).filter(|it| it.values().all(is_plain));
    let attrs = attrs.ok_or("each must be text, a number or a boolean").in_field("attributes")?;
    Ok((
        named_model(controller, &model)?,
        CreateStoragePool { pool: StoragePool { name, provider, attrs } },
    ))
}

fn remove_storage_pool(
    request: proto::RemoveStoragePoolRequest,
) -> Result<(NamedModel, RemoveStoragePool), Failure> {
    let proto::RemoveStoragePoolRequest { controller, model, name, options: _ } = request;

    Ok((named_model(controller, &model)?, RemoveStoragePool { name }))
}

pub(super) fn storage_request(
    proto::StorageDirective { pool, size_mib, count }: proto::StorageDirective,
) -> StorageRequest {
    StorageRequest { pool, size_mib, count: count.unwrap_or(1) }
}

/// A key that sorts `data/2` before `data/10`.
fn in_order(id: &str) -> String {
    let (store, number) = names::unit_order(id);
    format!("{store} {number:020}")
}
