//! `ConnectorService`.

mod requests;

use formats::names;
use tonic::{Request, Response, Status};

use self::requests::{adopt, install, rollback, uninstall, upgrade};
use super::fields::InField;
use super::paging::Page;
use super::sources::source;
use super::streaming::Events;
use super::{Api, sources};
use crate::deployment::Amendments;
use crate::failure::{Failure, Reason};
use crate::proto::connector_service_server::ConnectorService;
use crate::proto::{
    GetInstanceStatusRequest, GetInstanceStatusResponse, ListInstancesRequest,
    ListInstancesResponse, RevisionState,
};
use crate::workflows::instances::{
    Adopt, Install, Rollback, SetInstanceLabels, Uninstall, Upgrade,
};
use crate::{caller, proto, workflows};

#[tonic::async_trait]
impl ConnectorService for Api {
    type InstallStream = Events;
    type UpgradeStream = Events;
    type RollbackStream = Events;
    type AdoptStream = Events;
    type SetInstanceLabelsStream = Events;
    type UninstallStream = Events;

    async fn install(
        &self,
        request: Request<proto::InstallRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<Install, _>(request.options.take(), request, install).await
    }

    async fn upgrade(
        &self,
        request: Request<proto::UpgradeRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<Upgrade, _>(request.options.take(), request, upgrade).await
    }

    async fn rollback(
        &self,
        request: Request<proto::RollbackRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<Rollback, _>(request.options.take(), request, rollback).await
    }

    async fn adopt(
        &self,
        request: Request<proto::AdoptRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<Adopt, _>(request.options.take(), request, adopt).await
    }

    async fn uninstall(
        &self,
        request: Request<proto::UninstallRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<Uninstall, _>(request.options.take(), request, uninstall).await
    }

    async fn set_instance_labels(
        &self,
        request: Request<proto::SetInstanceLabelsRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<SetInstanceLabels, _>(request.options.take(), request, requests::set_labels)
            .await
    }

    async fn get_instance_status(
        &self,
        request: Request<GetInstanceStatusRequest>,
    ) -> Result<Response<GetInstanceStatusResponse>, Status> {
        let GetInstanceStatusRequest { controller, name, skip_drift } = request.into_inner();
        names::check_model(&name).in_field("name")?;
        Ok(Response::new(
            workflows::instances::status(&self.context, &controller, &name, !skip_drift).await?,
        ))
    }

    async fn list_revisions(
        &self,
        request: Request<proto::ListRevisionsRequest>,
    ) -> Result<Response<proto::ListRevisionsResponse>, Status> {
        let proto::ListRevisionsRequest { controller, name, page_size, page_token } =
            request.into_inner();
        names::check_model(&name).in_field("name")?;
        let page = Page::new(page_size, &page_token)?;
        let (all, current) = self.context.instances.history(&controller, &name).await?;
        let (keyed, next_page_token) = page.cut(all, |(key, _)| key.clone());
        let mut revisions = Vec::new();
        for (_, revision) in keyed {
            revisions.push(self.with_error(revision).await?);
        }
        Ok(Response::new(proto::ListRevisionsResponse { revisions, next_page_token, current }))
    }

    async fn get_revision(
        &self,
        request: Request<proto::GetRevisionRequest>,
    ) -> Result<Response<proto::GetRevisionResponse>, Status> {
        let proto::GetRevisionRequest { controller, name, revision } = request.into_inner();
        names::check_model(&name).in_field("name")?;
        let instance = self.context.instances.named(&controller, &name).await?;
        let found = self.context.instances.revision(&instance, revision).await?;
        Ok(Response::new(proto::GetRevisionResponse {
            revision: Some(self.with_error(found.view()).await?),
            bundle_yaml: found.workload.to_bundle()?,
        }))
    }

    async fn inspect(
        &self,
        request: Request<proto::InspectRequest>,
    ) -> Result<Response<proto::InspectResponse>, Status> {
        let proto::InspectRequest { source: sent, parameters, controller } = request.into_inner();
        let amendments =
            Amendments { applications: sources::parameters(parameters)?, ..Amendments::default() };
        let source = source(sent.unwrap_or_default())?;
        Ok(Response::new(
            workflows::instances::inspect(&self.context, &controller, source, amendments).await?,
        ))
    }

    async fn list_instance_services(
        &self,
        request: Request<proto::ListInstanceServicesRequest>,
    ) -> Result<Response<proto::ListServicesResponse>, Status> {
        let proto::ListInstanceServicesRequest { controller, name, cluster, page_size, page_token } =
            request.into_inner();
        names::check_model(&name).in_field("name")?;
        let page = Page::new(page_size, &page_token)?;
        let instance = self.context.instances.named(&controller, &name).await?;
        // Juju gives a model's namespace the model's name.
        let (clusters, namespace) = (&self.context.clusters, &instance.model.name);
        let all = match instance.host_cluster().filter(|own| cluster.is_empty() || cluster == **own)
        {
            // Whoever may use the instance may see into its own namespace.
            Some(own) => caller::as_server(clusters.services(own, namespace)).await?,
            None => clusters.services(&cluster, namespace).await?,
        };
        let (services, next_page_token) = page.cut(all, |service| service.name.clone());
        Ok(Response::new(proto::ListServicesResponse { services, next_page_token }))
    }

    async fn list_instances(
        &self,
        request: Request<ListInstancesRequest>,
    ) -> Result<Response<ListInstancesResponse>, Status> {
        let request = request.into_inner();
        let page = Page::new(request.page_size, &request.page_token)?;
        let after = page.after.as_deref().unwrap_or_default();
        let selector = request.selector.parse().in_field("selector")?;
        let mut instances = self
            .context
            .instances
            .select(&request.controller, &selector, after, page.items_to_read())
            .await?;
        let next_page_token = page.finish(&mut instances, |instance| &instance.name);
        Ok(Response::new(ListInstancesResponse { instances, next_page_token }))
    }
}

impl Api {
    async fn with_error(&self, mut revision: proto::Revision) -> Result<proto::Revision, Failure> {
        if !matches!(revision.state(), RevisionState::Failed | RevisionState::Undone) {
            return Ok(revision);
        }
        match self.engine.get(&revision.operation_id).await {
            Ok(operation) => {
                let error = operation.outcome.and_then(|outcome| outcome.error);
                revision.error_reason = operation.error_reason;
                revision.error_message = error.map(|error| error.message).unwrap_or_default();
            }
            Err(failure) if failure.reason == Reason::OperationNotFound => {}
            Err(failure) => return Err(failure),
        }
        Ok(revision)
    }
}
