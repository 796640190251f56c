//! Letting traffic from outside the model in, and shutting it out again.

use std::collections::BTreeMap;

use formats::bundle::Audience;
use formats::listing;
use juju::Exposure;
use juju::status::Status;
use serde::{Deserialize, Serialize};

use super::{Change, Site};
use crate::failure::Failure;
use crate::operations::Operation;
use crate::proto::{ExposureResult, outcome};
use crate::workflows::confirmation::{confirm, unless};
use crate::workflows::redaction::Secrets;

#[derive(Serialize, Deserialize)]
pub struct Expose(pub Exposure);

#[derive(Serialize, Deserialize)]
pub struct Unexpose {
    /// None means the whole application.
    pub endpoints: Vec<String>,
}

impl Change for Expose {
    const KIND: &'static str = "ExposeApplication";
    type Request = Self;

    async fn plan(site: &Site<'_>, request: Self) -> Result<Self, Failure> {
        site.require().await.map(|_| request)
    }

    async fn run(
        &self,
        operation: &Operation,
        site: &Site<'_>,
    ) -> Result<outcome::Result, Failure> {
        let expose = || site.model.expose(site.name, &self.0);
        site.apply(operation, &format!("exposing {}", site.name), Secrets::NONE, expose).await?;
        let missing = || async {
            let Exposure { endpoints, cidrs, spaces } = &self.0;
            let exposure = exposure(&*site.model.status().await?, site.name);
            let names =
                endpoints.iter().map(String::as_str).chain(endpoints.is_empty().then_some(""));
            let shows = |name| {
                exposure.get(name).is_some_and(|audience: &Audience| {
                    cidrs.iter().all(|it| audience.cidrs.contains(it))
                        && spaces.iter().all(|it| audience.spaces.contains(it))
                })
            };
            Ok(unless(names.into_iter().all(shows), format!("{} as exposed", site.name)))
        };
        confirm(operation, missing).await?;
        Ok(outcome::Result::ExposeApplication(ExposureResult { application: site.name.to_owned() }))
    }
}

impl Change for Unexpose {
    const KIND: &'static str = "UnexposeApplication";
    type Request = Self;

    async fn plan(site: &Site<'_>, request: Self) -> Result<Self, Failure> {
        let exposed = exposed_by_name(&*site.require().await?, site.name);
        if let Some(name) = request.endpoints.iter().find(|name| !exposed.contains(name)) {
            let problem = format!(
                "{name:?} is not exposed by name (these are: {}); name none to unexpose all",
                listing(exposed)
            );
            return Err(Failure::invalid_field("endpoints", problem));
        }
        Ok(request)
    }

    async fn run(
        &self,
        operation: &Operation,
        site: &Site<'_>,
    ) -> Result<outcome::Result, Failure> {
        // Juju refuses an endpoint that an earlier try has unexposed.
        let unexpose = || async {
            let mut left = exposed_by_name(&*site.model.status().await?, site.name);
            left.retain(|name| self.endpoints.contains(name));
            if left.is_empty() && !self.endpoints.is_empty() {
                return Ok(());
            }
            site.model.unexpose(site.name, &left).await
        };
        site.apply(operation, &format!("unexposing {}", site.name), Secrets::NONE, unexpose)
            .await?;
        let missing = || async {
            let mut left = exposure(&*site.model.status().await?, site.name).into_keys();
            let remains =
                left.any(|name| self.endpoints.is_empty() || self.endpoints.contains(&name));
            Ok(unless(!remains, format!("{} as unexposed", site.name)))
        };
        confirm(operation, missing).await?;
        Ok(outcome::Result::UnexposeApplication(ExposureResult {
            application: site.name.to_owned(),
        }))
    }
}

fn exposure(status: &Status, application: &str) -> BTreeMap<String, Audience> {
    status.applications.get(application).map(|it| it.exposure()).unwrap_or_default()
}

fn exposed_by_name(status: &Status, application: &str) -> Vec<String> {
    exposure(status, application).into_keys().filter(|name| !name.is_empty()).collect()
}
