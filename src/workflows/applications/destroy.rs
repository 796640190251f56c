//! DestroyApplication: remove an application, and wait until its name is free.

use formats::listing;
use juju::status::Status;
use juju::{Error, Refusal, UnitRemoval};
use serde::{Deserialize, Serialize};

use super::{ApplicationRef, Change};
use crate::engine::Operation;
use crate::failure::Failure;
use crate::proto::{DestroyApplicationResult, outcome};
use crate::readiness;
use crate::redaction::Redactor;
use crate::views::in_words;

#[derive(Serialize, Deserialize)]
pub struct DestroyApplication {
    pub removal: UnitRemoval,
    pub skip_wait: bool,
}

impl Change for DestroyApplication {
    const KIND: &'static str = "DestroyApplication";
    type Request = Self;

    fn takes_over(request: &Self) -> bool {
        request.removal.force
    }

    async fn plan(target: &ApplicationRef<'_>, request: Self) -> Result<Self, Failure> {
        target.require().await.map(|_| request)
    }

    async fn run(
        &self,
        operation: &Operation,
        target: &ApplicationRef<'_>,
    ) -> Result<outcome::Result, Failure> {
        let destroy = || async {
            match target.model.destroy_application(target.name, self.removal).await {
                Err(error) if error.is(Refusal::is_not_found) => Ok(()),
                answer => answer,
            }
        };
        target
            .apply(operation, &format!("destroying {}", target.name), Redactor::NONE, destroy)
            .await?;
        if !self.skip_wait {
            wait_until_gone(operation, target).await?;
        }
        Ok(outcome::Result::DestroyApplication(DestroyApplicationResult {
            application: target.name.to_owned(),
            gone: !self.skip_wait,
        }))
    }
}

async fn wait_until_gone(operation: &Operation, target: &ApplicationRef<'_>) -> Result<(), Error> {
    let is_gone = |status: &Status| {
        if status.applications.contains_key(target.name) {
            Err(describe_remains(status, target.name))
        } else {
            Ok(())
        }
    };
    match readiness::until(operation, &target.model, is_gone).await {
        Err(Error::ModelGone) => Ok(()),
        ended => ended,
    }
}

fn describe_remains(status: &Status, application: &str) -> String {
    let units = status.units_of(application).into_iter();
    let units = units.map(|(name, unit)| match &unit.workload_status {
        // Quote only error messages, which Juju writes. A charm's message might quote its config.
        detail if detail.status == "error" => {
            format!("{name} in {}", in_words("error", &detail.info))
        }
        _ => name.to_owned(),
    });
    format!("{application} to go (units left: {})", listing(units))
}
