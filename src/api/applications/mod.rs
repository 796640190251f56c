//! `ApplicationService`.

mod requests;

use tonic::{Request, Response, Status};

use self::requests::address;
use super::Api;
use super::paging::Page;
use super::streaming::Events;
use crate::proto::application_service_server::ApplicationService;
use crate::workflows::applications::{
    AddUnits, AttachResources, BindEndpoints, DeployApplication, DestroyApplication,
    ExposeApplication, RefreshApplication, RemoveUnits, ResolveUnits, ScaleApplication,
    SetApplicationConfig, SetApplicationConstraints, UnexposeApplication,
};
use crate::{proto, workflows};

#[tonic::async_trait]
impl ApplicationService for Api {
    type AttachResourcesStream = Events;
    type BindEndpointsStream = Events;
    type SetApplicationConstraintsStream = Events;
    type DeployApplicationStream = Events;
    type RefreshApplicationStream = Events;
    type SetApplicationConfigStream = Events;
    type ScaleApplicationStream = Events;
    type AddUnitsStream = Events;
    type RemoveUnitsStream = Events;
    type ExposeApplicationStream = Events;
    type UnexposeApplicationStream = Events;
    type ResolveUnitsStream = Events;
    type DestroyApplicationStream = Events;

    async fn deploy_application(
        &self,
        request: Request<proto::DeployApplicationRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<DeployApplication, _>(request.options.take(), request, requests::deploy).await
    }

    async fn refresh_application(
        &self,
        request: Request<proto::RefreshApplicationRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<RefreshApplication, _>(request.options.take(), request, requests::refresh)
            .await
    }

    async fn set_application_config(
        &self,
        request: Request<proto::SetApplicationConfigRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<SetApplicationConfig, _>(request.options.take(), request, requests::configure)
            .await
    }

    async fn scale_application(
        &self,
        request: Request<proto::ScaleApplicationRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<ScaleApplication, _>(request.options.take(), request, requests::scale).await
    }

    async fn add_units(
        &self,
        request: Request<proto::AddUnitsRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<AddUnits, _>(request.options.take(), request, requests::add_units).await
    }

    async fn remove_units(
        &self,
        request: Request<proto::RemoveUnitsRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<RemoveUnits, _>(request.options.take(), request, requests::remove_units).await
    }

    async fn expose_application(
        &self,
        request: Request<proto::ExposeApplicationRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<ExposeApplication, _>(request.options.take(), request, requests::expose).await
    }

    async fn unexpose_application(
        &self,
        request: Request<proto::UnexposeApplicationRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<UnexposeApplication, _>(request.options.take(), request, requests::unexpose)
            .await
    }

    async fn resolve_units(
        &self,
        request: Request<proto::ResolveUnitsRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<ResolveUnits, _>(request.options.take(), request, requests::resolve).await
    }

    async fn destroy_application(
        &self,
        request: Request<proto::DestroyApplicationRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<DestroyApplication, _>(request.options.take(), request, requests::destroy)
            .await
    }

    async fn get_application_config(
        &self,
        request: Request<proto::GetApplicationConfigRequest>,
    ) -> Result<Response<proto::GetApplicationConfigResponse>, Status> {
        let proto::GetApplicationConfigRequest { controller, model, application } =
            request.into_inner();
        let address = address(controller, &model, application)?;
        Ok(Response::new(workflows::applications::config(&self.context, &address).await?))
    }

    async fn get_application_leader(
        &self,
        request: Request<proto::GetApplicationLeaderRequest>,
    ) -> Result<Response<proto::GetApplicationLeaderResponse>, Status> {
        let proto::GetApplicationLeaderRequest { controller, model, application } =
            request.into_inner();
        let address = address(controller, &model, application)?;
        let unit =
            workflows::applications::leader(&self.context, &address).await?.unwrap_or_default();
        Ok(Response::new(proto::GetApplicationLeaderResponse { unit }))
    }

    async fn list_application_metrics(
        &self,
        request: Request<proto::ListApplicationMetricsRequest>,
    ) -> Result<Response<proto::ListApplicationMetricsResponse>, Status> {
        let proto::ListApplicationMetricsRequest {
            controller,
            model,
            application,
            page_size,
            page_token,
        } = request.into_inner();
        let page = Page::new(page_size, &page_token)?;
        let address = address(controller, &model, application)?;
        let all = workflows::applications::metrics(&self.context, &address).await?.into_iter();
        let mut keyed: Vec<_> = all.filter(|(key, _)| Some(key) > page.after.as_ref()).collect();
        let next_page_token = page.finish(&mut keyed, |(key, _)| key);
        let metrics = keyed.into_iter().map(|(_, metric)| metric).collect();
        Ok(Response::new(proto::ListApplicationMetricsResponse { metrics, next_page_token }))
    }

    async fn list_resources(
        &self,
        request: Request<proto::ListResourcesRequest>,
    ) -> Result<Response<proto::ListResourcesResponse>, Status> {
        let proto::ListResourcesRequest { controller, model, application, page_size, page_token } =
            request.into_inner();
        let (address, page) =
            (address(controller, &model, application)?, Page::new(page_size, &page_token)?);
        let all = workflows::applications::resources(&self.context, &address).await?;
        let (resources, next_page_token) = page.cut(all, |resource| resource.name.clone());
        Ok(Response::new(proto::ListResourcesResponse { resources, next_page_token }))
    }

    async fn get_application_constraints(
        &self,
        request: Request<proto::GetApplicationConstraintsRequest>,
    ) -> Result<Response<proto::GetApplicationConstraintsResponse>, Status> {
        let proto::GetApplicationConstraintsRequest { controller, model, application } =
            request.into_inner();
        let address = address(controller, &model, application)?;
        let constraints = workflows::applications::constraints(&self.context, &address).await?;
        Ok(Response::new(proto::GetApplicationConstraintsResponse { constraints }))
    }

    async fn attach_resources(
        &self,
        request: Request<proto::AttachResourcesRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<AttachResources, _>(request.options.take(), request, requests::attach).await
    }

    async fn bind_endpoints(
        &self,
        request: Request<proto::BindEndpointsRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<BindEndpoints, _>(request.options.take(), request, requests::bind).await
    }

    async fn set_application_constraints(
        &self,
        request: Request<proto::SetApplicationConstraintsRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<SetApplicationConstraints, _>(
            request.options.take(),
            request,
            requests::constrain,
        )
        .await
    }
}
