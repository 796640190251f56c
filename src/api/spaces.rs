//! `SpaceService`.

use formats::names;
use tonic::{Request, Response, Status};

use super::Api;
use super::fields::InField;
use super::models::named_model;
use super::paging::Page;
use super::streaming::Events;
use crate::failure::Failure;
use crate::inventory::models::NamedModel;
use crate::proto;
use crate::proto::space_service_server::SpaceService;
use crate::workflows::InModel;
use crate::workflows::spaces::{self, CreateSpace, MoveSubnets, RemoveSpace};

#[tonic::async_trait]
impl SpaceService for Api {
    type CreateSpaceStream = Events;
    type MoveSubnetsStream = Events;
    type RemoveSpaceStream = Events;

    async fn list_spaces(
        &self,
        request: Request<proto::ListSpacesRequest>,
    ) -> Result<Response<proto::ListSpacesResponse>, Status> {
        let proto::ListSpacesRequest { controller, model, page_size, page_token } =
            request.into_inner();
        let page = Page::new(page_size, &page_token)?;
        let model = named_model(controller, &model)?.open(&self.context.controllers).await?;
        let (spaces, next_page_token) =
            page.cut(spaces::list(&model).await.map_err(Failure::from)?, |it| it.name.clone());
        Ok(Response::new(proto::ListSpacesResponse { spaces, next_page_token }))
    }

    async fn list_subnets(
        &self,
        request: Request<proto::ListSubnetsRequest>,
    ) -> Result<Response<proto::ListSubnetsResponse>, Status> {
        let proto::ListSubnetsRequest { controller, model, page_size, page_token } =
            request.into_inner();
        let page = Page::new(page_size, &page_token)?;
        let model = named_model(controller, &model)?.open(&self.context.controllers).await?;
        let (subnets, next_page_token) = page
            .cut(spaces::subnets(&model).await?, |it| format!("{} {}", it.cidr, it.provider_id));
        Ok(Response::new(proto::ListSubnetsResponse { subnets, next_page_token }))
    }

    async fn create_space(
        &self,
        request: Request<proto::CreateSpaceRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<InModel<CreateSpace>, _>(request.options.take(), request, create_space).await
    }

    async fn move_subnets(
        &self,
        request: Request<proto::MoveSubnetsRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<InModel<MoveSubnets>, _>(request.options.take(), request, move_subnets).await
    }

    async fn remove_space(
        &self,
        request: Request<proto::RemoveSpaceRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<InModel<RemoveSpace>, _>(request.options.take(), request, remove_space).await
    }
}

fn create_space(request: proto::CreateSpaceRequest) -> Result<(NamedModel, CreateSpace), Failure> {
    let proto::CreateSpaceRequest { controller, model, name, subnets, options: _ } = request;
    // A space's name has the rule of a model's.
    names::check_model(&name).in_field("name")?;
    Ok((named_model(controller, &model)?, CreateSpace { name, subnets }))
}

fn move_subnets(request: proto::MoveSubnetsRequest) -> Result<(NamedModel, MoveSubnets), Failure> {
    let proto::MoveSubnetsRequest { controller, model, space, subnets, options: _ } = request;
    if subnets.is_empty() {
        return Err(Failure::invalid_field("subnets", "name at least one"));
    }
    Ok((named_model(controller, &model)?, MoveSubnets { space, subnets }))
}

fn remove_space(request: proto::RemoveSpaceRequest) -> Result<(NamedModel, RemoveSpace), Failure> {
    let proto::RemoveSpaceRequest { controller, model, name, options: _ } = request;

    Ok((named_model(controller, &model)?, RemoveSpace { name, subnets: Vec::new() }))
}
