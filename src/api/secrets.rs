//! `SecretService`.

use formats::names;
use formats::secret::{Content, check_name};
use tonic::{Request, Response, Status};

use super::Api;
use super::fields::{InField, non_empty};
use super::models::named_model;
use super::paging::Page;
use super::streaming::Events;
use crate::failure::Failure;
use crate::proto::secret_service_server::SecretService;
use crate::proto::{ListSecretsRequest, ListSecretsResponse};
use crate::workflows::secrets::{
    CreateSecret, CreateSecretRequest, GrantSecret, GrantSecretRequest, NamedSecret, RemoveSecret,
    RemoveSecretRevision, RevokeSecret, UpdateSecret, UpdateSecretRequest,
};
use crate::{proto, workflows};

const MAX_SECRET_FIELD_BYTES: usize = 1024;

#[tonic::async_trait]
impl SecretService for Api {
    type RevokeSecretStream = Events;
    type RemoveSecretRevisionStream = Events;
    type CreateSecretStream = Events;
    type UpdateSecretStream = Events;
    type GrantSecretStream = Events;
    type RemoveSecretStream = Events;

    async fn create_secret(
        &self,
        request: Request<proto::CreateSecretRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<CreateSecret, _>(request.options.take(), request, create).await
    }

    async fn update_secret(
        &self,
        request: Request<proto::UpdateSecretRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<UpdateSecret, _>(request.options.take(), request, update).await
    }

    async fn grant_secret(
        &self,
        request: Request<proto::GrantSecretRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<GrantSecret, _>(request.options.take(), request, grant).await
    }

    async fn remove_secret(
        &self,
        request: Request<proto::RemoveSecretRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<RemoveSecret, _>(request.options.take(), request, remove).await
    }

    async fn list_secrets(
        &self,
        request: Request<ListSecretsRequest>,
    ) -> Result<Response<ListSecretsResponse>, Status> {
        let ListSecretsRequest { controller, model, page_size, page_token, include_charm_secrets } =
            request.into_inner();
        let (model, page) = (named_model(controller, &model)?, Page::new(page_size, &page_token)?);
        let all = workflows::secrets::list(&self.context, &model, include_charm_secrets).await?;
        let (secrets, next_page_token) =
            page.cut(all, |secret| format!("{} {}", secret.name, secret.uri));
        Ok(Response::new(ListSecretsResponse { secrets, next_page_token }))
    }

    async fn reveal_secret(
        &self,
        request: Request<proto::RevealSecretRequest>,
    ) -> Result<Response<proto::RevealSecretResponse>, Status> {
        let proto::RevealSecretRequest { controller, model, secret, owner, revision } =
            request.into_inner();
        let (secret, owner) = (named_secret(controller, &model, secret)?, non_empty(owner));
        let revision = Some(revision).filter(|revision| *revision > 0);
        Ok(Response::new(
            workflows::secrets::reveal(&self.context, &secret, owner.as_deref(), revision).await?,
        ))
    }

    async fn revoke_secret(
        &self,
        request: Request<proto::RevokeSecretRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<RevokeSecret, _>(request.options.take(), request, revoke).await
    }

    async fn remove_secret_revision(
        &self,
        request: Request<proto::RemoveSecretRevisionRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<RemoveSecretRevision, _>(request.options.take(), request, remove_revision)
            .await
    }
}

fn create(request: proto::CreateSecretRequest) -> Result<CreateSecretRequest, Failure> {
    let proto::CreateSecretRequest {
        controller,
        model,
        name,
        description,
        content: sent,
        options: _,
    } = request;
    check_name(&name).in_field("name")?;
    let content = content(sent.unwrap_or_default())?;
    Ok(CreateSecretRequest { model: named_model(controller, &model)?, name, description, content })
}

fn update(request: proto::UpdateSecretRequest) -> Result<UpdateSecretRequest, Failure> {
    let proto::UpdateSecretRequest {
        controller,
        model,
        secret,
        description,
        content: sent,
        options: _,
    } = request;
    if description.is_none() && sent.is_none() {
        return Err(Failure::invalid_field("content", "set it, or `description`, or both"));
    }
    let secret = named_secret(controller, &model, secret)?;
    Ok(UpdateSecretRequest { secret, description, content: sent.map(content).transpose()? })
}

fn grant(request: proto::GrantSecretRequest) -> Result<GrantSecretRequest, Failure> {
    let proto::GrantSecretRequest { controller, model, secret, applications, options: _ } = request;
    if applications.is_empty() {
        return Err(Failure::invalid_field("applications", "name at least one"));
    }
    applications
        .iter()
        .try_for_each(|name| names::check_application(name))
        .in_field("applications")?;
    Ok(GrantSecretRequest { secret: named_secret(controller, &model, secret)?, applications })
}

fn revoke(request: proto::RevokeSecretRequest) -> Result<GrantSecretRequest, Failure> {
    let proto::RevokeSecretRequest { controller, model, secret, applications, options } = request;
    grant(proto::GrantSecretRequest { controller, model, secret, applications, options })
}

fn remove_revision(
    request: proto::RemoveSecretRevisionRequest,
) -> Result<(NamedSecret, u32), Failure> {
    let proto::RemoveSecretRevisionRequest { controller, model, secret, revision, options: _ } =
        request;
    Ok((named_secret(controller, &model, secret)?, revision))
}

fn remove(request: proto::RemoveSecretRequest) -> Result<NamedSecret, Failure> {
    let proto::RemoveSecretRequest { controller, model, secret, options: _ } = request;
    named_secret(controller, &model, secret)
}

/// The name is checked only for length, since a secret made outside charmline may have any name.
fn named_secret(controller: String, model: &str, secret: String) -> Result<NamedSecret, Failure> {
    if !(1..=MAX_SECRET_FIELD_BYTES).contains(&secret.len()) {
        return Err(Failure::invalid_field("secret", "give the secret's name or its URI"));
    }
    Ok(NamedSecret { model: named_model(controller, model)?, secret })
}

fn content(
    proto::SecretContent { text, binary }: proto::SecretContent,
) -> Result<Content, Failure> {
    let text = text.iter().map(|(key, value)| (key.as_str(), value.as_bytes()));
    let binary = binary.iter().map(|(key, value)| (key.as_str(), &value[..]));
    Content::new(text.chain(binary)).in_field("content")
}
