//! `ConnectorService`.

use std::collections::BTreeMap;

use tonic::{Request, Response, Status};

use super::Api;
use super::fields::{self, InField, non_empty};
use super::paging::Page;
use super::streaming::Events;
use crate::failure::Failure;
use crate::formats::archive::Archive;
use crate::formats::bundle::CharmhubCharm;
use crate::formats::names::{self, ModelName};
use crate::proto::connector_service_server::ConnectorService;
use crate::proto::{
    self, GetInstanceStatusRequest, GetInstanceStatusResponse, ListInstancesRequest,
    ListInstancesResponse, file, source,
};
use crate::workflows::deployment::{Content, Source};
use crate::workflows::instances::{InstallRequest, Removal, UninstallRequest};

#[tonic::async_trait]
impl ConnectorService for Api {
    type InstallStream = Events;
    type UninstallStream = Events;

    async fn install(
        &self,
        request: Request<proto::InstallRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start(&self.workflows.install, request.options.take(), request, install).await
    }

    async fn uninstall(
        &self,
        request: Request<proto::UninstallRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start(&self.workflows.uninstall, request.options.take(), request, uninstall).await
    }

    async fn get_instance_status(
        &self,
        request: Request<GetInstanceStatusRequest>,
    ) -> Result<Response<GetInstanceStatusResponse>, Status> {
        let GetInstanceStatusRequest { controller, name } = request.into_inner();
        names::check_model(&name).in_field("name")?;
        Ok(Response::new(self.workflows.instances.status(&controller, &name).await?))
    }

    async fn list_instances(
        &self,
        request: Request<ListInstancesRequest>,
    ) -> Result<Response<ListInstancesResponse>, Status> {
        let request = request.into_inner();
        let page = Page::new(request.page_size, &request.page_token)?;
        let after = page.after.as_deref().unwrap_or_default();
        let mut instances =
            self.workflows.instances.list(&request.controller, after, page.items_to_read()).await?;
        let next_page_token = page.finish(&mut instances, |instance| &instance.name);
        Ok(Response::new(ListInstancesResponse { instances, next_page_token }))
    }
}

// Each conversion takes its message apart whole, so that a new field cannot be left unread.

fn install(request: proto::InstallRequest) -> Result<InstallRequest, Failure> {
    let proto::InstallRequest {
        controller,
        name,
        source: sent,
        model,
        cloud,
        cluster,
        trust,
        wait,
        options: _,
    } = request;
    names::check_model(&name).in_field("name")?;
    let model: ModelName =
        if model.is_empty() { &name } else { &model }.parse().in_field("model")?;
    names::check_model(&model.name).in_field("model")?;
    let (source, wait) = (source(sent.unwrap_or_default())?, fields::wait_settings(wait)?);
    let (cloud, cluster) = (non_empty(cloud), non_empty(cluster));
    if cloud.is_some() && cluster.is_some() {
        return Err(Failure::invalid_field("cluster", "it cannot go with `cloud`; set one"));
    }
    Ok(InstallRequest { controller, name, model, source, cloud, cluster, trust, wait })
}

fn uninstall(request: proto::UninstallRequest) -> Result<UninstallRequest, Failure> {
    let proto::UninstallRequest { controller, name, force, destroy_storage, wait, options: _ } =
        request;
    names::check_model(&name).in_field("name")?;
    let wait = fields::wait_settings(wait)?;
    Ok(UninstallRequest {
        controller,
        name,
        removal: Removal { force, destroy_storage },
        skip_wait: wait.skip,
    })
}

pub(super) fn source(source: proto::Source) -> Result<Source, Failure> {
    let proto::Source { kind, files } = source;
    let main = match kind
        .ok_or("set one of bundle_yaml, archive, artifact and charmhub")
        .in_field("source")?
    {
        source::Kind::BundleYaml(text) => Content::Inline(text.into()),
        source::Kind::Archive(bytes) if Archive::looks_like_one(&bytes) => Content::Inline(bytes),
        source::Kind::Archive(_) => {
            return Err(Failure::invalid_field(
                "source.archive",
                "it is neither a zip nor a tar.gz",
            ));
        }
        source::Kind::Artifact(sha256) => {
            Content::Artifact(fields::sha256("source.artifact", &sha256)?)
        }
        source::Kind::Charmhub(charm) if files.is_empty() => return charmhub(charm),
        source::Kind::Charmhub(_) => {
            return Err(Failure::invalid_field("source.files", "a Charmhub charm takes none"));
        }
    };
    let mut contents = BTreeMap::new();
    for (path, proto::File { content }) in files {
        let content = match content
            .ok_or_else(|| format!("{path} needs data or an artifact"))
            .in_field("source.files")?
        {
            file::Content::Data(bytes) => Content::Inline(bytes),
            file::Content::Artifact(sha256) => {
                Content::Artifact(fields::sha256("source.files", &sha256)?)
            }
        };
        contents.insert(path, content);
    }
    Ok(Source::Sent { main, files: contents })
}

fn charmhub(charm: proto::CharmhubCharm) -> Result<Source, Failure> {
    let proto::CharmhubCharm { name, channel, revision, base } = charm;
    Ok(Source::Charmhub {
        charm: CharmhubCharm::new(&name, non_empty(channel), revision)
            .in_field("source.charmhub")?,
        base: non_empty(base)
            .map(|base| base.parse())
            .transpose()
            .in_field("source.charmhub.base")?,
    })
}
