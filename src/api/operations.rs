//! `OperationService`.

use formats::names::ModelName;
use store::OperationFilter;
use tonic::{Request, Response, Status};

use super::Api;
use super::fields::{InField, duration, non_empty};
use super::paging::Page;
use super::streaming::{Events, stream};
use crate::caller::Scope;
use crate::engine::Filter;
use crate::failure::Failure;
use crate::proto;
use crate::proto::operation_service_server::OperationService;
use crate::proto::{
    CancelOperationRequest, CancelOperationResponse, GetOperationRequest, GetOperationResponse,
    ListOperationsRequest, ListOperationsResponse, OperationState, WatchOperationRequest, Word,
};

#[tonic::async_trait]
impl OperationService for Api {
    type WatchOperationStream = Events;

    async fn get_operation(
        &self,
        request: Request<GetOperationRequest>,
    ) -> Result<Response<GetOperationResponse>, Status> {
        let operation = self.engine.get(&request.get_ref().id).await?;
        Ok(Response::new(GetOperationResponse { operation: Some(operation) }))
    }

    async fn list_operations(
        &self,
        request: Request<ListOperationsRequest>,
    ) -> Result<Response<ListOperationsResponse>, Status> {
        let request = request.into_inner();
        let page = Page::new(request.page_size, &request.page_token)?;
        let filter = self.filter(request).await?;
        let mut operations =
            self.engine.list(&filter, page.after.as_deref(), page.items_to_read()).await?;
        let next_page_token = page.finish(&mut operations, |operation| &operation.id);
        Ok(Response::new(ListOperationsResponse { operations, next_page_token }))
    }

    async fn watch_operation(
        &self,
        request: Request<WatchOperationRequest>,
    ) -> Result<Response<Events>, Status> {
        let WatchOperationRequest { id, after_sequence } = request.into_inner();
        Ok(stream(self.engine.watch(&id, after_sequence).await?))
    }

    async fn cancel_operation(
        &self,
        request: Request<CancelOperationRequest>,
    ) -> Result<Response<CancelOperationResponse>, Status> {
        let operation = self.engine.cancel(&request.get_ref().id).await?;
        Ok(Response::new(CancelOperationResponse { operation: Some(operation) }))
    }
}

impl Api {
    async fn filter(&self, request: ListOperationsRequest) -> Result<Filter, Failure> {
        let ListOperationsRequest {
            state,
            kind,
            caller,
            controller,
            instance,
            model,
            parent_id,
            error_reason,
            since,
            until,
            min_duration,
            id_part,
            page_size: _,
            page_token: _,
        } = request;
        let state = match OperationState::try_from(state).in_field("state")? {
            OperationState::Unspecified => String::new(),
            state => state.word(),
        };
        let mut scopes = Vec::new();
        if let Some(name) = non_empty(instance) {
            let found = self.context.instances.named(&controller, &name).await;
            let model = found.ok().map(|instance| Scope::Model(instance.model.name));
            scopes.push(model.into_iter().chain([Scope::Instance(name)]).collect());
        }
        if let Some(model) = non_empty(model) {
            scopes.push(vec![Scope::Model(model.parse::<ModelName>().in_field("model")?.name)]);
        }
        if let Some(name) = non_empty(controller) {
            scopes.push(vec![Scope::Controller(name.clone()), Scope::WholeController(name)]);
        }
        let time = |field, time: Option<_>| {
            time.map(|it| proto::from_timestamp(it).ok_or("it is out of range"))
                .transpose()
                .in_field(field)
        };
        let (since, until) = (time("since", since)?, time("until", until)?);
        Ok(Filter {
            stored: OperationFilter { state, kind, id_part, since, until },
            scopes,
            caller,
            parent_id,
            error_reason,
            min_duration: duration("min_duration", min_duration)?.unwrap_or_default(),
        })
    }
}
