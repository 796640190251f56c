//! `ConnectorService`.

mod back_end;
mod charts;
mod requests;

use formats::names;
use tonic::{Request, Response, Status};

use self::charts::ChartFields;
use super::fields::{InField, non_empty};
use super::paging::Page;
use super::sources::source;
use super::streaming::Events;
use super::{Api, sources};
use crate::deployment::Amendments;
use crate::failure::{Failure, Reason};
use crate::inventory::instances::revision;
use crate::proto::connector_service_server::ConnectorService;
use crate::proto::{
    GetInstanceStatusRequest, GetInstanceStatusResponse, ListInstancesRequest,
    ListInstancesResponse, RevisionState,
};
use crate::workflows::back_ends::{
    Adopt, For, Install, Rollback, SetInstanceLabels, Uninstall, Upgrade,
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
        let is_chart = self.is_chart_source(request.source.as_ref(), &request.chart_fields()).await;
        let convert = either(is_chart, requests::install, charts::install);
        self.start::<Install, _>(request.options.take(), request, convert).await
    }

    async fn upgrade(
        &self,
        request: Request<proto::UpgradeRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        let (controller, fields) = (&request.controller, request.chart_fields());
        let if_absent = async {
            self.is_chart_source(request.source.as_ref(), &fields).await
                || !request.install_if_absent && self.has_only_charts(controller).await
        };
        let is_chart = self.is_for_chart(controller, &request.name, if_absent).await?;
        let convert = either(is_chart, requests::upgrade, charts::upgrade);
        self.start::<Upgrade, _>(request.options.take(), request, convert).await
    }

    async fn rollback(
        &self,
        request: Request<proto::RollbackRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        let is_chart = self.names_chart(&request.controller, &request.name).await?;
        let convert = either(is_chart, requests::rollback, charts::rollback);
        self.start::<Rollback, _>(request.options.take(), request, convert).await
    }

    async fn adopt(
        &self,
        request: Request<proto::AdoptRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        let is_chart = back_end::any(&request.chart_fields())
            || self.has_only_charts(&request.controller).await;
        let convert = either(is_chart, requests::adopt, charts::adopt);
        self.start::<Adopt, _>(request.options.take(), request, convert).await
    }

    async fn uninstall(
        &self,
        request: Request<proto::UninstallRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        let is_chart = self.names_chart(&request.controller, &request.name).await?;
        let convert = either(is_chart, requests::uninstall, charts::uninstall);
        self.start::<Uninstall, _>(request.options.take(), request, convert).await
    }

    async fn set_instance_labels(
        &self,
        request: Request<proto::SetInstanceLabelsRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        let is_chart = self.names_chart(&request.controller, &request.name).await?;
        let convert = either(is_chart, requests::set_labels, requests::set_labels);
        self.start::<SetInstanceLabels, _>(request.options.take(), request, convert).await
    }

    async fn get_instance_status(
        &self,
        request: Request<GetInstanceStatusRequest>,
    ) -> Result<Response<GetInstanceStatusResponse>, Status> {
        let GetInstanceStatusRequest { controller, name, skip_drift } = request.into_inner();
        names::check_model(&name).in_field("name")?;
        Ok(Response::new(match self.chart_named(&controller, &name).await? {
            Some(instance) => self.context.charts().status(&instance, !skip_drift).await?,
            None => {
                workflows::instances::status(&self.context, &controller, &name, !skip_drift).await?
            }
        }))
    }

    async fn list_revisions(
        &self,
        request: Request<proto::ListRevisionsRequest>,
    ) -> Result<Response<proto::ListRevisionsResponse>, Status> {
        let proto::ListRevisionsRequest { controller, name, page_size, page_token } =
            request.into_inner();
        names::check_model(&name).in_field("name")?;
        let page = Page::new(page_size, &page_token)?;
        let (all, current) = match self.chart_named(&controller, &name).await? {
            Some(instance) => {
                (self.context.charts().revisions(&instance).await?, instance.revision)
            }
            None => self.context.instances.history(&controller, &name).await?,
        };
        let (listed, next_page_token) = page.cut(all, |it| revision::name(it.number));
        let mut revisions = Vec::new();
        for revision in listed {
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
        if let Some(instance) = self.chart_named(&controller, &name).await? {
            let mut found = self.context.charts().revision(&instance, revision).await?;
            found.revision = Some(self.with_error(found.revision.unwrap_or_default()).await?);
            return Ok(Response::new(found));
        }
        let instance = self.context.instances.named(&controller, &name).await?;
        let found = self.context.instances.revision(&instance, revision).await?;
        Ok(Response::new(proto::GetRevisionResponse {
            revision: Some(self.with_error(found.view()).await?),
            bundle_yaml: found.workload.to_bundle()?,
            ..Default::default()
        }))
    }

    async fn inspect(
        &self,
        request: Request<proto::InspectRequest>,
    ) -> Result<Response<proto::InspectResponse>, Status> {
        let proto::InspectRequest { source: sent, parameters, controller } = request.into_inner();
        let sent = sent.unwrap_or_default();
        if matches!(sent.kind, Some(proto::source::Kind::Chart(_))) {
            back_end::refuse_for_charts(&[("parameters", !parameters.is_empty())])?;
            let archive = self.context.charts().fetch(charts::source(sent)?).await?;
            return Ok(Response::new(crate::charts::inspect(archive).await?));
        }
        let amendments =
            Amendments { applications: sources::parameters(parameters)?, ..Amendments::default() };
        let source = source(sent)?;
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
        if let Some(instance) = self.chart_named(&controller, &name).await? {
            back_end::refuse_for_charts(&[(
                "cluster",
                !cluster.is_empty() && cluster != instance.place.cluster,
            )])?;
            let all = self.context.charts().services(&instance).await?;
            let (services, next_page_token) =
                page.cut(all, |it| format!("{} {}", it.name, it.namespace));
            return Ok(Response::new(proto::ListServicesResponse { services, next_page_token }));
        }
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
        let ListInstancesRequest { controller, cluster, selector, page_size, page_token } =
            request.into_inner();
        let page = Page::new(page_size, &page_token)?;
        let (after, limit) = (page.after.as_deref().unwrap_or_default(), page.items_to_read());
        let (selector, stored) = (selector.parse().in_field("selector")?, &self.context.instances);
        let (mut instances, mut cluster) = (Vec::new(), non_empty(cluster));
        if let Some(name) = &mut cluster {
            back_end::refuse_for_charts(&[("controller", !controller.is_empty())])?;
            *name = self.context.clusters.describe(name).await?.name;
        } else if !self.has_only_charts(&controller).await {
            instances = stored
                .listed(&stored.matching(&controller, &selector, after, limit).await?)
                .await?;
        }
        if controller.is_empty() {
            let charts = stored.charts(cluster.as_deref(), &selector, after, limit).await?;
            instances.extend(stored.listed(&charts).await?);
            instances.sort_by(|a, b| a.name.cmp(&b.name));
        }
        let next_page_token = page.finish(&mut instances, |instance| &instance.name);
        Ok(Response::new(ListInstancesResponse { instances, next_page_token }))
    }
}

impl Api {
    async fn with_error(&self, mut revision: proto::Revision) -> Result<proto::Revision, Failure> {
        if !matches!(revision.state(), RevisionState::Failed | RevisionState::Undone)
            || revision.operation_id.is_empty()
        {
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

/// Converts a request for the back end that it is for.
fn either<M, J, H>(
    is_chart: bool,
    for_juju: fn(M) -> Result<J, Failure>,
    for_helm: fn(M) -> Result<H, Failure>,
) -> impl FnOnce(M) -> Result<For<J, H>, Failure> {
    move |message| match is_chart {
        true => Ok(For::Helm { helm: for_helm(message)? }),
        false => for_juju(message).map(For::Juju),
    }
}
