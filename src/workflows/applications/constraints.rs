//! An application's constraints.

use formats::constraints::Constraints;
use serde::{Deserialize, Serialize};

use super::{Address, ApplicationRef, Change, existing};
use crate::engine::Operation;
use crate::failure::Failure;
use crate::proto::{ConstraintsResult, outcome};
use crate::readiness::confirmation::confirm;
use crate::redaction::Redactor;
use crate::workflows::Context;

#[derive(Serialize, Deserialize)]
pub struct SetApplicationConstraints {
    pub constraints: Constraints,
}

pub async fn constraints(context: &Context, address: &Address) -> Result<String, Failure> {
    Ok(existing(context, address).await?.constraints().await?.to_string())
}

impl Change for SetApplicationConstraints {
    const KIND: &'static str = "SetApplicationConstraints";
    type Request = Self;

    async fn plan(target: &ApplicationRef<'_>, mut request: Self) -> Result<Self, Failure> {
        target.require().await?;
        // The charm was chosen for its architecture, and Juju refuses to lose that.
        if let Some(architecture) = target.constraints().await?.0.remove("arch") {
            request.constraints.0.entry("arch").or_insert(architecture);
        }
        Ok(request)
    }

    async fn run(
        &self,
        operation: &Operation,
        target: &ApplicationRef<'_>,
    ) -> Result<outcome::Result, Failure> {
        let doing = format!("setting the constraints of {}", target.name);
        let set = || target.model.set_constraints(target.name, &self.constraints);
        target.apply(operation, &doing, Redactor::NONE, set).await?;
        confirm(operation, || async {
            Ok(self.constraints.differences_in(&target.constraints().await?))
        })
        .await?;
        let constraints = operation.retry_read(|| target.constraints()).await?.to_string();
        Ok(outcome::Result::SetApplicationConstraints(ConstraintsResult { constraints }))
    }
}

impl ApplicationRef<'_> {
    async fn constraints(&self) -> Result<Constraints, juju::Error> {
        Ok(self.model.application_config(self.name).await?.constraints)
    }
}
