//! Letting traffic from outside the model in, and shutting it out again.

use std::collections::BTreeMap;

use formats::bundle::Audience;
use formats::listing;
use juju::Exposure;
use juju::status::Status;
use serde::{Deserialize, Serialize};

use super::{ApplicationRef, Change};
use crate::engine::Operation;
use crate::failure::Failure;
use crate::proto::{ExposureResult, outcome};
use crate::readiness::confirmation::{confirm, missing_unless};
use crate::redaction::Redactor;

#[derive(Serialize, Deserialize)]
pub struct ExposeApplication(pub Exposure);

#[derive(Serialize, Deserialize)]
pub struct UnexposeApplication {
    /// An empty list means the whole application.
    pub endpoints: Vec<String>,
}

impl Change for ExposeApplication {
    const KIND: &'static str = "ExposeApplication";
    type Request = Self;

    async fn plan(target: &ApplicationRef<'_>, request: Self) -> Result<Self, Failure> {
        target.require().await.map(|_| request)
    }

    async fn run(
        &self,
        operation: &Operation,
        target: &ApplicationRef<'_>,
    ) -> Result<outcome::Result, Failure> {
        let expose = || target.model.expose(target.name, &self.0);
        target
            .apply(operation, &format!("exposing {}", target.name), Redactor::NONE, expose)
            .await?;
        let missing = || async {
            let Exposure { endpoints, cidrs, spaces } = &self.0;
            let exposure = exposure(&*target.model.status().await?, target.name);
            let names =
                endpoints.iter().map(String::as_str).chain(endpoints.is_empty().then_some(""));
            let shows = |name| {
                exposure.get(name).is_some_and(|audience: &Audience| {
                    cidrs.iter().all(|cidr| audience.cidrs.contains(cidr))
                        && spaces.iter().all(|space| audience.spaces.contains(space))
                })
            };
            Ok(missing_unless(names.into_iter().all(shows), format!("{} as exposed", target.name)))
        };
        confirm(operation, missing).await?;
        Ok(outcome::Result::ExposeApplication(ExposureResult {
            application: target.name.to_owned(),
        }))
    }
}

impl Change for UnexposeApplication {
    const KIND: &'static str = "UnexposeApplication";
    type Request = Self;

    async fn plan(target: &ApplicationRef<'_>, request: Self) -> Result<Self, Failure> {
        let exposed = exposed_by_name(&*target.require().await?, target.name);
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
        target: &ApplicationRef<'_>,
    ) -> Result<outcome::Result, Failure> {
        // Juju refuses an endpoint that an earlier try has unexposed.
        let unexpose = || async {
            let mut left = exposed_by_name(&*target.model.status().await?, target.name);
            left.retain(|name| self.endpoints.contains(name));
            if left.is_empty() && !self.endpoints.is_empty() {
                return Ok(());
            }
            target.model.unexpose(target.name, &left).await
        };
        target
            .apply(operation, &format!("unexposing {}", target.name), Redactor::NONE, unexpose)
            .await?;
        let missing = || async {
            let mut left = exposure(&*target.model.status().await?, target.name).into_keys();
            let remains =
                left.any(|name| self.endpoints.is_empty() || self.endpoints.contains(&name));
            Ok(missing_unless(!remains, format!("{} as unexposed", target.name)))
        };
        confirm(operation, missing).await?;
        Ok(outcome::Result::UnexposeApplication(ExposureResult {
            application: target.name.to_owned(),
        }))
    }
}

fn exposure(status: &Status, application: &str) -> BTreeMap<String, Audience> {
    status.applications.get(application).map(|app| app.exposure()).unwrap_or_default()
}

fn exposed_by_name(status: &Status, application: &str) -> Vec<String> {
    exposure(status, application).into_keys().filter(|name| !name.is_empty()).collect()
}
