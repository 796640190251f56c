//! DestroyApplication: remove it, and wait until its name is free.

use formats::listing;
use juju::status::Status;
use juju::{Error, Refusal, UnitRemoval};
use serde::{Deserialize, Serialize};

use super::{Change, Site};
use crate::failure::Failure;
use crate::operations::{Operation, Update};
use crate::proto::{DestroyApplicationResult, outcome};
use crate::workflows::persistence::Outage;
use crate::workflows::redaction::Secrets;
use crate::workflows::views::in_words;

#[derive(Serialize, Deserialize)]
pub struct Destroy {
    pub removal: UnitRemoval,
    pub skip_wait: bool,
}

impl Change for Destroy {
    const KIND: &'static str = "DestroyApplication";
    type Request = Self;

    fn takes_over(request: &Self) -> bool {
        request.removal.force
    }

    async fn plan(site: &Site<'_>, request: Self) -> Result<Self, Failure> {
        site.require().await.map(|_| request)
    }

    async fn run(
        &self,
        operation: &Operation,
        site: &Site<'_>,
    ) -> Result<outcome::Result, Failure> {
        let destroy = || async {
            match site.model.destroy_application(site.name, self.removal).await {
                Err(error) if error.is(Refusal::is_not_found) => Ok(()),
                answer => answer,
            }
        };
        site.apply(operation, &format!("destroying {}", site.name), Secrets::NONE, destroy).await?;
        if !self.skip_wait {
            wait_until_gone(operation, site).await?;
        }
        Ok(outcome::Result::DestroyApplication(DestroyApplicationResult {
            application: site.name.to_owned(),
            gone: !self.skip_wait,
        }))
    }
}

async fn wait_until_gone(operation: &Operation, site: &Site<'_>) -> Result<(), Error> {
    let (mut snapshots, outage) = (site.model.snapshots(), Outage::of(operation));
    let mut said = String::new();
    loop {
        let status = match outage.screen(snapshots.next().await).await {
            Ok(Some(status)) if status.applications.contains_key(site.name) => status,
            Ok(Some(_)) | Err(Error::ModelGone) => return Ok(()),
            Ok(None) => continue,
            Err(error) => return Err(error),
        };
        let headline = describe_remains(&status, site.name);
        if headline != said {
            operation.heard();
            operation.commit(Update::new().headline(&headline)).await;
            said = headline;
        }
    }
}

fn describe_remains(status: &Status, application: &str) -> String {
    let units = status.units_of(application).into_iter();
    let units = units.map(|(name, unit)| match &unit.workload_status {
        // Only the message of an error is Juju's own. The charm's might quote its config.
        detail if detail.status == "error" => {
            format!("{name} in {}", in_words("error", &detail.info))
        }
        _ => name.to_owned(),
    });
    format!("waiting for {application} to go (units left: {})", listing(units))
}
