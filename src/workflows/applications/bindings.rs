//! BindEndpoints.

use std::collections::BTreeMap;

use formats::listing;
use juju::Model;
use juju::status::Status;
use serde::{Deserialize, Serialize};

use super::{ApplicationRef, Change};
use crate::engine::Operation;
use crate::failure::Failure;
use crate::inventory::workloads::Units;
use crate::proto::{BindEndpointsResult, outcome};
use crate::readiness::confirmation::confirm;
use crate::readiness::{Expectations, WaitSettings};
use crate::redaction::Redactor;
use crate::workflows::spaces;

#[derive(Serialize, Deserialize)]
pub struct BindEndpoints {
    pub bindings: BTreeMap<String, String>,
    pub force: bool,
    pub wait: WaitSettings,
}

impl Change for BindEndpoints {
    const KIND: &'static str = "BindEndpoints";
    type Request = Self;

    async fn plan(target: &ApplicationRef<'_>, request: Self) -> Result<Self, Failure> {
        let current = target.bindings(&*target.require().await?);
        if let Some(name) =
            request.bindings.keys().find(|name| !name.is_empty() && !current.contains_key(*name))
        {
            let known = listing(current.keys().filter(|name| !name.is_empty()));
            return Err(Failure::invalid_field(
                "bindings",
                format!("{} has no endpoint {name:?} (it has: {known})", target.name),
            ));
        }
        require_spaces(&target.model, &request.bindings).await?;
        Ok(request)
    }

    async fn run(
        &self,
        operation: &Operation,
        target: &ApplicationRef<'_>,
    ) -> Result<outcome::Result, Failure> {
        let Self { bindings, force, wait } = self;
        let doing = format!("binding the endpoints of {}", target.name);
        target
            .apply(operation, &doing, Redactor::NONE, || {
                target.model.bind(target.name, bindings, *force)
            })
            .await?;
        confirm(operation, || target.missing_bindings(bindings)).await?;
        target
            .await_ready(
                operation,
                Units::AtLeast(0),
                &Expectations::default(),
                wait,
                Redactor::NONE,
            )
            .await?;
        let bindings = target.bindings(&*target.status(operation).await?);
        Ok(outcome::Result::BindEndpoints(BindEndpointsResult { bindings }))
    }
}

impl ApplicationRef<'_> {
    fn bindings(&self, status: &Status) -> BTreeMap<String, String> {
        status
            .applications
            .get(self.name)
            .map(|it| it.endpoint_bindings.clone())
            .unwrap_or_default()
    }

    pub(super) async fn missing_bindings(
        &self,
        wanted: &BTreeMap<String, String>,
    ) -> Result<Vec<String>, juju::Error> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let shown = self.bindings(&*self.model.status().await?);
        let missing = wanted.iter().filter(|(name, space)| shown.get(*name) != Some(space));
        Ok(missing.map(|(name, space)| format!("{name:?} bound to {space}")).collect())
    }
}

pub(super) async fn require_spaces(
    model: &Model,
    bindings: &BTreeMap<String, String>,
) -> Result<(), Failure> {
    for space in bindings.values().collect::<std::collections::BTreeSet<_>>() {
        spaces::find(model, space, "bindings").await?;
    }
    Ok(())
}
