//! `RepositoryService`.

use std::collections::BTreeSet;

use formats::names;
use tonic::{Request, Response, Status};
use tools::http::{Credentials, Origin};

use super::Api;
use super::fields::{InField, non_empty};
use super::paging::Page;
use super::streaming::Events;
use crate::failure::Failure;
use crate::inventory::repositories::Repository;
use crate::proto::repository_service_server::RepositoryService;
use crate::proto::{
    AddRepositoryRequest, BasicCredentials, GetRepositoryRequest, GetRepositoryResponse,
    ListRepositoriesRequest, ListRepositoriesResponse, RemoveRepositoryRequest,
    SyncRepositoriesRequest, add_repository_request,
};
use crate::workflows::repositories::{AddRepository, RemoveRepository, SyncRepositories};

#[tonic::async_trait]
impl RepositoryService for Api {
    type AddRepositoryStream = Events;
    type RemoveRepositoryStream = Events;
    type SyncRepositoriesStream = Events;

    async fn add_repository(
        &self,
        request: Request<AddRepositoryRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<AddRepository, _>(request.options.take(), request, add).await
    }

    async fn remove_repository(
        &self,
        request: Request<RemoveRepositoryRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<RemoveRepository, _>(request.options.take(), request, |request| {
            name("name", request.name)
        })
        .await
    }

    async fn get_repository(
        &self,
        request: Request<GetRepositoryRequest>,
    ) -> Result<Response<GetRepositoryResponse>, Status> {
        let name = name("name", request.into_inner().name)?;
        let repository = self.context.repositories.get(&name).await?;
        Ok(Response::new(GetRepositoryResponse { repository: Some(repository.view()) }))
    }

    async fn list_repositories(
        &self,
        request: Request<ListRepositoriesRequest>,
    ) -> Result<Response<ListRepositoriesResponse>, Status> {
        let ListRepositoriesRequest { page_size, page_token } = request.into_inner();
        let page = Page::new(page_size, &page_token)?;
        let after = page.after.as_deref().unwrap_or_default();
        let mut found = self.context.repositories.list(after, page.items_to_read()).await?;
        let next_page_token = page.finish(&mut found, |repository| &repository.name);
        let repositories = found.iter().map(Repository::view).collect();
        Ok(Response::new(ListRepositoriesResponse { repositories, next_page_token }))
    }

    async fn sync_repositories(
        &self,
        request: Request<SyncRepositoriesRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<SyncRepositories, _>(request.options.take(), request, sync).await
    }
}

pub(super) fn name(field: &'static str, name: String) -> Result<String, Failure> {
    // The usual error quotes the name, and a URL may hold a password.
    if name.contains("://") {
        return Err(Failure::invalid_field(field, "it must be a repository's name, and not a URL"));
    }
    names::check_repository(&name).in_field(field)?;
    Ok(name)
}

fn add(request: AddRepositoryRequest) -> Result<Repository, Failure> {
    let AddRepositoryRequest { name: given, url, credentials: sent, ca_certificate, options: _ } =
        request;
    let name = name("name", given)?;
    let site = Origin::parse(&url).in_field("url")?;
    let ca_certificate = non_empty(ca_certificate);
    match &ca_certificate {
        Some(_) if !site.root.is_secure() => Err("it has no use with an http URL; write https"),
        Some(pem) => tls::Trust::from_pem(pem.as_bytes()).map(drop),
        None => Ok(()),
    }
    .in_field("ca_certificate")?;
    let credentials = sent.map(credentials).transpose()?;
    Ok(Repository { name, site: Origin { credentials, ca_certificate, ..site } })
}

fn credentials(sent: add_repository_request::Credentials) -> Result<Credentials, Failure> {
    use add_repository_request::Credentials as Sent;
    let required = |field, text| non_empty(text).ok_or("it cannot be empty").in_field(field);
    let (field, credentials) = match sent {
        Sent::Basic(BasicCredentials { user, password }) => {
            ("basic.user", Credentials::Basic { user: required("basic.user", user)?, password })
        }
        Sent::Token(token) => ("token", Credentials::Bearer { token: required("token", token)? }),
    };
    credentials.header().in_field(field)?;
    Ok(credentials)
}

fn sync(request: SyncRepositoriesRequest) -> Result<BTreeSet<String>, Failure> {
    request.names.into_iter().map(|given| name("names", given)).collect()
}
