//! Chooses the cloud and credential for a new model.

use std::collections::BTreeMap;

use formats::listing;
use juju::{Cloud, Controller, Credential};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::clusters::Clusters;
use crate::failure::{Failure, Reason};

/// Where a new model goes. The controller chooses whatever is left unset.
#[derive(Default, Serialize, Deserialize)]
pub struct Placement {
    pub cloud: Option<String>,
    pub credential_tag: Option<String>,
    /// The registered cluster that the cloud stands for.
    #[serde(default)]
    pub cluster: Option<String>,
    /// The configuration that a model needs there.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
}

/// What a request says about where its model goes.
pub struct PlacementRequest<'a> {
    pub cloud: Option<&'a str>,
    /// The name of one of the owner's credentials.
    pub credential: Option<&'a str>,
    pub needs_kubernetes: bool,
}

impl Placement {
    pub fn config(&self) -> impl Iterator<Item = (&str, Value)> {
        self.settings.iter().map(|(key, value)| (key.as_str(), value.as_str().into()))
    }
}

pub async fn choose(
    clusters: &Clusters,
    controller: &Controller,
    owner: &str,
    wanted_place: PlacementRequest<'_>,
) -> Result<Placement, Failure> {
    let PlacementRequest { cloud: requested, credential, needs_kubernetes } = wanted_place;
    let own = controller.own_cloud();
    let cloud = match requested {
        None if !needs_kubernetes && credential.is_none() => own.map(str::to_owned),
        _ => Some(suitable(controller, requested, needs_kubernetes).await?),
    };
    let Some(cloud) = cloud else { return Ok(Placement::default()) };

    let needs = clusters.model_needs(controller, &cloud).await?;
    let credential_tag = match (credential, &needs) {
        (Some(name), _) => Some(named_credential(controller, owner, &cloud, name).await?),
        // A model can use only its owner's credentials.
        (None, Some(needs)) if owner == controller.user() => Some(needs.credential_tag.clone()),
        (None, _) => only_credential(controller, owner, &cloud).await?,
    };
    Ok(Placement {
        cluster: needs.is_some().then(|| cloud.clone()),
        settings: needs.map(|needs| needs.settings).unwrap_or_default(),
        cloud: Some(cloud),
        credential_tag,
    })
}

async fn named_credential(
    controller: &Controller,
    owner: &str,
    cloud: &str,
    name: &str,
) -> Result<String, Failure> {
    let tags = controller.credential_tags(owner, cloud).await?;
    tags.iter().find(|tag| Credential::name_in(tag) == name).cloned().ok_or_else(|| {
        let known = listing(tags.iter().map(|tag| Credential::name_in(tag)));
        let message =
            format!("{owner} has no credential {name:?} for cloud {cloud} (there are: {known})");
        Reason::CloudUnsuitable.because(message).in_field("credential")
    })
}

async fn only_credential(
    controller: &Controller,
    owner: &str,
    cloud: &str,
) -> Result<Option<String>, Failure> {
    match <[String; 1]>::try_from(controller.credential_tags(owner, cloud).await?) {
        Ok([only]) => Ok(Some(only)),
        Err(tags) if tags.is_empty() || controller.own_cloud() == Some(cloud) => Ok(None),
        Err(_) => {
            let message = format!(
                "{owner} has several credentials for cloud {cloud}, and this service cannot \
                 choose among them"
            );
            Err(Reason::CloudUnsuitable.because(message))
        }
    }
}

async fn suitable(
    controller: &Controller,
    requested: Option<&str>,
    needs_kubernetes: bool,
) -> Result<String, Failure> {
    let mut clouds = controller.clouds().await?;
    // A user who is no admin may be able to use a cloud that is not listed.
    if let Some(name) = requested.filter(|name| !clouds.contains_key(*name)) {
        clouds.extend(controller.cloud(name).await?.map(|cloud| (name.to_owned(), cloud)));
    }
    let fits = |cloud: &Cloud| cloud.is_kubernetes() || !needs_kubernetes;
    let fitting: Vec<&str> =
        clouds.iter().filter(|(_, cloud)| fits(cloud)).map(|(name, _)| name.as_str()).collect();

    let only = fitting.first().copied().filter(|_| fitting.len() == 1);
    let default = controller.own_cloud().filter(|own| fitting.contains(own)).or(only);
    match requested.or(default) {
        Some(name) if fitting.contains(&name) => Ok(name.to_owned()),
        Some(name) if !clouds.contains_key(name) => {
            let message = format!(
                "the controller has no cloud {name:?} (it has: {})",
                listing(clouds.keys())
            );
            Err(Reason::CloudNotFound.because(message).in_field("cloud"))
        }
        _ if !needs_kubernetes => {
            let problem = format!("name the credential's cloud, one of: {}", listing(fitting));
            Err(Failure::invalid_field("cloud", problem))
        }
        _ => {
            let message = format!(
                "the source needs Kubernetes; set `cloud` to a Kubernetes cloud (the \
                 controller has: {})",
                listing(fitting)
            );
            Err(Reason::CloudUnsuitable.because(message).in_field("cloud"))
        }
    }
}
