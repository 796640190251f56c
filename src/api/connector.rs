//! `ConnectorService`.

use formats::names;
use formats::names::ModelName;
use juju::{Removal, UnitRemoval};
use tonic::{Request, Response, Status};

use super::fields::{InField, non_empty};
use super::paging::Page;
use super::sources::source;
use super::streaming::Events;
use super::{Api, fields, sources};
use crate::deployment::{Amendments, Policy};
use crate::failure::Failure;
use crate::inventory::models::NamedModel;
use crate::proto::connector_service_server::ConnectorService;
use crate::proto::{
    GetInstanceStatusRequest, GetInstanceStatusResponse, ListInstancesRequest,
    ListInstancesResponse,
};
use crate::workflows::instances::{
    Adopt, AdoptRequest, ChangeRequest, Install, InstallRequest, Rollback, RollbackRequest,
    Uninstall, UninstallRequest, Upgrade, UpgradeRequest,
};
use crate::{proto, workflows};

#[tonic::async_trait]
impl ConnectorService for Api {
    type InstallStream = Events;
    type UpgradeStream = Events;
    type RollbackStream = Events;
    type AdoptStream = Events;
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
        let revisions = keyed.into_iter().map(|(_, revision)| revision).collect();
        Ok(Response::new(proto::ListRevisionsResponse { revisions, next_page_token, current }))
    }

    async fn inspect(
        &self,
        request: Request<proto::InspectRequest>,
    ) -> Result<Response<proto::InspectResponse>, Status> {
        let proto::InspectRequest { source: sent, parameters, controller } = request.into_inner();
        let amendments =
            Amendments { applications: sources::parameters(parameters)?, trust: false };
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
        let instance = self.context.instances.describe(&controller, &name).await?;
        // Juju gives a model's namespace the model's name.
        let namespace = instance.model.rsplit('/').next().unwrap_or_default();
        let cluster = non_empty(cluster).unwrap_or(instance.cluster);
        let all = self.context.clusters.services(&cluster, namespace).await?;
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
        let mut instances =
            self.context.instances.list(&request.controller, after, page.items_to_read()).await?;
        let next_page_token = page.finish(&mut instances, |instance| &instance.name);
        Ok(Response::new(ListInstancesResponse { instances, next_page_token }))
    }
}

// Each conversion destructures its whole message, so that a new field cannot be left unread.

fn install(request: proto::InstallRequest) -> Result<InstallRequest, Failure> {
    let proto::InstallRequest {
        controller,
        name,
        source: sent,
        model,
        cloud,
        cluster,
        trust,
        parameters,
        atomic,
        dry_run,
        wait,
        options: _,
    } = request;
    names::check_model(&name).in_field("name")?;
    let model = model_or(&name, &model)?;
    let (source, wait) = (source(sent.unwrap_or_default())?, fields::wait_settings(wait)?);
    let (cloud, cluster) = (non_empty(cloud), non_empty(cluster));
    if cloud.is_some() && cluster.is_some() {
        return Err(Failure::invalid_field("cluster", "it cannot go with `cloud`; set one"));
    }
    let parameters = sources::parameters(parameters)?;
    Ok(InstallRequest {
        controller,
        name,
        model,
        source,
        parameters,
        cloud,
        cluster,
        trust,
        atomic,
        dry_run,
        wait,
    })
}

fn upgrade(request: proto::UpgradeRequest) -> Result<UpgradeRequest, Failure> {
    let proto::UpgradeRequest {
        controller,
        name,
        source: sent,
        parameters,
        trust,
        prune,
        adopt,
        force,
        destroy_storage,
        atomic,
        dry_run,
        wait,
        options: _,
    } = request;
    names::check_model(&name).in_field("name")?;
    let (removal, wait) = (UnitRemoval { force, destroy_storage }, fields::wait_settings(wait)?);
    Ok(UpgradeRequest {
        common: ChangeRequest { controller, name, removal, dry_run, wait },
        source: sent.map(source).transpose()?,
        parameters: sources::parameters(parameters)?,
        trust,
        policy: Policy { prune, adopt },
        atomic,
    })
}

fn rollback(request: proto::RollbackRequest) -> Result<RollbackRequest, Failure> {
    let proto::RollbackRequest {
        controller,
        name,
        revision,
        keep_applications,
        force,
        destroy_storage,
        dry_run,
        wait,
        options: _,
    } = request;
    names::check_model(&name).in_field("name")?;
    let (removal, wait) = (UnitRemoval { force, destroy_storage }, fields::wait_settings(wait)?);
    let common = ChangeRequest { controller, name, removal, dry_run, wait };
    Ok(RollbackRequest {
        common,
        revision: Some(revision).filter(|number| *number > 0),
        keep_applications,
    })
}

fn adopt(request: proto::AdoptRequest) -> Result<AdoptRequest, Failure> {
    let proto::AdoptRequest { controller, name, model, wait, options: _ } = request;
    names::check_model(&name).in_field("name")?;
    let model = NamedModel { controller, name: model_or(&name, &model)? };
    Ok(AdoptRequest { name, model, accept: fields::wait_settings(wait)?.accept })
}

fn model_or(instance: &str, model: &str) -> Result<ModelName, Failure> {
    let model: ModelName =
        if model.is_empty() { instance } else { model }.parse().in_field("model")?;
    names::check_model(&model.name).in_field("model")?;
    Ok(model)
}

fn uninstall(request: proto::UninstallRequest) -> Result<UninstallRequest, Failure> {
    let proto::UninstallRequest {
        controller,
        name,
        force,
        destroy_storage,
        destroy_model,
        wait,
        options: _,
    } = request;
    names::check_model(&name).in_field("name")?;
    let wait = fields::wait_settings(wait)?;
    Ok(UninstallRequest {
        controller,
        name,
        removal: Removal { force, destroy_storage },
        destroy_model,
        skip_wait: wait.skip,
    })
}
