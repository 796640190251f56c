//! `OperationService`.

use tonic::{Request, Response, Status};

use super::Api;
use super::fields::InField;
use super::paging::Page;
use super::streaming::{Events, stream};
use crate::proto::operation_service_server::OperationService;
use crate::proto::{
    CancelOperationRequest, CancelOperationResponse, GetOperationRequest, GetOperationResponse,
    ListOperationsRequest, ListOperationsResponse, OperationState, WatchOperationRequest,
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
        let state = OperationState::try_from(request.state).in_field("state")?;
        let state = Some(state).filter(|state| *state != OperationState::Unspecified);
        let mut operations =
            self.engine.list(state, page.after.as_deref(), page.items_to_read()).await?;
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
