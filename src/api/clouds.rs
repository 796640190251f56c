//! `CloudService`.

use std::collections::BTreeSet;

use formats::names;
use juju::{Cloud, Credential, Region};
use tonic::{Request, Response, Status};

use super::Api;
use super::controllers::model_defaults;
use super::fields::{InField, non_empty};
use super::paging::Page;
use super::streaming::Events;
use crate::failure::Failure;
use crate::proto::cloud_service_server::CloudService;
use crate::proto::{
    AddCloudRequest, AddCredentialRequest, CloudDefinition, CloudRegion, GetCloudRequest,
    GetCloudResponse, GetCredentialRequest, GetCredentialResponse, ListCloudsRequest,
    ListCloudsResponse, RemoveCloudRequest, RemoveCredentialRequest,
};
use crate::workflows;
use crate::workflows::clouds::{
    AddCloud, AddCredential, AddRequest, CloudName, CredentialName, NewCredential, RemoveCloud,
    RemoveCredential,
};

#[tonic::async_trait]
impl CloudService for Api {
    type AddCloudStream = Events;
    type RemoveCloudStream = Events;
    type AddCredentialStream = Events;
    type RemoveCredentialStream = Events;

    async fn add_cloud(
        &self,
        request: Request<AddCloudRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<AddCloud, _>(request.options.take(), request, add).await
    }

    async fn remove_cloud(
        &self,
        request: Request<RemoveCloudRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        let convert = |RemoveCloudRequest { controller, name, options: _ }| cloud(controller, name);
        self.start::<RemoveCloud, _>(request.options.take(), request, convert).await
    }

    async fn get_cloud(
        &self,
        request: Request<GetCloudRequest>,
    ) -> Result<Response<GetCloudResponse>, Status> {
        let GetCloudRequest { controller, name } = request.into_inner();
        Ok(Response::new(workflows::clouds::get(&self.context, cloud(controller, name)?).await?))
    }

    async fn list_clouds(
        &self,
        request: Request<ListCloudsRequest>,
    ) -> Result<Response<ListCloudsResponse>, Status> {
        let ListCloudsRequest { controller, page_size, page_token } = request.into_inner();
        let page = Page::new(page_size, &page_token)?;
        let after = page.after.as_deref().unwrap_or_default();
        let mut clouds =
            workflows::clouds::list(&self.context, &controller, after, page.items_to_read())
                .await?;
        let next_page_token = page.finish(&mut clouds, |cloud| &cloud.name);
        Ok(Response::new(ListCloudsResponse { clouds, next_page_token }))
    }

    async fn add_credential(
        &self,
        request: Request<AddCredentialRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<AddCredential, _>(request.options.take(), request, add_credential).await
    }

    async fn remove_credential(
        &self,
        request: Request<RemoveCredentialRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        let convert = |RemoveCredentialRequest { controller, cloud, name, options: _ }| {
            credential(controller, cloud, name)
        };
        self.start::<RemoveCredential, _>(request.options.take(), request, convert).await
    }

    async fn get_credential(
        &self,
        request: Request<GetCredentialRequest>,
    ) -> Result<Response<GetCredentialResponse>, Status> {
        let GetCredentialRequest { controller, cloud, name } = request.into_inner();
        let wanted = credential(controller, cloud, name)?;
        let credential = workflows::clouds::credential(&self.context, wanted).await?;
        Ok(Response::new(GetCredentialResponse { credential: Some(credential) }))
    }
}

fn cloud(controller: String, name: String) -> Result<CloudName, Failure> {
    names::check_cloud(&name).in_field("name")?;
    Ok(CloudName { controller, name })
}

fn credential(controller: String, cloud: String, name: String) -> Result<CredentialName, Failure> {
    names::check_cloud(&cloud).in_field("cloud")?;
    names::check_credential(&name).in_field("name")?;
    Ok(CredentialName { controller, cloud, name })
}

fn add(request: AddCloudRequest) -> Result<AddRequest, Failure> {
    let AddCloudRequest { controller, name, definition, config, force, options: _ } = request;
    names::check_cloud(&name).in_field("name")?;
    let CloudDefinition {
        r#type,
        auth_types,
        endpoint,
        identity_endpoint,
        storage_endpoint,
        regions,
        ca_certificates,
        skip_tls_verify,
    } = definition.ok_or("it is required").in_field("definition")?;
    let kind = non_empty(r#type).ok_or("it is required").in_field("definition.type")?;
    if auth_types.is_empty() {
        let problem = "give at least one, or `empty` for a cloud that needs no credential";
        return Err(Failure::invalid_field("definition.auth_types", problem));
    }
    let mut seen = BTreeSet::new();
    if !regions.iter().all(|region| !region.name.is_empty() && seen.insert(&region.name)) {
        return Err(Failure::invalid_field("definition.regions", "each needs a name of its own"));
    }
    let region = |CloudRegion { name, endpoint, identity_endpoint, storage_endpoint }| Region {
        name,
        endpoint,
        identity_endpoint,
        storage_endpoint,
    };
    let cloud = Cloud {
        auth_types,
        endpoint,
        identity_endpoint,
        storage_endpoint,
        regions: regions.into_iter().map(region).collect(),
        ca_certificates,
        skip_tls_verify,
        config: model_defaults(config).in_field("config")?,
        ..Cloud::of_kind(kind)
    };
    Ok(AddRequest { controller, name, cloud, force })
}

fn add_credential(request: AddCredentialRequest) -> Result<NewCredential, Failure> {
    let AddCredentialRequest { controller, cloud, name, auth_type, attributes, options: _ } =
        request;
    let target = credential(controller, cloud, name)?;
    Ok(NewCredential { target, credential: Credential { auth_type, attributes } })
}
