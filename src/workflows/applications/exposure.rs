//! Letting traffic from outside the model in, and shutting it out again.

use serde::{Deserialize, Serialize};

use super::{Change, Site};
use crate::failure::Failure;
use crate::formats::listing;
use crate::juju::Exposure;
use crate::juju::status::Status;
use crate::operations::Operation;
use crate::proto::{ExposureResult, outcome};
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
        Ok(outcome::Result::UnexposeApplication(ExposureResult {
            application: site.name.to_owned(),
        }))
    }
}

fn exposed_by_name(status: &Status, application: &str) -> Vec<String> {
    let found = status.applications.get(application).into_iter();
    found
        .flat_map(|it| it.exposed_endpoints.keys())
        .filter(|name| !name.is_empty())
        .cloned()
        .collect()
}
