//! `TopologyService`.

use formats::names;
use tonic::{Request, Response, Status};

use super::fields::{InField, non_empty};
use super::paging::Page;
use super::streaming::Events;
use super::{Api, fields, sources};
use crate::failure::Failure;
use crate::inventory::artifacts::Content;
use crate::proto;
use crate::proto::template;
use crate::proto::topology_service_server::TopologyService;
use crate::topologies::{DeployRequest, SentTemplate};
use crate::workflows::topologies::{
    DeployTopology, UndeployRequest, UndeployTopology, UpdateTopology,
};

#[tonic::async_trait]
impl TopologyService for Api {
    type DeployTopologyStream = Events;
    type UpdateTopologyStream = Events;
    type UndeployTopologyStream = Events;

    async fn validate_topology(
        &self,
        request: Request<proto::ValidateTopologyRequest>,
    ) -> Result<Response<proto::ValidateTopologyResponse>, Status> {
        let proto::ValidateTopologyRequest { name, template: sent, cluster, offline } =
            request.into_inner();
        let (name, template) = (name_or_default(name)?, template(sent)?);
        Ok(Response::new(self.context.topologies.validate(name, template, cluster, offline).await?))
    }

    async fn translate_topology(
        &self,
        request: Request<proto::TranslateTopologyRequest>,
    ) -> Result<Response<proto::TranslateTopologyResponse>, Status> {
        let proto::TranslateTopologyRequest { name, template: sent } = request.into_inner();
        let (name, template) = (name_or_default(name)?, template(sent)?);
        Ok(Response::new(self.context.topologies.translate(&name, template).await?))
    }

    async fn deploy_topology(
        &self,
        request: Request<proto::DeployTopologyRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<DeployTopology, _>(request.options.take(), request, deploy).await
    }

    async fn update_topology(
        &self,
        request: Request<proto::UpdateTopologyRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<UpdateTopology, _>(request.options.take(), request, update).await
    }

    async fn undeploy_topology(
        &self,
        request: Request<proto::UndeployTopologyRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<UndeployTopology, _>(request.options.take(), request, undeploy).await
    }

    async fn get_topology(
        &self,
        request: Request<proto::GetTopologyRequest>,
    ) -> Result<Response<proto::GetTopologyResponse>, Status> {
        let proto::GetTopologyRequest { name, with_drift } = request.into_inner();
        let topology = self.context.topologies.describe(&checked(name)?, with_drift).await?;
        Ok(Response::new(proto::GetTopologyResponse { topology: Some(topology) }))
    }

    async fn list_topologies(
        &self,
        request: Request<proto::ListTopologiesRequest>,
    ) -> Result<Response<proto::ListTopologiesResponse>, Status> {
        let proto::ListTopologiesRequest { page_size, page_token } = request.into_inner();
        let page = Page::new(page_size, &page_token)?;
        let after = page.after.as_deref().unwrap_or_default();
        let mut topologies = self.context.topologies.list(after, page.items_to_read()).await?;
        let next_page_token = page.finish(&mut topologies, |topology| &topology.name);
        Ok(Response::new(proto::ListTopologiesResponse { topologies, next_page_token }))
    }

    async fn query_topology(
        &self,
        request: Request<proto::QueryTopologyRequest>,
    ) -> Result<Response<proto::QueryTopologyResponse>, Status> {
        Ok(Response::new(
            self.context.topologies.query(&checked(request.into_inner().name)?).await?,
        ))
    }
}

fn deploy(request: proto::DeployTopologyRequest) -> Result<DeployRequest, Failure> {
    let proto::DeployTopologyRequest {
        name,
        template: sent,
        cluster,
        dry_run,
        skip_wait,
        options: _,
    } = request;
    Ok(DeployRequest {
        name: checked(name)?,
        template: template(sent)?,
        cluster,
        dry_run,
        skip_wait,
    })
}

fn update(request: proto::UpdateTopologyRequest) -> Result<DeployRequest, Failure> {
    let proto::UpdateTopologyRequest { name, template: sent, dry_run, skip_wait, options: _ } =
        request;
    Ok(DeployRequest {
        name: checked(name)?,
        template: template(sent)?,
        cluster: String::new(),
        dry_run,
        skip_wait,
    })
}

fn undeploy(request: proto::UndeployTopologyRequest) -> Result<UndeployRequest, Failure> {
    let proto::UndeployTopologyRequest { name, force, skip_wait, options: _ } = request;
    Ok(UndeployRequest { name: checked(name)?, force, skip_wait })
}

fn template(template: Option<proto::Template>) -> Result<SentTemplate, Failure> {
    let proto::Template { content, files, inputs } = template.unwrap_or_default();
    let main = match content.ok_or("set one of yaml, data and artifact").in_field("template")? {
        template::Content::Yaml(text) => Content::Inline(text.into()),
        template::Content::Data(bytes) => Content::Inline(bytes),
        template::Content::Artifact(sha256) => {
            Content::Artifact(fields::sha256("template.artifact", &sha256)?)
        }
    };
    let inputs =
        proto::from_struct(inputs.unwrap_or_default()).ok_or("it has a NaN or an infinity");
    Ok(SentTemplate {
        main,
        files: sources::files("template.files", files)?,
        inputs: inputs.in_field("template.inputs")?,
    })
}

fn name_or_default(name: String) -> Result<String, Failure> {
    checked(non_empty(name).unwrap_or_else(|| "app".to_owned()))
}

/// Checks a topology's name, which becomes a label's value and a folder's name.
fn checked(name: String) -> Result<String, Failure> {
    names::check_model(&name).map(|()| name).in_field("name")
}
