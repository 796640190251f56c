//! Chooses the cloud and credential for a new model.

use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Reason};
use crate::formats::listing;
use crate::juju::{Cloud, Controller};

/// What is left unset, the controller chooses.
#[derive(Default, Serialize, Deserialize)]
pub struct Placement {
    pub cloud: Option<String>,
    pub credential_tag: Option<String>,
}

pub async fn choose(
    controller: &Controller,
    owner: &str,
    requested: Option<&str>,
    needs_kubernetes: bool,
) -> Result<Placement, Failure> {
    let own = controller.own_cloud();
    let cloud = match requested {
        None if !needs_kubernetes => own.map(str::to_owned),
        _ => Some(suitable(controller, requested, needs_kubernetes).await?),
    };
    let Some(cloud) = cloud else { return Ok(Placement::default()) };

    let credential_tag = match <[String; 1]>::try_from(
        controller.credential_tags(owner, &cloud).await?,
    ) {
        Ok([only]) => Some(only),
        Err(tags) if tags.is_empty() || own == Some(&cloud) => None,
        Err(_) => {
            let message = format!(
                "{owner} has several credentials for cloud {cloud}, and this service cannot choose among them"
            );
            return Err(Reason::CloudUnsuitable.because(message));
        }
    };
    Ok(Placement { cloud: Some(cloud), credential_tag })
}

async fn suitable(
    controller: &Controller,
    requested: Option<&str>,
    needs_kubernetes: bool,
) -> Result<String, Failure> {
    let clouds = controller.clouds().await?;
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
        _ => {
            let message = format!(
                "the source needs Kubernetes; set `cloud` to a Kubernetes cloud (the controller has: {})",
                listing(fitting)
            );
            Err(Reason::CloudUnsuitable.because(message).in_field("cloud"))
        }
    }
}
