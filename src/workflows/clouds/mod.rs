//! A controller's clouds, and the user's credentials for them.

mod add;
mod credentials;
mod remove;

use formats::listing;
use juju::{Cloud, Controller, Credential, Region};

pub use self::add::{AddCloud, AddRequest};
pub use self::credentials::{
    AddCredential, CredentialName, NewCredential, RemoveCredential, credential,
};
pub use self::remove::{CloudName, RemoveCloud};
use super::Context;
use crate::failure::{Failure, Reason};
use crate::proto;

pub async fn get(context: &Context, wanted: CloudName) -> Result<proto::GetCloudResponse, Failure> {
    let controller = &context.controllers.get(&wanted.controller)?;
    let cloud = find(controller, &wanted.name, "name").await?;
    let is_cluster = context.clusters.cloud_on(controller, &wanted.name).await?.is_some();
    let credentials = credential_names(controller, &wanted.name).await?;
    Ok(proto::GetCloudResponse { cloud: Some(view(wanted.name, cloud, is_cluster)), credentials })
}

/// Lists the clouds whose names come after `after`.
pub async fn list(
    context: &Context,
    controller: &str,
    after: &str,
    limit: u32,
) -> Result<Vec<proto::Cloud>, Failure> {
    let controller = &context.controllers.get(controller)?;
    let barred = context.controllers.barred_clouds(controller).await?;
    let all = controller.clouds().await?.into_iter().filter(|(name, _)| !barred.contains(name));
    let mut listed = Vec::new();
    for (name, cloud) in all.filter(|(name, _)| name.as_str() > after).take(limit as usize) {
        let is_cluster = context.clusters.cloud_on(controller, &name).await?.is_some();
        listed.push(view(name, cloud, is_cluster));
    }
    Ok(listed)
}

fn lock(context: &Context, controller: &str, cloud: &str) -> Result<String, Failure> {
    Ok(format!("cloud {cloud} on controller {}", context.controllers.get(controller)?.name()))
}

async fn find(controller: &Controller, name: &str, field: &'static str) -> Result<Cloud, Failure> {
    if let Some(cloud) = controller.cloud(name).await? {
        return Ok(cloud);
    }
    let known = listing(controller.clouds().await?.keys());
    let message =
        format!("controller {} has no cloud {name:?} (it has: {known})", controller.name());
    Err(Reason::CloudNotFound.because(message).in_field(field))
}

async fn credential_names(
    controller: &Controller,
    cloud: &str,
) -> Result<Vec<String>, juju::Error> {
    let tags = controller.credential_tags(controller.user(), cloud).await?;
    let mut names: Vec<String> = tags.iter().map(|tag| Credential::name_in(tag)).collect();
    names.sort();
    Ok(names)
}

fn view(name: String, cloud: Cloud, is_cluster: bool) -> proto::Cloud {
    let region = |Region { name, endpoint, identity_endpoint, storage_endpoint }| {
        proto::CloudRegion { name, endpoint, identity_endpoint, storage_endpoint }
    };
    let definition = proto::CloudDefinition {
        r#type: cloud.kind,
        auth_types: cloud.auth_types,
        endpoint: cloud.endpoint,
        identity_endpoint: cloud.identity_endpoint,
        storage_endpoint: cloud.storage_endpoint,
        regions: cloud.regions.into_iter().map(region).collect(),
        ca_certificates: cloud.ca_certificates,
        skip_tls_verify: cloud.skip_tls_verify,
    };
    let hosts_controller = cloud.is_controller_cloud;
    proto::Cloud { name, definition: Some(definition), hosts_controller, is_cluster }
}
